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

NUDGE = 0.01  # of the box
LEAST_MASS = 1e-3  # a plan's odds say nothing more beyond this


@dataclass(frozen=True)
class Signals:
    of_pairs: dict[str, np.ndarray]  # each (n, m)
    of_images: dict[str, np.ndarray]  # each a scalar
    plan: Tensor  # (n, m), at the clean points
    is_partial: bool

    def weighed(self, weights: ConfidenceWeights) -> tuple[np.ndarray, float | None]:
        """The confidence (n, m) of every possible pair, and `related`."""
        right = probability(
            weights.partial if self.is_partial and weights.partial else weights.whole, self.of_pairs
        )
        if weights.related is None:
            return right, None
        related = float(probability(weights.related, self.of_images))
        return right * related, related


def probability(weights: Logistic, signals: dict[str, np.ndarray]) -> np.ndarray:
    """A signal that is not a number gives 0."""
    return np.nan_to_num(expit(sum(weight * signals[name] for name, weight in weights.items())))


def nudged(points_a: Tensor, points_b: Tensor) -> tuple[Tensor, Tensor]:
    """Points (n, 2) and (m, 2) of the unit box, then copies in which each side slides over its image."""
    shifts = NUDGE * points_a.new_tensor([[0, 0], [1, 1], [-1, -1], [1, -1], [-1, 1]])[:, None]
    return points_a + shifts, points_b - shifts


def read_signals(
    plans: Tensor, maps: tuple[Tensor, Tensor], points: tuple[Tensor, Tensor], is_partial: bool
) -> Signals:
    """Plans (copies, n, m) of the `nudged` points, the raw maps (1, side, side, width), and the clean points
    (n, 2) and (m, 2) in the unit box."""
    a, b = (
        functional.normalize(look_up(one, at[None])[0], dim=1) for one, at in zip(maps, points, strict=True)
    )
    of_images = _of_images(maps, a @ b.T)
    shares = plans if is_partial else _as_shares(plans)
    of_pairs = _of_pairs(shares, a, b, points) | {"scene": of_images["cells"]}
    return Signals(
        {
            name: np.broadcast_to(one.double().cpu().numpy(), plans.shape[1:])
            for name, one in of_pairs.items()
        },
        {name: one.double().cpu().numpy() for name, one in of_images.items()},
        plans[0],
        is_partial,
    )


def _of_pairs(shares: Tensor, a: Tensor, b: Tensor, points: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
    share, cosine = shares.mean(dim=0), a @ b.T
    n, m = share.shape
    weight = share / (share.sum() + 1e-9)
    odds, sureness = share.logit(eps=LEAST_MASS), (weight * share).sum()
    twin_a, twin_b = ((side @ side.T).fill_diagonal_(0).amax(dim=1) for side in (a, b))
    mean_cosine = (weight * cosine).sum()
    apart_a, apart_b = (torch.cdist(side, side).fill_diagonal_(1).amin(dim=1) for side in points)
    return {
        "bias": torch.ones(()),
        "odds": odds,
        "share": share,
        "least_odds": shares.amin(dim=0).logit(eps=LEAST_MASS),
        "sureness": sureness,
        "sure_odds": sureness * odds,
        "cosine": cosine,
        "mean_cosine": mean_cosine,
        "shortfall": cosine.amax(dim=1, keepdim=True) + cosine.amax(dim=0, keepdim=True) - 2 * cosine,
        "contrast": mean_cosine - cosine.mean(),
        "twins": twin_a[:, None] + twin_b,
        "room": (apart_a[:, None] + apart_b + 0.01).log(),
        "points": torch.tensor(float(min(n, m))).log(),
        "imbalance": torch.tensor(max(n, m) / min(n, m)).log(),
    }


def _of_images(maps: tuple[Tensor, Tensor], at_points: Tensor) -> dict[str, Tensor]:
    """These use nothing of the matcher, so their weights serve any model with the same backbone and sight."""
    a, b = (functional.normalize(one[0].flatten(0, 1), dim=1) for one in maps)
    cosine = a @ b.T
    best = torch.cat([cosine.amax(dim=1), cosine.amax(dim=0)])
    best_at_points = torch.cat([at_points.amax(dim=1), at_points.amax(dim=0)])
    return {
        "bias": torch.ones(()),
        "cells": best.mean(),
        "best_cells": best.quantile(0.8),
        "any_cells": cosine.mean(),
        "points": best_at_points.mean(),
        "best_points": best_at_points.quantile(0.8),
        "any_points": at_points.mean(),
    }


def _as_shares(plans: Tensor) -> Tensor:
    """Each pair's part of its row or column, whichever is less: not every solver's plan sums to 1."""
    rows, columns = plans.sum(dim=2, keepdim=True), plans.sum(dim=1, keepdim=True)
    return plans / (torch.maximum(rows, columns) + 1e-30)
