"""Which of a job's notices explains its distrust. One cause hides those that only follow from it."""

from collections.abc import Iterable

from certmatch.messages import CAUSES
from certmatch.notices import Notice, notice
from certmatch.request import JobRequest

UNRELATED = 0.5
# `scene` looks at the full resolution.
NOT_FOR_SCENES = ("small_object",)


def cause_first(
    found: Iterable[Notice | None], request: JobRequest, related: float | None, least: float, is_scene: bool
) -> list[Notice]:
    """No confidence exceeds `related`, so below the `least` that is trusted, it is a cause too."""
    notices = [one for one in found if one and not (is_scene and one.code in NOT_FOR_SCENES)]
    if related is not None and related < max(least, UNRELATED):
        code = "unrelated_images" if related < UNRELATED else "maybe_unrelated"
        without_box = [key for key, side in request.sides.items() if not (side.box or is_scene)]
        notices.append(notice(code, related=related, without_box=without_box))
    first = next((code for code in CAUSES for one in notices if one.code == code), None)
    return [one for one in notices if one.code == first] + [one for one in notices if one.code not in CAUSES]


def cause_in(notices: list[Notice]) -> Notice | None:
    """Of what `cause_first` gave."""
    return notices[0] if notices and notices[0].code in CAUSES else None
