"""The formats that labels are written in. Each module has `read` and `write`, and keeps what it does not
understand in the `kept` of the set, the image, the object or the point where it stood."""

from dataclasses import dataclass, field
from itertools import count

from certmatch.keypoints.objects import Keypoints
from certmatch.labels.model import Image, LabelledObject, Landmark
from certmatch.labels.names import Names, legible


@dataclass(frozen=True)
class Entry:
    """An object of a file. Its points are in the file's own order and frame."""

    found: Keypoints
    object: LabelledObject
    names: Names = field(default_factory=list)


def image_of(found: Keypoints) -> Image:
    return Image(legible(found.image_name or "").removeprefix("./"), found.image_size)


def as_edited(written: Landmark, now: Landmark, is_flagged: bool) -> Landmark:
    """What became of a point that we wrote. A person accepts an estimate by moving it, or by taking its flag
    away. A flag on any other point keeps that from being a template."""
    if written.state == "label":
        return (
            Landmark(now.at, "estimate", needs_review=True, is_held=True, kept=now.kept)
            if is_flagged
            else now
        )
    if not written.lies_at(now.at) or (written.needs_review and not is_flagged):
        return now
    review = is_flagged and written.state == "estimate"
    return Landmark(
        now.at, written.state, written.confidence, written.error_radius, review, written.is_held, now.kept
    )


def numbers_for(ids: list[int | str | None], first: int = 1) -> list[int]:
    """A file's own ids where they are different whole numbers, and new ones for the rest."""
    owners = {one: index for index, one in reversed([*enumerate(ids)]) if isinstance(one, int)}
    unused = (number for number in count(first) if number not in owners)
    return [
        one if isinstance(one, int) and owners[one] == index else next(unused)
        for index, one in enumerate(ids)
    ]


def id_in(text: str) -> int | str | None:
    return int(text) if text.isdecimal() and str(int(text)) == text else text or None
