"""How well each template is predicted from the others, and the error radii that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from certmatch_models.calibration.errors import COVERAGE, Errors

# So many templates weigh as much as the error model's own word: on one landmark, and on all.
FEW_OF_ONE, FEW_OF_ALL = 3, 1
TOGETHER = 0.2  # about this share of a picture's landmarks go wrong as one, for which the quantile allows
FEWEST_FOR_A_BOUND = 9  # templates
DISAGREES, LEAST_DISAGREEMENT = 2, 0.02  # error radii, and shares of the frame


@dataclass(frozen=True)
class Coverage:
    """A conformal bound on the expected share of a new picture's landmarks that lie within their radius."""

    at_least: float
    images: int


@dataclass(frozen=True)
class LeftOut:
    """The arrays are (templates, k, ...), with NaN for a landmark that it or all the others lack."""

    predicted: np.ndarray  # (..., 2) in each template's pixels
    errors: np.ndarray  # in its pixels
    disagrees: np.ndarray  # a label is so far from its prediction that it is likely to be a slip
    factors: np.ndarray  # (k,): by which this kind's radii exceed the error model's
    typical_factors: np.ndarray  # (k,): the same of the median errors
    coverage: Coverage | None

    @classmethod
    def of(
        cls,
        predicted: np.ndarray,
        labels: np.ndarray,
        medians: np.ndarray,
        radii: np.ndarray,
        sizes: Sequence[float],
        counts: np.ndarray,
    ) -> "LeftOut":
        """`medians` and `radii` are the error model's, and `sizes` the frames', in pixels. Only the templates
        for which `counts` (templates,) holds say anything of a new picture."""
        errors, frames = np.linalg.norm(predicted - labels, axis=2), np.array(sizes)[:, None]
        every = np.ma.masked_invalid(np.log(np.maximum(errors, 1e-4 * frames) / radii))
        excess = every.copy()
        excess[~counts] = np.ma.masked
        # No label may excuse itself, so each is judged by what the rest say of its landmark.
        rest = np.array([_offsets(np.ma.vstack([excess[:t], excess[t + 1 :]])) for t in range(len(errors))])
        overall, coverage = _conformal(excess - rest)
        is_far = (every - rest - min(overall, 0) > np.log(DISAGREES)).filled(False)
        disagrees = is_far & (errors > LEAST_DISAGREEMENT * frames) & (excess.count(axis=0) > 2)
        images, offsets = (excess.count(axis=1) > 0).sum(), _offsets(excess)
        typical = (
            np.ma.median(excess - rest + np.log(radii / medians)) * images / (images + FEW_OF_ALL)
            if images
            else 0
        )
        return cls(
            predicted, errors, disagrees, np.exp(offsets + overall), np.exp(offsets + typical), coverage
        )

    def corrected(self, errors: Errors) -> Errors:
        """The error model's (k,), with the median and the radius that the templates bear out."""
        more = np.log(self.factors / self.typical_factors) / logit(COVERAGE)
        spread = np.maximum(errors.spread + more, errors.spread / 2)
        log_median = errors.log_median + np.log(self.factors) - (spread - errors.spread) * logit(COVERAGE)
        return Errors(log_median, spread, errors.mass)


def _conformal(scores: np.ma.MaskedArray) -> tuple[float, Coverage | None]:
    """The quantile of scores (templates, k) in which each template weighs the same.

    If n exchangeable pictures have on average a share s of their scores within it, a further one has at
    least s n / (n + 1) in expectation (Angelopoulos et al., Conformal Risk Control, 2024).
    """
    scores = scores[scores.count(axis=1) > 0]
    if not (images := len(scores)):
        return 0, None
    weights = (~np.ma.getmaskarray(scores) / scores.count(axis=1)[:, None])[~np.ma.getmaskarray(scores)]
    level = min(COVERAGE * (1 + max(TOGETHER, 1 / scores.count(axis=1).mean()) / images), 1)
    quantile = float(np.quantile(scores.compressed(), level, weights=weights, method="inverted_cdf"))
    if images >= FEWEST_FOR_A_BOUND:
        return quantile, Coverage(level * images / (images + 1), images)
    return quantile * images / (images + FEW_OF_ALL), None


def _offsets(excess: np.ma.MaskedArray) -> np.ndarray:
    """Log ratios (templates, k) to how far each landmark's typical one lies above that of all (k,)."""
    if not excess.count():
        return np.zeros(excess.shape[1])
    counts, own = excess.count(axis=0), np.ma.median(excess, axis=0) - np.ma.median(excess)
    return np.asarray(own.filled(0) * counts / (counts + FEW_OF_ONE))
