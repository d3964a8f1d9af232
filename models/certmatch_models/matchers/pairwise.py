"""The adapter for a user's matcher that is a plain function of one pair."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from certmatch_models.catalogue.entries import MAX_POINTS
from certmatch_models.features.view import View
from certmatch_models.matchers.protocol import UNMATCHED, Judgement, MatchPoints

PairFunction = Callable[[View, np.ndarray, View, np.ndarray], Any]
Judge = Callable[[View, np.ndarray, View, np.ndarray, np.ndarray], Judgement]


def pairwise(function: PairFunction, judge: Judge | None = None, identity: str | None = None) -> type:
    """Make a matcher class of `function(a, points_a, b, points_b)`.

    Points are (n, 2) and (m, 2) in pixels, and noise may have pushed them off the image. The answer lists
    the partner in b of each of a's points, -1 for none, or is an (n, m) matrix of 0 and 1.
    `judge(a, points_a, b, points_b, partners)` is called once, with the clean points and the final match.
    Workers share a long job only under one `identity`, which must change whenever the answers may.
    """

    class Pairwise:
        max_points = MAX_POINTS

        def __init__(self, device: str) -> None:
            self.judge, self.identity = judge, identity

        def prepare(self, a: View, b: View, allow_unmatched: bool = False) -> MatchPoints:
            def match(points_a: Tensor, points_b: Tensor) -> Tensor:
                samples = zip(points_a.cpu().numpy(), points_b.cpu().numpy(), strict=True)
                return torch.from_numpy(np.stack([_partners(function, a, p, b, q) for p, q in samples]))

            return match

    return Pairwise


def _partners(
    function: PairFunction, a: View, points_a: np.ndarray, b: View, points_b: np.ndarray
) -> np.ndarray:
    """A numerical failure or a malformed answer is a failed sample, which counts against the certificate."""
    n, m = len(points_a), len(points_b)
    failed = np.full(n, np.nan)
    try:
        given = function(a, points_a, b, points_b)
    except (ArithmeticError, np.linalg.LinAlgError):
        return failed
    try:
        answer = np.asarray(given, dtype=float)
    except (ValueError, TypeError):
        return failed
    if answer.shape == (n, m) and np.isin(answer, (0, 1)).all() and answer.sum(axis=1).max() <= 1:
        return np.where(answer.any(axis=1), answer.argmax(axis=1), UNMATCHED).astype(float)
    return answer if answer.shape == (n,) else failed
