"""Our estimates in a file that does not mark them: a TPS file, say, or a labelling tool's export."""

from collections.abc import Iterable
from dataclasses import replace

from certmatch.labels.identity import same_images, same_objects
from certmatch.labels.merging import merged, same_labels
from certmatch.labels.model import ROUNDING, LabelledObject, LabelSet, Landmark
from certmatch.labels.names import joined, reordered
from certmatch.request import Point


def recognised(read: LabelSet, record: LabelSet | None, others: Iterable[LabelSet]) -> LabelSet:
    """`record` was written with the file. The `others` are asked about what that leaves open."""
    read = _by(read, record, True) if record else read
    for known in others if any(one.history is None and not one.is_empty for one in read.objects) else ():
        read = _by(read, known, False)
    return read


def _by(read: LabelSet, known: LabelSet, is_its_record: bool) -> LabelSet:
    """A point that lies where `known` once had an estimate is one. A file that stems from `known` also gets
    back what it had no place for, and the templates that were set aside."""
    try:
        names, places = joined(read.names, known.names)
    except ValueError:
        return read
    count = len(read.names)
    places_in_read = [one if one < count else None for one in places]
    known = replace(
        known, names=names[:count], objects=[reordered(one, places_in_read, count) for one in known.objects]
    )
    objects, stems_from_it = [*read.objects], False
    for index, twin in same_objects(known, read, same_images(known.images, read.images)).items():
        new, old = objects[index], known.objects[twin]
        if new.history is None and (points := _points(new, old, is_its_record)) != new.points:
            new = replace(new, points=points)
        elif not is_its_record:
            continue
        objects[index], stems_from_it = _restored(new, old, is_its_record), True
    if not stems_from_it:
        return read
    aside = replace(known, objects=[one for one in known.objects if one.image.is_aside])
    read = replace(read, names=known.names, objects=objects, category=read.category or known.category)
    return merged(replace(read, kept=known.kept | read.kept), aside).labels


def _points(new: LabelledObject, old: LabelledObject, is_its_record: bool) -> list[Landmark]:
    if new.is_empty:
        return old.points if is_its_record and not any(one.at for one in old.points) else new.points
    history = [*(old.history or []), *[[]] * len(new.points)]
    rows = [*zip(new.points, old.padded(len(new.points)), history, strict=False)]
    # In a tool that keeps whole pixels, a person may also have clicked on an estimate's pixel.
    placed = [(one, places) for one, _, places in rows if one.at]
    is_whole = all(value % 1 == 0 for one, _ in placed for value in one.at or ())
    is_rounded = is_whole and 2 * sum(_is_among(one, places, 0.5) for one, places in placed) > len(placed)

    def point(one: Landmark, was: Landmark, places: list[Point]) -> Landmark:
        if one.lies_at(was.at):
            return (
                replace(was, at=one.at, kept=was.kept | one.kept) if one.at or was.state != "label" else one
            )
        if _is_among(one, places, ROUNDING):
            return Landmark(one.at, "estimate", needs_review=True, kept=one.kept)
        if (
            is_rounded
            and _is_among(one, places, 0.5)
            and not (was.state == "label" and one.lies_at(was.at, 0.5))
        ):
            return Landmark(one.at, "estimate", needs_review=True, is_held=True, kept=one.kept)
        return one

    points = [point(*row) for row in rows]
    # A gap is no sign that the file stems from this record.
    has_estimates = any(one.at and one.state == "estimate" for one in points)
    return points if is_its_record or has_estimates else new.points


def _is_among(point: Landmark, places: list[Point], within: float) -> bool:
    return any(point.lies_at(place, within) for place in places)


def _restored(new: LabelledObject, old: LabelledObject, is_its_record: bool) -> LabelledObject:
    is_current = all(
        one.lies_at(was.at)
        for one, was in zip(new.points, old.points, strict=False)
        if one.state == "estimate"
    )
    return replace(
        new,
        image=replace(new.image, kept=old.image.kept | new.image.kept),
        box=new.box if new.history is not None and new.stated_box else old.box,
        stated_box=new.stated_box or old.stated_box,
        id=old.id if new.id is None else new.id,
        individual=new.individual or old.individual,
        tolerance=old.tolerance,
        basis=new.basis or (old.basis if is_current else None),
        is_copy=is_its_record and old.is_copy and same_labels(new, old),
        kept=old.kept | new.kept,
    ).remembering(old.history or [])
