"""The dense plan between two images' cells, as one more cost on a network's plan.

The network trusts the points' layout, and the dense plan only what they look like. So the layout decides
between look-alike points, and loses to a clear difference in looks. The weights were chosen on left-out
classes, mirrored and rotated ones among them.
"""

from torch import Tensor
from torch.nn import functional

from certmatch_models.landmarks.plan import log_plan_of

PLAN_WEIGHT, COSINE_WEIGHT = 0.5, 25
LEAST_MASS = 1e-4  # added to the network's plan, which limits what it can hold against a pair
LEAST_SCORE = -6.5  # of a pair that partial matching keeps
SPAN = 30  # of scores, which rounding sees as 0 to 1
PADDING_SCORE = -100


def cell_scores(a: Tensor, b: Tensor, raw_width: int) -> Tensor:
    """`PartDescriptors` (batch, side, side, width) to scores (batch, cells, cells), at best about 0."""
    raw_a, raw_b = (functional.normalize(one[..., :raw_width].flatten(1, 2), dim=2) for one in (a, b))
    cosine = raw_a @ raw_b.mT
    shortfall = (cosine.amax(dim=1, keepdim=True) + cosine.amax(dim=2, keepdim=True)) / 2 - cosine
    return PLAN_WEIGHT * log_plan_of(a, b) - COSINE_WEIGHT * shortfall


def total_scores(plans: Tensor, scores: Tensor) -> Tensor:
    """A network's plans and the cells' scores at the points, each (batch, n, m)."""
    return (plans + LEAST_MASS).log() + scores


def worth(plans: Tensor, scores: Tensor, partial: bool) -> Tensor:
    """Of each pair (batch, n, m), from 0 to 1. The match has the greatest sum, and if it is partial leaves
    out the pairs that are worth 0."""
    total = total_scores(plans, scores)
    if partial:
        return ((total - LEAST_SCORE) / SPAN).clamp(0, 1)
    best = total.amax(dim=1 if total.shape[1] > total.shape[2] else 2, keepdim=True)
    return (1 + (total - best) / SPAN).clamp(min=0)
