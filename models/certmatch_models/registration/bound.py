"""How far a least-squares affine map or similarity can be from the true one, for stated errors.

Suppose that the pairs are right, and that their true positions obey some T(x) = A x + t of that kind. The
fit is a sum of w_i(x) q_i, whose weights depend on a's points alone and reproduce every such map. So

    |fit(x) - T(x)| <= sum of |w_i(x)| (e'_i + |A| e_i),

where e_i and e'_i are the errors on a and b. The same sum with the weights' gradients g_i bounds how far the
fit's linear part is from A, which gives |A| <= (|fitted A| + sum of g_i e'_i) / (1 - sum of g_i e_i).
"""

import numpy as np

from certmatch_models.geometry import Box, MaxErrors
from certmatch_models.registration.estimators import Estimator, misses

ROUNDING = 1e-6  # pixels: far more than float64 loses here


def bounded_fit(
    estimator: Estimator, starts: np.ndarray, ends: np.ndarray, errors: MaxErrors, box: Box
) -> tuple[np.ndarray, float] | None:
    """The fit (3, 3) to pairs (k, 2) with errors (k,), and its greatest error over a's box, in b's pixels.
    None if the errors could hide any map, or if a pair misses by more than the supposition allows."""
    if estimator.kind == "homography" or (matrix := estimator.least_squares(starts, ends)) is None:
        return None
    x0, y0, x1, y1 = box
    steps = starts.mean(axis=0) + np.eye(2)
    weights = estimator.weights(starts, np.vstack([steps, [[x0, y0], [x1, y0], [x0, y1], [x1, y1]]]))
    assert weights is not None
    # A similarity's weights change alike in every direction.
    slopes = np.abs(weights[:2] - 1 / len(starts))
    slopes = slopes[0] if estimator.kind == "similarity" else np.hypot(*slopes)
    if (left := 1 - slopes @ errors[0]) <= ROUNDING:
        return None
    stretch = (np.linalg.norm(matrix[:2, :2], 2) + slopes @ errors[1]) / left
    each = errors[1] + stretch * errors[0]
    for some in np.array_split(np.arange(len(starts)), len(starts) // 256 + 1):
        own = estimator.weights(starts, starts[some])
        assert own is not None
        if (misses(matrix, starts[some], ends[some]) > np.abs(own) @ each + each[some] + ROUNDING).any():
            return None
    # The sum is convex in x, so it is greatest at a corner.
    return matrix, float((np.abs(weights[2:]) @ each).max() + ROUNDING)
