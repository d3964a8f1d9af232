"""The nodes of a deformable warp, and the thin plate that holds them together.

A bend (rows, columns, 2) moves each node on a, in cells. A homography then takes the node to b.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded

from certmatch_models.yielding import yield_point

TENSION = 0.01  # beside the plate's stiffness: a bend fades within about ten cells of the last evidence
# Each is a weight, and the order of a difference down and across.
DIFFERENCES = (1, 0, 2), (2, 1, 1), (1, 2, 0), (TENSION, 0, 1), (TENSION, 1, 0)
STIFFNESS_RANGE = 0.01, 1e8
LEAST_STRETCH, PATIENCE = 0.1, 100  # of any length; and the rounds of smoothing before the bend shrinks too


@dataclass(frozen=True)
class Evidence:
    """What pulls each node from its present place: a Gaussian's precision, and that times its mean."""

    precision: np.ndarray  # (rows, columns, 2, 2)
    pull: np.ndarray  # (rows, columns, 2)

    @classmethod
    def of_moves(cls, moves: np.ndarray, weights: np.ndarray, leeway: float = np.inf) -> "Evidence":
        """Moves (rows, columns, 2) of many times the `leeway` count for little."""
        weights = (weights / (1 + np.square(moves / leeway).sum(axis=2)) + 1e-4)[..., None]
        return cls(weights[..., None] * np.eye(2), weights * moves)

    def times(self, factor: float) -> "Evidence":
        return Evidence(self.precision * factor, self.pull * factor)

    @property
    def moves(self) -> np.ndarray:
        return np.linalg.solve(self.precision + 1e-9 * np.eye(2), self.pull[..., None])[..., 0]


@dataclass(frozen=True)
class Lattice:
    spacing: int  # in a's pixels
    first: tuple[int, int]  # the column and row of its first node, counted from a's corner
    shape: tuple[int, int]  # rows, columns

    @cached_property
    def nodes(self) -> np.ndarray:
        """(rows, columns, 2) in a's pixels."""
        return (np.indices(self.shape, float)[::-1].transpose(1, 2, 0) + self.first) * self.spacing

    def landed(self, bend: np.ndarray, plane: np.ndarray) -> np.ndarray:
        """The nodes on b."""
        return cv2.perspectiveTransform(self.nodes + bend * self.spacing, plane)

    def bend_to(self, landed: np.ndarray, plane: np.ndarray) -> np.ndarray:
        return (cv2.perspectiveTransform(landed, np.linalg.inv(plane)) - self.nodes) / self.spacing

    def energy(self, bend: np.ndarray) -> np.ndarray:
        """Of the plate, at each node (rows, columns)."""
        return np.square(self._differences @ bend.reshape(-1, 2)).reshape(-1, *bend.shape).sum(axis=(0, 3))

    def settled(self, bend: np.ndarray, evidence: Evidence, stiffness: float) -> tuple[np.ndarray, float]:
        """The most probable bend, and the stiffness that would best explain it (MacKay, 1992).

        The plate gives way where it is bent much already, so that a tear stays in a few cells.
        """
        yield_point()
        around = cv2.GaussianBlur(self.energy(bend), (0, 0), 1)
        firmness = (1 + around / (4 * np.median(around) + 1e-9)) ** -0.5
        weights = sparse.diags(stiffness * np.tile(firmness.ravel(), len(DIFFERENCES)))
        plate, precision = self._differences.T @ weights @ self._differences, evidence.precision
        columns = self.shape[1]
        band = np.zeros((4 * columns + 1, bend.size), order="F")  # x and y take turns
        for offset in (0, 1, 2, columns - 1, columns, columns + 1, 2 * columns):
            band[2 * offset, : bend.size - 2 * offset] = plate.diagonal(offset).repeat(2)
        band[0] += precision[..., [0, 1], [0, 1]].ravel() + 1e-6 * stiffness
        band[1, ::2] += precision[..., 0, 1].ravel()
        # Two random probes count the degrees of freedom that the evidence decides (Hutchinson, 1989).
        probes = np.random.default_rng(0).choice([-1.0, 1], (*bend.shape, 2))
        sums = precision @ np.concatenate([bend[..., None], probes], axis=3)
        sums[..., 0] += evidence.pull
        factor = cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
        found = cho_solve_banded((factor, True), sums.reshape(-1, 3), check_finite=False).reshape(sums.shape)
        freedom, bend = max((found[..., 1:] * probes).sum() / 2, 1), found[..., 0]
        return bend, float(
            np.clip(freedom / ((firmness * self.energy(bend)).sum() + 1e-12), *STIFFNESS_RANGE)
        )

    @cached_property
    def _differences(self) -> sparse.csr_matrix:
        def along(count: int, order: int) -> sparse.csr_matrix:
            rows = np.diff(np.eye(count), order, axis=0)
            return sparse.csr_matrix(np.pad(rows, ((order // 2, order - order // 2), (0, 0))))

        (rows, columns), parts = self.shape, DIFFERENCES
        return sparse.vstack(
            [w**0.5 * sparse.kron(along(rows, i), along(columns, j)) for w, i, j in parts], "csr"
        )


def unfolded(bend: np.ndarray) -> np.ndarray:
    """Smoothed where it folds, until it is one to one.

    A map of a rectangle is so if the symmetric part of its Jacobian is positive definite everywhere. Within a
    cell the Jacobian is affine in the position, so the corners decide. A homography keeps the cells convex.
    """
    rounds = 0
    while (folded := _least_stretch(bend) < LEAST_STRETCH).any():
        yield_point()
        near = cv2.dilate(np.pad(folded, (0, 1)).view(np.uint8), np.ones((4, 4), np.uint8)) > 0
        smooth, rounds = cv2.blur(bend, (3, 3), borderType=cv2.BORDER_REPLICATE), rounds + 1
        bend = np.where(near[..., None], smooth, bend) * (0.98 if rounds > PATIENCE else 1)
    return bend


def _least_stretch(bend: np.ndarray) -> np.ndarray:
    """The least eigenvalue of that part, in each cell (rows - 1, columns - 1)."""
    across, down = np.diff(bend @ [1, 1j], axis=1), 1j * np.diff(bend @ [1, 1j], axis=0)
    corners = [
        (x - y).real - np.abs(x + y) for x in (across[:-1], across[1:]) for y in (down[:, :-1], down[:, 1:])
    ]
    return np.asarray(1 + np.min(corners, axis=0) / 2)
