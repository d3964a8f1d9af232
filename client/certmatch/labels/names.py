"""Which landmark is which: by name, and by position only where one side has no name for it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from unicodedata import normalize

from certmatch.labels.model import MISSING, LabelledObject, LabelSet, Landmark
from certmatch.request import Point

Names = list[str | None]
UNLISTED = Landmark()
"""Of a finished object, a landmark that its file lacked. It is not estimated, and yields to any point."""


def legible(name: str) -> str:
    """Python reads each byte of a file's name that is not UTF-8 as a surrogate. Those are Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), name)


def folded(name: str) -> str:
    """Without what file systems and spreadsheets change: letter case, the form of accents, and spacing."""
    return " ".join(normalize("NFC", legible(name)).casefold().split())


def path_parts(name: str) -> list[str]:
    """A label file may come from Windows."""
    return name.replace("\\", "/").split("/")


def distinct(names: Sequence[str | None]) -> list[str]:
    """One with no name of its own is told by its number."""
    counts = Counter(names)
    return [one if one and counts[one] == 1 else f"{one or ''} {i}".strip() for i, one in enumerate(names)]


def unnumbered(names: Sequence[str | None]) -> Names:
    return [None if one == str(index) else one for index, one in enumerate(names)]


def joined(ours: Names, theirs: Names, must_share: bool = True) -> tuple[Names, list[int]]:
    """The landmarks of both, and where each of theirs is among those."""
    if not ours or not theirs or ours == theirs:
        return ours or theirs, [*range(len(theirs))]
    cause = f"its {len(theirs)} points are not the other labels' {len(ours)}"
    miscount = ValueError(f"{cause}; name them, or mark those that are missing")
    if len(theirs) == len(ours) and not (any(ours) and any(theirs)):
        return (ours if any(ours) else theirs), [*range(len(theirs))]
    if not any(theirs):
        raise miscount
    names, places = [*ours], dict[int, int]()
    for spelled in (str, folded):  # letter case may tell two names apart
        taken = {*places.values()}
        free = {spelled(name): i for i, name in enumerate(distinct(ours)) if i not in taken}
        for index, spelling in enumerate(map(spelled, distinct(theirs))):
            if index not in places and spelling in free:
                places[index] = free.pop(spelling)
    taken = {*places.values()}
    for index, name in enumerate(theirs):
        if index in places:
            continue
        if len(ours) == len(theirs) and index not in taken and not (name and ours[index]):
            places[index], names[index] = index, name or ours[index]
        elif not any(ours):
            raise miscount
        else:
            places[index] = len(names)
            names.append(name)
    if must_share and min(places.values()) >= len(ours):
        cause = f"it has {theirs[0]!r}, and they have {ours[0]!r}"
        raise ValueError(f"it shares no point's name with the other labels: {cause}")
    return names, [places[index] for index in range(len(theirs))]


def reordered(one: LabelledObject, places: Sequence[int | None], count: int) -> LabelledObject:
    """Its point i moves to `places[i]` among `count` landmarks, or is dropped."""
    if one.is_empty:
        return replace(one, points=[])
    if [*places] == [*range(count)]:
        return one
    own = one.padded(len(places))
    points = [UNLISTED if all(point.state == "label" for point in own) else MISSING] * count
    history, earlier = [list[Point]() for _ in points], dict(enumerate(one.history or []))
    for index, place in enumerate(places):
        if place is not None:
            points[place], history[place] = own[index], earlier.get(index, [])
    return replace(one, points=points, history=one.history and history)


def with_only(labels: LabelSet, stays: Sequence[bool]) -> LabelSet:
    """Without the other landmarks."""
    order = {index: place for place, index in enumerate(i for i, one in enumerate(stays) if one)}
    places = [*map(order.get, range(len(stays)))]
    objects = [reordered(one, places, len(order)) for one in labels.objects]
    declared = sum(stays[: labels.declared])
    return replace(labels, names=[labels.names[i] for i in order], objects=objects, declared=declared)


def without_strays(labels: LabelSet, keeps_numbers: bool = False) -> LabelSet:
    """A landmark that a click added lasts while a person has it placed somewhere."""
    stays = [one or index < labels.declared for index, one in enumerate(labels.labelled)]
    return with_only(labels, [*accumulate(stays[::-1], max)][::-1] if keeps_numbers else stays)
