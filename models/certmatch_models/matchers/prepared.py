"""A matcher bound to two images. Whatever a matcher can say about a pair is a method of this object."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from certmatch_models.matchers.protocol import UNMATCHED, MatchPoints


class Prepared(ABC):
    """It holds what depends on the images alone, and never any keypoints."""

    @abstractmethod
    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """As `MatchPoints`."""

    def match_once(self, points_a: Tensor, points_b: Tensor) -> np.ndarray:
        """Points (n, 2) and (m, 2) in pixels to partners (n,), with no noise."""
        answer = self(points_a[None], points_b[None])
        return valid_or_unmatched(answer, 1, len(points_a), len(points_b))[0].cpu().numpy()


@dataclass(frozen=True)
class PreparedFunction(Prepared):
    """A plug-in's plain function, which can only match."""

    match: MatchPoints

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        return self.match(points_a, points_b)


def as_prepared(match: MatchPoints) -> Prepared:
    """Of whatever a matcher's `prepare` returned."""
    return match if isinstance(match, Prepared) else PreparedFunction(match)


def valid_or_unmatched(partners: Tensor, samples: int, n: int, m: int) -> Tensor:
    """A sample that is not a partial permutation matches nothing, so it counts against the certificate."""
    if partners.shape != (samples, n):
        raise ValueError(f"the matcher answered with shape {tuple(partners.shape)}, not {(samples, n)}")
    whole = partners.long()
    ordered = whole.sort(dim=1).values
    repeated = ((ordered.diff(dim=1) == 0) & (ordered[:, 1:] != UNMATCHED)).any(dim=1)
    malformed = ((whole < UNMATCHED) | (whole >= m) | (whole != partners)).any(dim=1)
    return torch.where((repeated | malformed)[:, None], UNMATCHED, whole)
