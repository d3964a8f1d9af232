"""The part of an image that a crop shows."""

from dataclasses import dataclass

import numpy as np

from certmatch_models.geometry import Box


@dataclass(frozen=True)
class Frame:
    """A box that may be rotated and mirrored."""

    matrix: np.ndarray  # (3, 3): from the unit box to the image's pixels

    @classmethod
    def of(cls, box: Box) -> "Frame":
        x0, y0, x1, y1 = box
        return cls(np.array([[x1 - x0, 0, x0], [0, y1 - y0, y0], [0, 0, 1]], float))

    @property
    def extent(self) -> np.ndarray:
        """Its width and height (2,), in pixels."""
        return np.asarray(np.linalg.norm(self.matrix[:2, :2], axis=0))

    @property
    def size(self) -> float:
        """Its longer side, in pixels."""
        return float(self.extent.max())

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.matrix) < 0)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """(..., 2), from the unit box."""
        return np.asarray(points @ self.matrix[:2, :2].T + self.matrix[:2, 2])

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        return np.asarray((points - self.matrix[:2, 2]) @ np.linalg.inv(self.matrix[:2, :2]).T)

    def holds(self, points: np.ndarray, margin: float = 0) -> np.ndarray:
        """Which of the points (k, 2), in pixels, lie at least that share of it inside."""
        return np.asarray((np.abs(self.to_unit(points) - 0.5) <= 0.5 - margin + 1e-9).all(axis=1))

    def within(self, other: "Frame") -> np.ndarray:
        """(3, 3): from its unit box to the other's."""
        return np.asarray(np.linalg.solve(other.matrix, self.matrix))
