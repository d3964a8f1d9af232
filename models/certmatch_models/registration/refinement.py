"""A transform, corrected by the images themselves."""

from dataclasses import dataclass

import numpy as np

from certmatch_models.pair.canvas import Canvas
from certmatch_models.pair.edges import patch_matches
from certmatch_models.registration.estimators import Estimator, misses

LONGEST, PATCH, SEARCH_RADIUS, STEP = 800, 40, 8, 24  # pixels of the frame in which patches are sought
NEAR, FEWEST_PATCHES, REFITS = 3, 12, 4


@dataclass(frozen=True)
class Patches:
    """Patches of a's edges, and where each was found on b. All is in the images' own pixels."""

    starts: np.ndarray
    ends: np.ndarray
    pixel: float  # of the frame in which they were sought, in b's

    @classmethod
    def near(cls, matrix: np.ndarray, a: Canvas, b: Canvas) -> "Patches":
        on_canvases = np.linalg.inv(b.matrix) @ matrix @ a.matrix
        step = min(STEP, max(*a.size) // 16)
        matches, pixel = patch_matches(a, b, on_canvases, LONGEST, PATCH, SEARCH_RADIUS, step)
        return cls(a.to_image(matches.a), b.to_image(matches.b), pixel * float(b.pixel.max()))

    def misses(self, matrix: np.ndarray) -> np.ndarray:
        """(k,) in the frame's pixels."""
        return misses(matrix, self.starts, self.ends) / self.pixel

    def refitted(self, matrix: np.ndarray, estimator: Estimator) -> np.ndarray:
        """To the patches that agree with it, ever more strictly as they prove precise."""
        within = float(NEAR)
        for _ in range(REFITS):
            near = self.misses(matrix) < within
            if near.sum() < FEWEST_PATCHES:
                break
            if (fitted := estimator.least_squares(self.starts[near], self.ends[near])) is None:
                break
            matrix, within = fitted, float(np.clip(4 * np.median(self.misses(fitted)[near]), 0.5, NEAR))
        return matrix
