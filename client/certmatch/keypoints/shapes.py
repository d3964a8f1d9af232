"""Loose points and rectangles, as labelling tools save them, gathered into objects."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from certmatch.keypoints.objects import Keypoints, check_count, left_out, marked, shortened
from certmatch.keypoints.repeats import check_one_round
from certmatch.request import Box

MOST_COMPARISONS = 10**6


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    label: str | None
    group: Hashable = None


@dataclass(frozen=True)
class Rectangle:
    box: Box
    label: Any
    group: Hashable = None

    def holds(self, dot: Dot) -> bool:
        return self.box[0] <= dot.x <= self.box[2] and self.box[1] <= dot.y <= self.box[3]


def other_shapes(kinds: Iterable[str], *used: str) -> tuple[str, ...]:
    """A note, if there are any."""
    return tuple(left_out("shapes", sorted(set(kinds).difference(used))))


def gathered(
    dots: list[Dot], rectangles: list[Rectangle], is_stated: bool, where: str = "", **fields: Any
) -> list[Keypoints]:
    """Points belong together by their group or, without one, by the rectangle around them."""
    check_count(len(dots))
    if len(rectangles) * len(dots) > MOST_COMPARISONS:
        raise ValueError("the file holds too many shapes")
    groups: dict[tuple[Hashable, int | None], list[Dot]] = defaultdict(list)
    for dot in dots:
        if dot.group is not None:
            around = [i for i, rectangle in enumerate(rectangles) if rectangle.group == dot.group][:1]
        elif len(around := [i for i, rectangle in enumerate(rectangles) if rectangle.holds(dot)]) > 1:
            cause = f"the point {shortened(dot.label)!r} lies in several rectangles"
            raise ValueError(f"{cause}; give each object a group id")
        groups[dot.group, around[0] if around else None].append(dot)
    objects = []
    for (group, index), members in groups.items():
        labels, rectangle = [dot.label for dot in members], None if index is None else rectangles[index]
        if not is_stated:
            check_one_round(labels, "give each a group or a rectangle, or, if it is one, state the `format`")
        name = shortened(rectangle.label) if rectangle else "no rectangle"
        name = name if group is None else f"group {shortened(group)}, {name}"
        marks, box = [(dot.x, dot.y) for dot in members], rectangle.box if rectangle else None
        objects.append(marked(marks, labels=labels, box=box, name=name + where, **fields))
    return objects
