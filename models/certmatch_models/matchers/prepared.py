"""A matcher that has seen two images."""

import random
import secrets
import threading
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.view import View
from certmatch_models.geometry import MaxErrors
from certmatch_models.matchers.protocol import UNMATCHED, Judgement, Matcher, MatchPoints

BYTES_PER_POINT, BYTES_PER_POINT_PAIR = 4096, 256
FINGERPRINT_FIGURES = 32
THIS_PROCESS = secrets.token_hex()


class Prepared(ABC):
    """It holds what depends on the images alone, and never any keypoints."""

    matches_nothing = False  # whatever the points, so that sampling is no use
    is_linear = False  # made for thousands of points, with nothing kept for each pair of them
    is_quick = False  # a batch surely takes well under a second

    @abstractmethod
    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """As `MatchPoints`."""

    @abstractmethod
    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement | None:
        """Of partners (n,) among the clean points (n, 2) and (m, 2), in pixels. It must change no match."""

    @property
    def is_always_partial(self) -> bool:
        """Any point may go unmatched, whatever was asked."""
        return False

    def batch_size(self, n: int, m: int, device: torch.device, budget: int) -> int:
        """For points on that device, within so many bytes."""
        return max(budget // ((n + m) * BYTES_PER_POINT + (n * n + m * m) * BYTES_PER_POINT_PAIR + 1), 1)

    def fingerprint(self) -> list[float]:
        """A few figures of what it made of the images. Workers share a job only if theirs agree."""
        return []

    def exact_radii(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> np.ndarray | None:
        """(n,): while all points move by fewer pixels than this, the plain match certainly keeps the pair."""
        return None

    def proved(
        self, points_a: Tensor, points_b: Tensor, partners: np.ndarray, errors: MaxErrors
    ) -> np.ndarray:
        """(n,): the plain match certainly keeps the pair, while each point moves by up to its error."""
        return np.zeros(len(partners), bool)

    def allowing_for(self, errors: MaxErrors, allow_unmatched: bool) -> "Prepared":
        """The matcher for a request that states its points' errors."""
        return self

    @property
    def transfer_weights_hash(self) -> str | None:
        """Of any weights beyond the matcher's own."""
        return None

    def match_once(self, points_a: Tensor, points_b: Tensor) -> np.ndarray:
        """Points (n, 2) and (m, 2) in pixels to partners (n,), with no noise."""
        answer = self(points_a[None], points_b[None])
        return valid_or_unmatched(answer, 1, len(points_a), len(points_b))[0].cpu().numpy()


class PreparedPlugIn(Prepared):
    """A plug-in may keep the images' features on itself, and a worker alternates between jobs. So it is
    prepared anew if another job has prepared one since."""

    _latest = threading.local()

    def __init__(
        self, matcher: Matcher, views: tuple[View, View], allow_unmatched: bool, on_pixels: bool
    ) -> None:
        self.matcher, self.views, self.allow_unmatched = matcher, views, allow_unmatched
        self._token, self._on_pixels = object(), on_pixels
        self._prepare_if_stale()

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        self._prepare_if_stale()
        return self._match(points_a, points_b)

    def fingerprint(self) -> list[float]:
        """We cannot see its code or weights, so unless it vouches for them it equals no other process's."""
        figures = random.Random(repr(getattr(self.matcher, "identity", None) or THIS_PROCESS))
        return [figures.random() for _ in range(FINGERPRINT_FIGURES)]

    def _prepare_if_stale(self) -> None:
        if not self._on_pixels and getattr(self._latest, "token", None) is not self._token:
            self._latest.token = None  # in case it raises half-way
            self._match: MatchPoints = self.matcher.prepare(*self.views, self.allow_unmatched)
            self._latest.token = self._token

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement | None:
        if judge := getattr(self.matcher, "judge", None):
            self._prepare_if_stale()
            a, b = (side.cpu().numpy().copy() for side in (points_a, points_b))
            return judge(self.views[0], a, self.views[1], b, partners.copy())
        return None


class PreparingMatcher(ABC):
    """A matcher of ours."""

    @abstractmethod
    def prepare(self, a: View, b: View, allow_unmatched: bool = False) -> Prepared: ...


def prepared_by(
    matcher: Matcher, views: tuple[View, View], allow_unmatched: bool = False, on_pixels: bool = False
) -> Prepared:
    if isinstance(matcher, PreparingMatcher):
        return matcher.prepare(*views, allow_unmatched)
    return PreparedPlugIn(matcher, views, allow_unmatched, on_pixels)


def fingerprint_of(values: Tensor) -> list[float]:
    """The means of a few equal parts."""
    parts = functional.adaptive_avg_pool1d(values.reshape(1, -1).double().cpu().abs(), FINGERPRINT_FIGURES)
    return parts[0].tolist()


def valid_or_unmatched(partners: Tensor, samples: int, n: int, m: int) -> Tensor:
    """A sample that is not a partial permutation matches nothing, so it counts against the certificate."""
    return valid_and_failed(partners, samples, n, m)[0]


def valid_and_failed(partners: Tensor, samples: int, n: int, m: int) -> tuple[Tensor, Tensor]:
    """Partners (samples, n) as `valid_or_unmatched` gives them, and which samples (samples,) it voided."""
    if partners.shape != (samples, n):
        raise ValueError(f"the matcher answered with shape {tuple(partners.shape)}, not {(samples, n)}")
    whole = partners.long()
    allowed = whole.clamp(UNMATCHED, m - 1)
    taken = whole.new_zeros(samples, m + 1, dtype=torch.bool).scatter_(1, allowed - UNMATCHED, True)
    repeated = taken[:, 1:].count_nonzero(dim=1) != (allowed != UNMATCHED).count_nonzero(dim=1)
    malformed = (allowed != partners).any(dim=1)
    failed = repeated | malformed
    return torch.where(failed[:, None], UNMATCHED, whole), failed
