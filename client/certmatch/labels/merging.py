"""One label set takes in another. A person's point goes before an estimate, and none is dropped unsaid."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from certmatch.labels.identity import same_images, same_objects
from certmatch.labels.model import Image, LabelledObject, LabelSet, Landmark, both_kept
from certmatch.labels.names import UNLISTED, distinct, folded, joined, reordered, with_only


@dataclass(frozen=True)
class Merged:
    labels: LabelSet
    places: list[int]  # of the new objects, among those of `labels`
    conflicts: list[LabelledObject]  # which both had labelled, differently; ours stayed
    updated: list[LabelledObject]  # copies that took newer labels


def merged(ours: LabelSet, theirs: LabelSet, are_targets: bool = False) -> Merged:
    """`are_targets` says that theirs are the images and boxes to label."""
    ours, theirs = aligned(ours, theirs)
    twins = same_images(ours.images, theirs.images, are_targets)
    pairs = same_objects(ours, theirs, twins)
    images = {one.key: _image(twins[one.key], one, are_targets) for one in theirs.images if one.key in twins}
    renewed: dict[Hashable, Image] = {twins[key].key: image for key, image in images.items()}
    objects = [replace(one, image=renewed.get(one.image.key, one.image)) for one in ours.objects]
    places, conflicts, updated = [], [], []
    for index, new in enumerate(theirs.objects):
        places.append(place := pairs.get(index, len(objects)))
        if place == len(objects):
            objects.append(replace(new, image=images.get(new.image.key, new.image)))
            continue
        old = objects[place]
        objects[place] = _object(old, new, len(ours.names), are_targets)
        if any(map(_disagree, old.points, new.points)):
            updated += [old] if old.is_copy else []
            conflicts += [] if old.is_copy or new.is_copy else [old]
    category, kept = ours.category or theirs.category, both_kept(ours.kept, theirs.kept)
    return Merged(replace(ours, objects=objects, category=category, kept=kept), places, conflicts, updated)


def aligned(ours: LabelSet, theirs: LabelSet) -> tuple[LabelSet, LabelSet]:
    """With the same landmarks. Estimates alone add none, and do not stand against a person's."""
    if ours.names and theirs.objects and not any(theirs.labelled):
        theirs = _within(theirs, ours)
    elif ours.objects and any(theirs.labelled) and not any(ours.labelled):
        ours = _within(ours, theirs)
    elif ours.names and ours.names != theirs.names:
        theirs = _as_renamed(ours, theirs)
    names, places = joined(ours.names, theirs.names)
    declared = max([ours.declared, *(place + 1 for place in places[: theirs.declared])])

    def moved(labels: LabelSet, to: list[int]) -> LabelSet:
        objects = [reordered(one, to, len(names)) for one in labels.objects]
        return replace(labels, names=names, objects=objects, declared=declared)

    return moved(ours, [*range(len(ours.names))]), moved(theirs, places)


def _as_renamed(ours: LabelSet, theirs: LabelSet) -> LabelSet:
    """A landmark that only they have is one of ours if it lies on that, and goes if it is only estimated."""
    places, names = joined(ours.names, theirs.names)[1], [*theirs.names]
    free = {mark: ours.names[i] for i in {*range(len(ours.names))} - {*places} for mark in _places(ours, i)}
    stays = [True] * len(names)
    for index, is_labelled in enumerate(theirs.labelled):
        if places[index] >= len(ours.names):
            marks = _places(theirs, index)
            twin = next((free[one] for one in marks if free.get(one) and free[one] not in names), None)
            names[index], stays[index] = twin or names[index], bool(twin or is_labelled or not marks)
    return with_only(replace(theirs, names=names), stays)


def _places(labels: LabelSet, index: int) -> set[tuple]:
    return {(one.image.sha256, at) for one in labels.objects if (at := one.padded(index + 1)[index].at)}


def _within(estimates: LabelSet, other: LabelSet) -> LabelSet:
    """With the other's landmarks."""
    count = len(other.names)
    try:
        places = [one if one < count else None for one in joined(other.names, estimates.names)[1]]
    except ValueError:
        estimates, places = with_only(estimates, [False] * len(estimates.names)), []
    objects = [reordered(one, places, count) for one in estimates.objects]
    return replace(estimates, names=other.names, objects=objects, declared=other.declared)


