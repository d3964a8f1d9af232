"""A map that is bilinear between the nodes of a square grid, whose first node is at (0, 0)."""

from dataclasses import dataclass

import numpy as np

MOST_STEPS, CLOSE = 60, 1e-6  # of Newton's method; and in pixels


@dataclass(frozen=True)
class GridMap:
    spacing: float
    values: np.ndarray  # (rows, columns, channels)
    beyond: np.ndarray | None = None  # (channels, 2): how it goes on past the outer nodes; by default, level

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) to (..., channels). NaN stays NaN."""
        within, (x, y), (corner, across, down, twist) = self._cells_of(points)
        values = corner + x * across + y * (down + x * twist)
        return values if self.beyond is None else values + (points - within) @ self.beyond.T

    def inverse(self, targets: np.ndarray) -> np.ndarray:
        """The points (..., 2) that land on those, by Newton's method from the nearest node. NaN if it fails,
        as it can only past the outer nodes or where the map is not one to one."""
        from scipy.spatial import KDTree

        wanted = targets.reshape(-1, 2)
        points, left = np.full(wanted.shape, np.nan), np.flatnonzero(np.isfinite(wanted).all(axis=1))
        nearest = KDTree(self.values.reshape(-1, 2)).query(wanted[left])[1]
        points[left] = np.stack(np.divmod(nearest, self.values.shape[1])[::-1], axis=1) * self.spacing
        for turn in range(MOST_STEPS):
            gaps = wanted[left] - self(points[left])
            is_open = np.abs(gaps).max(axis=1) > CLOSE
            if not len(left := left[is_open]):
                break
            steps = (np.linalg.pinv if turn > 9 else np.linalg.inv)(self._slopes(points[left]))
            # Shorter steps end a cycle between two cells.
            points[left] += (steps @ gaps[is_open, :, None])[..., 0] * (0.4 if turn > 5 and turn % 3 else 1)
        points[left[np.abs(wanted[left] - self(points[left])).max(axis=1) > 1000 * CLOSE]] = np.nan
        return points.reshape(targets.shape)

    def _slopes(self, points: np.ndarray) -> np.ndarray:
        """The Jacobians (k, 2, 2)."""
        within, (x, y), (_, across, down, twist) = self._cells_of(points)
        slopes = np.stack([across + y * twist, down + x * twist], axis=2) / self.spacing
        return np.where((within == points)[:, None], slopes, 0 if self.beyond is None else self.beyond)

    def _cells_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The nearest places on the grid, where in their cells (2, ..., 1), and those cells' terms."""
        rows, columns = self.values.shape[:2]
        within = points.clip(0, np.array([columns - 1, rows - 1]) * self.spacing)
        cells = np.nan_to_num(within / self.spacing).astype(int).clip(max=(columns - 2, rows - 2))
        flat, first = self.values.reshape(rows * columns, -1), cells[..., 1] * columns + cells[..., 0]
        corner, right, below, last = (flat.take(first + one, axis=0) for one in (0, 1, columns, columns + 1))
        terms = [corner, right - corner, below - corner, last - right - below + corner]
        return within, np.moveaxis(within / self.spacing - cells, -1, 0)[..., None], terms
