"""A label set: objects on images, each with a point for every landmark."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self
from uuid import uuid4

from certmatch.request import Box, Label, Point

ROUNDING = 0.006  # pixels; labelling tools keep two decimals
Kept = dict[str, Any]
"""By format, what the user's file had here. Only that format's module looks inside."""


def both_kept(first: Kept, second: Kept) -> Kept:
    """The first goes before the second."""
    inner = [key for key, one in first.items() if isinstance(one, dict) and isinstance(second.get(key), dict)]
    rest = {key: one for key, one in second.items() if key not in first}
    return first | {key: both_kept(first[key], second[key]) for key in inner} | rest


@dataclass(frozen=True)
class Landmark:
    """A `label` is a person's, and one that is `at` no place says that the image does not show it."""

    at: Point | None = None
    state: Literal["label", "estimate", "missing"] = "label"
    confidence: float | None = None
    error_radius: float | None = None
    needs_review: bool = False
    is_held: bool = False  # an estimate that a person may have moved: it is no template, and is not replaced
    kept: Kept = field(default_factory=dict, compare=False)

    @property
    def label(self) -> Point | None:
        return self.at if self.state == "label" else None

    @property
    def is_open(self) -> bool:
        """To a new estimate."""
        return self.state != "label" and not self.is_held

    @property
    def is_trusted(self) -> bool:
        return self.at is not None and not self.needs_review

    @property
    def certainty(self) -> float:
        return float(self.label is not None) if self.confidence is None else self.confidence

    def lies_at(self, place: Point | None, within: float = ROUNDING) -> bool:
        if self.at is None or place is None:
            return self.at is None and place is None
        return abs(self.at[0] - place[0]) <= within and abs(self.at[1] - place[1]) <= within

    def accepted(self) -> "Landmark":
        return Landmark(self.at, kept=self.kept)


MISSING = Landmark(state="missing")


@dataclass(frozen=True)
class Image:
    name: Label  # in the output
    size: tuple[int, int] | None = None  # as displayed
    sha256: Label | None = None
    location: str | None = None  # its path, or the page's id for it; None if it is not at hand
    relative_path: Label | None = None  # from the label file's folder
    is_aside: bool = False  # only a template, and none of the images to label
    kept: Kept = field(default_factory=dict, compare=False)

    @property
    def key(self) -> tuple[str | None, ...]:
        """Two files with the same content are two images if both are among those to label."""
        return (self.location,) if self.location else (self.sha256, self.name)


@dataclass(frozen=True)
class LabelledObject:
    image: Image
    points: list[Landmark] = field(default_factory=list)  # those beyond its end are missing
    box: Box | None = None  # the one that jobs get
    stated_box: Box | None = None  # a file's, which a labelling tool may have drawn around the points
    id: int | Label | None = None  # a file's
    individual: Label | None = None  # DeepLabCut's
    tolerance: float | None = None  # of its estimates
    basis: str | None = None  # a hash of all that its estimates came from
    # For each landmark, every place that was ever estimated. None if its file says nothing of estimates.
    history: list[list[Point]] | None = None
    is_copy: bool = False  # of labels that another file holds, so a new version of those replaces it
    key: str = field(default_factory=lambda: uuid4().hex, compare=False)
    kept: Kept = field(default_factory=dict, compare=False)

    def padded(self, count: int) -> list[Landmark]:
        return [*self.points[:count], *[MISSING] * (count - len(self.points))]

    @property
    def has_labels(self) -> bool:
        return any(one.label for one in self.points)

    @property
    def has_estimates(self) -> bool:
        return any(one.state == "estimate" for one in self.points)

    @property
    def is_empty(self) -> bool:
        return all(one.state == "missing" for one in self.points)

    @property
    def to_review(self) -> int:
        return sum(one.needs_review for one in self.points)

    def remembering(self, history: list[list[Point]] | None) -> Self:
        """With those places in its history, and those of its own estimates."""
        if history is None and self.history is None and not self.has_estimates:
            return self
        places = [dict[Point, None]() for _ in self.points]
        own = [[one.at] if one.at and one.state == "estimate" else [] for one in self.points]
        for source in (self.history, history, own):
            for known, more in zip(places, source or [], strict=False):
                known.update(dict.fromkeys(more))
        return replace(self, history=[[*one] for one in places])

    def accepted(self) -> Self:
        """A person's act."""
        points = [one.accepted() for one in self.points]
        return replace(self, points=points, is_copy=False) if self.has_estimates else self


@dataclass(frozen=True)
class LabelSet:
    names: list[Label | None] = field(default_factory=list)  # of the landmarks; None goes by its number
    objects: list[LabelledObject] = field(default_factory=list)
    declared: int = 0  # how many of the landmarks came with labels; later ones were added by a click
    category: Label | None = None
    kept: Kept = field(default_factory=dict, compare=False)

    @property
    def images(self) -> list[Image]:
        return [*{one.image.key: one.image for one in self.objects}.values()]

    def with_images(self, change: Callable[[Image], Image]) -> Self:
        changed = {one.key: change(one) for one in self.images}
        return replace(self, objects=[replace(one, image=changed[one.image.key]) for one in self.objects])

    @property
    def labelled(self) -> list[bool]:
        """For each landmark, whether a person has placed it anywhere."""
        placed = {index for one in self.objects for index, point in enumerate(one.points) if point.label}
        return [index in placed for index in range(len(self.names))]