def for_targets(labels: LabelSet, targets: list[Image]) -> LabelSet:
    """A file that has any of the images to label is carried on whole. Any other only lends its labels."""
    if {one.sha256 for one in labels.images if one.location and not one.is_aside} & {
        one.sha256 for one in targets
    }:
        return labels
    lent = [one for one in labels.objects if one.has_labels and (one.image.location or one.image.is_aside)]
    return replace(labels, objects=lent).with_images(lambda one: replace(one, is_aside=True))


def as_copies(labels: LabelSet) -> LabelSet:
    return replace(labels, objects=[replace(one, is_copy=one.has_labels) for one in labels.objects])


def with_copies_of(labels: LabelSet, source: LabelSet) -> LabelSet:
    """Those objects are marked whose labels are all in the source too."""
    held = {
        (one.image.sha256, _labels_of(one)) for one in aligned(labels, source)[1].objects if one.has_labels
    }
    objects = [
        replace(one, is_copy=one.is_copy or (one.image.sha256, _labels_of(one)) in held)
        for one in labels.objects
    ]
    return replace(labels, objects=objects)


def _labels_of(one: LabelledObject) -> tuple:
    return tuple((index, point.label) for index, point in enumerate(one.points) if point.label)


def same_labels(one: LabelledObject, other: LabelledObject) -> bool:
    return _labels_of(one) == _labels_of(other)


def lacking(ours: LabelSet, theirs: LabelSet) -> list[str]:
    """The landmarks that a person has placed in theirs, and that ours does not have."""
    both = aligned(ours, theirs)[1]
    return [
        name
        for name, is_placed in [*zip(distinct(both.names), both.labelled, strict=True)][len(ours.names) :]
        if is_placed
    ]


def _image(ours: Image, theirs: Image, is_target: bool) -> Image:
    """It keeps the name that it had, unless that no longer finds the file."""
    first, second = (theirs, ours) if is_target or not ours.location else (ours, theirs)
    is_renamed = folded(ours.name).rpartition("/")[2] != folded(first.name).rpartition("/")[2]
    return Image(
        theirs.name if is_renamed or (ours.is_aside and not theirs.is_aside) else ours.name,
        first.size or second.size,
        first.sha256 or second.sha256,
        first.location or second.location,
        ours.relative_path or theirs.relative_path,
        ours.is_aside and theirs.is_aside,
        both_kept(ours.kept, theirs.kept),
    )


def _object(ours: LabelledObject, theirs: LabelledObject, count: int, is_target: bool) -> LabelledObject:
    is_newer = ours.is_empty or (ours.is_copy and theirs.has_labels)
    first, second = (theirs, ours) if is_newer else (ours, theirs)
    estimated = first if first.has_estimates or not second.has_estimates else second
    both = replace(
        ours,
        points=[*map(_point, first.padded(count), second.padded(count))],
        box=(theirs.box or ours.box) if is_target else (first.box or second.box),
        stated_box=first.stated_box or second.stated_box,
        id=theirs.id if ours.id is None else ours.id,
        individual=first.individual or second.individual,
        tolerance=estimated.tolerance,
        basis=estimated.basis,
        kept=both_kept(ours.kept, theirs.kept),
    )
    is_copy = first.is_copy and same_labels(both, first)
    return replace(both, is_copy=is_copy).remembering(theirs.history)


def _point(first: Landmark, second: Landmark) -> Landmark:
    best, kept = max(first, second, key=_rank), both_kept(first.kept, second.kept)
    return best if best.kept == kept else replace(best, kept=kept)


def _rank(point: Landmark) -> int:
    if point.state == "label":
        return 1 if point is UNLISTED else 4
    return 0 if point.state == "missing" else 2 + point.is_held


def _disagree(one: Landmark, other: Landmark) -> bool:
    return _rank(one) == _rank(other) == 4 and not one.lies_at(other.at)
