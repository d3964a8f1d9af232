"""Our estimates in a file that does not mark them: a TPS file, say, or a labelling tool's export.

They are known by where they lie on their image, since a tool may change every name, id and order."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from math import floor

from certmatch.labels.identity import same_images, same_objects
from certmatch.labels.image_search import endings
from certmatch.labels.merging import merged, same_labels
from certmatch.labels.model import Image, LabelledObject, LabelSet, Landmark, both_kept
from certmatch.labels.names import joined, reordered
from certmatch.request import Point

FEWEST_ROUNDED = 2  # objects; on one, a person may well have clicked on the estimates' pixels


def recognised(read: LabelSet, record: LabelSet | None, others: Iterable[LabelSet]) -> LabelSet:
    """`record` was written with the file. The `others` are asked about what that leaves open."""
    read = _by(read, None, False)
    read = _by(read, record, True) if record else read
    for known in others if any(one.history is None and not one.is_empty for one in read.objects) else ():
        read = _by(read, known, False)
    return read


class Places:
    """Of all the objects on one image."""

    def __init__(self, objects: list[LabelledObject], has_labels: bool) -> None:
        self.estimated = defaultdict[int, list[Point]](list)  # by landmark
        for one in objects:
            for index, places in enumerate(one.history or []):
                self.estimated[index] += places
        self.labelled = [point.label for one in objects for point in one.points if point.label and has_labels]

    def judged(self, one: LabelledObject, may_be_rounded: bool) -> list[Landmark]:
        """A file with marks of its own has the last word on a point that lies where its estimate did."""
        points, is_rounded = [*one.points], may_be_rounded and self.is_rounded(one)
        for index, point in enumerate(one.points):
            if not point.at or point.is_open or any(map(point.lies_at, self.labelled)):
                continue
            if any(map(point.lies_at, self.estimated[index])):
                is_held = None if one.history is not None else False
            elif any(point.lies_at(place) for places in self.estimated.values() for place in places):
                is_held = True  # another landmark's, which a person may have renamed on purpose
            else:
                is_held = is_rounded and self._rounds(index, point) or None
            if is_held is not None:
                points[index] = Landmark(point.at, "estimate", None, None, True, is_held, point.kept)
        return points

    def is_rounded(self, one: LabelledObject) -> bool:
        placed = [(index, point) for index, point in enumerate(one.points) if point.at]
        return 2 * sum(self._rounds(*pair) for pair in placed) > len(placed)

    def _rounds(self, index: int, point: Landmark) -> bool:
        """Whether it is an estimate, and no label, with one decimal or none."""
        if any(abs(value - round(value, 1)) > 1e-3 for value in point.at or ()):
            return False

        def is_of(place: Point) -> bool:
            cuts = (
                round,
                lambda v: floor(v + 0.5),
                floor,
                lambda v: round(v, 1),
                lambda v: floor(10 * v + 0.5) / 10,
            )
            return not point.lies_at(place) and any(
                point.lies_at((cut(place[0]), cut(place[1]))) for cut in cuts
            )

        return any(map(is_of, self.estimated[index])) and not any(map(is_of, self.labelled))


def _by(read: LabelSet, known: LabelSet | None, is_its_record: bool) -> LabelSet:
    """Without `known`, by the file's own marks. A file that stems from `known` also gets back what it had no
    place for, and the templates that were set aside."""
    source = _with_landmarks_of(read, known) if known else read
    on_image = defaultdict[str | None, dict[str, LabelledObject]](dict)
    for one in filter(lambda one: one.history is not None, source.objects):
        for mark in _marks(one.image):
            on_image[mark][one.key] = one
    places = [
        Places(
            [*{key: each for mark in _marks(one.image) for key, each in on_image[mark].items()}.values()],
            bool(known),
        )
        for one in read.objects
    ]
    pairs = [*zip(places, read.objects, strict=True)]
    estimated = sum(any(one.history or []) for one in source.objects)
    may_be_rounded = sum(own.is_rounded(one) for own, one in pairs) >= min(FEWEST_ROUNDED, estimated)
    twins = same_objects(source, read, same_images(source.images, read.images)) if known else {}
    objects = [
        replace(one, points=own.judged(one, may_be_rounded))
        if is_its_record or not known or one.history is None
        else one
        for own, one in pairs
    ]
    is_edited = any(one.has_estimates for one in objects)  # and no new file under an old name
    for index, twin in twins.items():
        new, old = objects[index], source.objects[twin]
        is_cleared = new.is_empty and any(point.at for point in old.points)
        if (is_its_record or new != read.objects[index]) and (is_edited or not is_cleared):
            objects[index] = _restored(new, old, is_its_record)
    objects = [one.remembering(None) for one in objects]
    stems_from_it, read = objects != read.objects or (is_its_record and twins), replace(read, objects=objects)
    if not (known and stems_from_it):
        return read
    read = replace(
        read,
        names=source.names,
        category=read.category or known.category,
        kept=both_kept(read.kept, known.kept),
    )
    return merged(read, replace(source, objects=[one for one in source.objects if one.image.is_aside])).labels


def _marks(image: Image) -> set[str]:
    """Its name counts too, without the ending, since photos get converted."""
    return {image.sha256 or "", endings(image.name)[-1].rpartition(".")[0]} - {""}


def _with_landmarks_of(read: LabelSet, known: LabelSet) -> LabelSet:
    """A landmark that a person has renamed, or that has no name, goes by its position."""
    count = len(read.names)
    try:
        names, places = joined(read.names, known.names, must_share=False)
    except ValueError:
        names, places = read.names, [*range(len(known.names))]
    free = {*range(count)} - {*places}
    to = [place if place < count else index if index in free else None for index, place in enumerate(places)]
    objects = [reordered(one, to, count) for one in known.objects]
    return replace(known, names=names[:count], objects=objects, declared=count)


def _restored(new: LabelledObject, old: LabelledObject, is_its_record: bool) -> LabelledObject:
    def point(now: Landmark, was: Landmark) -> Landmark:
        if now.state == "missing":
            return Landmark() if was.at or was.state == "label" else was  # its row or its place was deleted
        is_unmarked = new.history is None and (now.state == "estimate" or not now.at)
        return (
            replace(was, at=now.at, kept=both_kept(now.kept, was.kept))
            if is_unmarked and now.lies_at(was.at)
            else now
        )

    points = [*map(point, new.padded(len(old.points)), old.points)] or new.points
    is_current = all(now.lies_at(was.at) for now, was in zip(points, old.points, strict=False) if now.is_open)
    new = replace(new, points=points)
    return replace(
        new,
        image=replace(new.image, kept=both_kept(new.image.kept, old.image.kept)),
        box=new.box if new.history is not None and new.stated_box else old.box,
        stated_box=new.stated_box or old.stated_box,
        id=old.id if new.id is None else new.id,
        individual=new.individual or old.individual,
        tolerance=old.tolerance,
        basis=new.basis or (old.basis if is_current else None),
        is_copy=is_its_record and old.is_copy and same_labels(new, old),
        kept=both_kept(new.kept, old.kept),
    ).remembering(old.history or [])
