"""The protocol through which certification sees a matcher."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Protocol, TypeGuard, runtime_checkable

from numpy.typing import ArrayLike
from torch import Tensor

from certmatch.notices import Notice
from certmatch_models.features.view import View

UNMATCHED = -1

MatchPoints = Callable[[Tensor, Tensor], Tensor]
"""Points (batch, n, 2) and (batch, m, 2), as (x, y) in each image's pixels, to partners (batch, n).

`partners[s, i]` is the index in b of a's point i in sample s, or UNMATCHED. A sample's answer must
depend on that sample alone.
"""

MatchCrops = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""`PixelMatcher.match_crops`, with its last argument bound."""


@dataclass(frozen=True)
class Judgement:
    confidence: ArrayLike  # (n,): for each of a's points, the probability that its partner is right
    related: float | None = None  # the probability that the images show one scene, or one kind of thing
    doubt: Notice | str | None = None  # a warning for the caller, about the images


class Matcher(Protocol):
    def prepare(self, a: View, b: View, allow_unmatched: bool = False) -> MatchPoints:
        """Do the work that depends on the images alone. Ours return a `Prepared`."""


@runtime_checkable
class PixelMatcher(Protocol):
    """What a matcher adds in order to be certified against pixel noise."""

    crop_size: int

    def match_crops(
        self, crops_a: Tensor, crops_b: Tensor, points_a: Tensor, points_b: Tensor, allow_unmatched: bool
    ) -> Tensor:
        """RGB (batch, 3, crop_size, crop_size) and points (batch, n, 2) in the unit box, to partners."""


def takes_crops(matcher: object) -> TypeGuard[PixelMatcher]:
    return (
        isinstance(matcher, PixelMatcher)
        and isinstance(matcher.crop_size, Integral)
        and matcher.crop_size > 0
    )
