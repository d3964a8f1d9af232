"""What hints that a pair is right, and that two images are related. No signal knows any class.

They are read at the clean points, which is sound because they decide nothing that a certificate covers.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from certmatch_models.catalogue.trust import ConfidenceWeights, Logistic
from certmatch_models.features.lookup import look_up
from certmatch_models.matchers.protocol import UNMATCHED

LOOK_ALIKES = 8
LEAST_MASS = 1e-3  # a plan's odds say nothing more beyond this


@dataclass(frozen=True)
class Signals:
    of_pairs: dict[str, np.ndarray]  # each (n, m)
    of_images: dict[str, np.ndarray]  # each a scalar
    is_partial: bool

    def weighed(self, weights: ConfidenceWeights) -> tuple[np.ndarray, float | None]:
        """The probability (n, m) that each pair is right if the images are related, and `related`."""
        own = weights.partial if self.is_partial and weights.partial else weights.whole
        related = None if weights.related is None else float(probability(weights.related, self.of_images))
        return probability(own, self.of_pairs), related


def probability(weights: Logistic, signals: dict[str, np.ndarray]) -> np.ndarray:
    """A signal that is not a number gives 0."""
    return np.nan_to_num(expit(sum(weight * signals[name] for name, weight in weights.items())))


def read_signals(
    plans: tuple[Tensor, Tensor],
    partners: Tensor,
    maps: tuple[Tensor, Tensor],
    points: tuple[Tensor, Tensor],
    is_partial: bool,
) -> Signals:
    """The plan (n, m) without and with any dense plan's scores, the partners (n,), the raw maps
    (1, side, side, width), and the points (n, 2) and (m, 2) in the unit box."""
    plan, total = plans
    a, b = (
        functional.normalize(look_up(one, at[None])[0], dim=1) for one, at in zip(maps, points, strict=True)
    )
    share = plan if is_partial else _as_shares(plan)
    of_pairs = _of_pairs(share, a, b, points) | _told_apart(share, a, b, partners)
    total = total if is_partial else _as_shares(total)
    of_pairs |= {
        "total_odds": total.logit(eps=LEAST_MASS),
        "total_sureness": total.square().sum() / (total.sum() + 1e-9),
    }
    return Signals(
        {name: np.broadcast_to(one.double().cpu().numpy(), plan.shape) for name, one in of_pairs.items()},
        {name: one.double().cpu().numpy() for name, one in _of_images(maps, a @ b.T).items()},
        is_partial,
    )


def _of_pairs(share: Tensor, a: Tensor, b: Tensor, points: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
    cosine, weight = a @ b.T, share / (share.sum() + 1e-9)
    twin_a, twin_b = ((side @ side.T).fill_diagonal_(0).amax(dim=1) for side in (a, b))
    apart_a, apart_b = (torch.cdist(side, side).fill_diagonal_(1).amin(dim=1) for side in points)
    return {
        "bias": torch.ones(()),
        "odds": share.logit(eps=LEAST_MASS),
        "sureness": (weight * share).sum(),
        "cosine": cosine,
        "shortfall": cosine.amax(dim=1, keepdim=True) + cosine.amax(dim=0, keepdim=True) - 2 * cosine,
        "contrast": (weight * cosine).sum() - cosine.mean(),
        "twins": twin_a[:, None] + twin_b,
        "room": (apart_a[:, None] + apart_b + 0.01).log(),
        "imbalance": torch.tensor(max(share.shape) / min(share.shape)).log(),
    }


def _told_apart(share: Tensor, a: Tensor, b: Tensor, partners: Tensor) -> dict[str, Tensor]:
    """Whether a pair's two points differ from a look-alike pair's in the same way, as two left paws do from
    two right ones. It is the cosine of the two differences, of unit features (n, width) and (m, width)."""
    across, within_a, within_b = a @ b.T, a @ a.T, b @ b.T
    rows, columns = (torch.arange(len(side), device=a.device) for side in (a, b))
    similarity, others_a = within_a.topk(min(LOOK_ALIKES + 1, len(a)), dim=1)
    others_b = partners[others_a]
    # Each is (n, look-alikes, m), or broadcasts to that.
    product = (across[others_a, others_b] - across.gather(1, others_b.clamp(min=0)))[..., None]
    product = product + across[:, None] - across[others_a]
    lengths = (2 - 2 * similarity[..., None]).clamp(min=1e-4) * (2 - 2 * within_b[others_b]).clamp(min=1e-4)
    cosine = product / lengths.sqrt()
    counted = ((others_a != rows[:, None]) & (others_b != UNMATCHED))[..., None] & (
        others_b[..., None] != columns
    )
    weight = share[:, None] * counted
    return {
        "told_apart": cosine.where(counted, 1).amin(dim=1).where(counted.any(dim=1), 0),
        "all_told_apart": (weight * cosine).sum() / (weight.sum() + 1e-9),
    }


def _of_images(maps: tuple[Tensor, Tensor], at_points: Tensor) -> dict[str, Tensor]:
    """These use nothing of the matcher, so their weights serve any model with the same features."""
    a, b = (functional.normalize(one[0].flatten(0, 1), dim=1) for one in maps)
    cosine = a @ b.T
    best = torch.cat([cosine.amax(dim=1), cosine.amax(dim=0)])
    best_at_points = torch.cat([at_points.amax(dim=1), at_points.amax(dim=0)])
    return {
        "bias": torch.ones(()),
        "best_cells": best.quantile(0.8),
        "best_points": best_at_points.quantile(0.8),
        "any_points": at_points.mean(),
    }


def _as_shares(plan: Tensor) -> Tensor:
    """Each pair's part of its row or column, whichever is less: not every solver's plan sums to 1."""
    return plan / (torch.maximum(plan.sum(dim=1, keepdim=True), plan.sum(dim=0, keepdim=True)) + 1e-30)
