"""Which image is which, and which object on it, when two label sets meet."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from math import dist, inf
from statistics import median

from certmatch.labels.model import ROUNDING, Image, LabelledObject, LabelSet
from certmatch.labels.names import folded
from certmatch.request import Box

NEAR = 0.1  # of an object's size
BY_BOX, BY_ID, BY_DEFAULT = 1, 2, 3


def same_images(ours: list[Image], theirs: list[Image], are_targets: bool = False) -> dict[Hashable, Image]:
    """By the key of theirs, ours that is the same. A file to label stays apart from another file to label."""
    tests: list[tuple[Callable[[Image], Hashable], Callable[[Image, Image], bool]]] = [
        (lambda one: one.location, lambda *_: True),
        (lambda one: one.sha256 and (one.sha256, one.name), lambda *_: True),
        (lambda one: one.sha256, lambda one, _: not (are_targets and one.location and not one.is_aside)),
        (lambda one: folded(one.name), lambda one, other: not (one.sha256 and other.sha256)),
    ]
    found = dict[Hashable, Image]()
    for mark_of, allows in tests:
        free, taken = defaultdict[Hashable, list[Image]](list), {one.key for one in found.values()}
        for one in ours:
            if mark_of(one) and one.key not in taken:
                free[mark_of(one)].append(one)
        for other in theirs:
            twins = [] if other.key in found else free[mark_of(other)]
            if twin := next((one for one in twins if allows(one, other)), None):
                found[other.key] = twin
                twins.remove(twin)
    return found


def same_objects(ours: LabelSet, theirs: LabelSet, images: dict[Hashable, Image]) -> dict[int, int]:
    """By the index of theirs, that of ours. Both have the same landmarks."""
    on_image = defaultdict[Hashable, list[int]](list)
    for index, one in enumerate(ours.objects):
        on_image[one.image.key].append(index)
    ranked = sorted(
        (_difference(ours.objects[own], other), str(ours.objects[own].id) != str(other.id), index, own)
        for index, other in enumerate(theirs.objects)
        if other.image.key in images
        for own in on_image[images[other.image.key].key]
    )
    found, taken = dict[int, int](), set[int]()
    for difference, _, index, own in ranked:
        if difference < inf and index not in found and own not in taken:
            found[index] = own
            taken.add(own)
    return found


def _difference(one: LabelledObject, other: LabelledObject) -> float:
    """Tools number objects anew when they export, so an id counts only where the points say nothing."""
    if one.key == other.key:
        return -1
    apart = [dist(a.at, b.at) for a, b in zip(one.points, other.points, strict=False) if a.at and b.at]
    if one.individual and other.individual:
        is_renamed = apart and median(apart) <= ROUNDING
        return 0 if one.individual == other.individual else BY_BOX if is_renamed else inf
    extent = _extent(one) or (0, 0, 0, 0)
    if apart and (share := median(apart) / (dist(extent[:2], extent[2:]) + ROUNDING / NEAR)) <= NEAR:
        return share
    first, second = (each.box or each.stated_box or _extent(each) for each in (one, other))
    overlap = first and second and (_holds(first, second) or _holds(second, first))
    has_same_id = one.id is not None and str(one.id) == str(other.id)
    if one.has_labels and other.has_labels:
        is_version = has_same_id or ((one.is_copy or other.is_copy) and None in (one.id, other.id))
        return BY_ID if is_version and (overlap or len(apart) < 2) else inf
    if first and second and overlap and (one.box or other.box):
        return BY_ID - 1 / (BY_BOX + dist(first, second))
    is_anywhere = any(not (each.box or each.has_labels) for each in (one, other))
    return BY_ID if has_same_id else BY_DEFAULT if is_anywhere else inf


def _extent(one: LabelledObject) -> Box | None:
    if not (places := [point.at for point in one.points if point.at]):
        return None
    xs, ys = zip(*places, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _holds(box: Box, other: Box) -> bool:
    """The other's middle."""
    return all(box[axis] <= (other[axis] + other[axis + 2]) / 2 <= box[axis + 2] for axis in (0, 1))
