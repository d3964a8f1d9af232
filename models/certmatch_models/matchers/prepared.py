"""A matcher bound to two images. Whatever a matcher can say about a pair is a method of this object."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from certmatch_models.features.view import View
from certmatch_models.matchers.protocol import UNMATCHED, Judgement, Matcher, MatchPoints


@dataclass(frozen=True)
class Carried:
    """Each of a's n points, on b."""

    points: np.ndarray  # (n, 2) in b's pixels
    confidence: np.ndarray  # (n,)
    drift: np.ndarray  # (n,): the most that each moves, in b's pixels, while its source moves by one of a's
    related: float


class Prepared(ABC):
    """It holds what depends on the images alone, and never any keypoints."""

    matches_nothing = False  # whatever the points, so that sampling is no use
    is_linear = False  # made for thousands of points, with nothing kept for each pair of them

    @abstractmethod
    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """As `MatchPoints`."""

    @abstractmethod
    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement | None:
        """Of partners (n,) among the clean points (n, 2) and (m, 2), in pixels. It must change no match."""

    def exact_radii(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> np.ndarray | None:
        """(n,): while all points move by fewer pixels than this, the plain match certainly keeps the pair."""
        return None

    def match_once(self, points_a: Tensor, points_b: Tensor) -> np.ndarray:
        """Points (n, 2) and (m, 2) in pixels to partners (n,), with no noise."""
        answer = self(points_a[None], points_b[None])
        return valid_or_unmatched(answer, 1, len(points_a), len(points_b))[0].cpu().numpy()


@dataclass
class Deferred(Prepared):
    """Any matcher, a plug-in too, which meets the images only once it is asked about them."""

    matcher: Matcher
    views: tuple[View, View]
    allow_unmatched: bool = False

    @cached_property
    def _match(self) -> MatchPoints:
        return self.matcher.prepare(*self.views, self.allow_unmatched)

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        return self._match(points_a, points_b)

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement | None:
        if isinstance(self.matcher, PreparingMatcher):
            assert isinstance(self._match, Prepared)
            return self._match.judge(points_a, points_b, partners)
        if judge := getattr(self.matcher, "judge", None):
            a, b = (side.cpu().numpy().copy() for side in (points_a, points_b))
            return judge(self.views[0], a, self.views[1], b, partners.copy())
        return None


class PreparingMatcher(ABC):
    """A matcher of ours."""

    @abstractmethod
    def prepare(self, a: View, b: View, allow_unmatched: bool = False) -> Prepared: ...


def valid_or_unmatched(partners: Tensor, samples: int, n: int, m: int) -> Tensor:
    """A sample that is not a partial permutation matches nothing, so it counts against the certificate."""
    if partners.shape != (samples, n):
        raise ValueError(f"the matcher answered with shape {tuple(partners.shape)}, not {(samples, n)}")
    whole = partners.long()
    ordered = whole.sort(dim=1).values
    repeated = ((ordered.diff(dim=1) == 0) & (ordered[:, 1:] != UNMATCHED)).any(dim=1)
    malformed = ((whole < UNMATCHED) | (whole >= m) | (whole != partners)).any(dim=1)
    return torch.where((repeated | malformed)[:, None], UNMATCHED, whole)
