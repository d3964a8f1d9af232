"""An object with its landmarks, as `transfer` reads and writes it."""

from dataclasses import dataclass
from typing import Any

from certmatch.cli.targets import Target
from certmatch.request import Point
from certmatch.result import Result, Transferred


@dataclass(frozen=True)
class Landmark:
    at: Point | None = None
    estimated_confidence: float | None = None  # None for a person's label
    error_radius: float | None = None
    needs_review: bool = False
    is_occluded: bool = False  # by a person's word

    @property
    def confidence(self) -> float:
        return float(self.at is not None) if self.estimated_confidence is None else self.estimated_confidence

    @property
    def is_trusted(self) -> bool:
        return self.at is not None and not self.needs_review


@dataclass(frozen=True)
class Kind:
    """What all the objects share."""

    names: list[str]  # of the landmarks, all different
    category: dict[str, Any]  # COCO's, or empty

    @classmethod
    def named(cls, labels: list[str | None], category: dict[str, Any]) -> "Kind":
        """A landmark with no name of its own is told by its number."""
        names = [
            one if one and labels.count(one) == 1 else f"{one or ''} {i}".strip()
            for i, one in enumerate(labels)
        ]
        return cls(names, category)


@dataclass(frozen=True)
class Labelled:
    target: Target
    size: tuple[int, int]
    landmarks: list[Landmark]
    tolerance: float | None = None  # of the estimates; None for a person's labels
    is_copy: bool = False  # of a person's labels that another file holds

    @classmethod
    def estimated(cls, target: Target, result: Result, wanted: list[bool]) -> "Labelled":
        """`wanted` says which landmarks some template has."""
        size, transferred = result.provenance.b.size, {one.a: one for one in result.transferred}
        if target.stated_size not in (None, size):
            cause = "its box was drawn on a {} x {} image, and this one is {} x {} as displayed"
            raise ValueError(cause.format(*target.stated_size or (), *size))
        landmarks = [_landmark(transferred.get(index), size, one) for index, one in enumerate(wanted)]
        return cls(target, size, landmarks, result.tolerance)

    @property
    def is_estimated(self) -> bool:
        return self.tolerance is not None

    @property
    def points(self) -> list[Point | None]:
        return [one.at for one in self.landmarks]


def _landmark(estimate: Transferred | None, size: tuple[int, int], is_wanted: bool) -> Landmark:
    if estimate is None or not all(0 <= at <= side for at, side in zip(estimate.point_b, size, strict=True)):
        return Landmark(needs_review=is_wanted)
    x, y = estimate.point_b
    return Landmark(
        (round(x, 2), round(y, 2)), estimate.confidence, estimate.error_radius, not estimate.trusted
    )
