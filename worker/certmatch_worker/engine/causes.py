"""Which of a job's notices explains its distrust. One cause hides those that only follow from it."""

from collections.abc import Iterable

from certmatch.messages import CAUSES
from certmatch.notices import Notice, notice
from certmatch.request import JobRequest
from certmatch_models.catalogue.trust import DEFAULT_MIN_CONFIDENCE

UNRELATED = 0.5
INDEPENDENT = ("blank_image", "judge_failed", "plug_in_doubt", "no_confidence")  # of any other cause


def cause_first(
    found: Iterable[Notice | None], request: JobRequest, related: float | None, least: float, is_scene: bool
) -> list[Notice]:
    """No confidence exceeds `related`, so below the `least` that is trusted, it is a cause too.

    `scene` looks at the full resolution, so no object is too small for it.
    """
    notices = [one for one in found if one and not (is_scene and one.code == "small_object")]
    if related is not None and related < max(min(least, DEFAULT_MIN_CONFIDENCE), UNRELATED):
        code = "unrelated_images" if related < UNRELATED else "maybe_unrelated"
        without_box = [key for key, side in request.sides.items() if not (side.box or is_scene)]
        notices.append(notice(code, related=related, without_box=without_box))
    causes = [one for code in CAUSES for one in notices if one.code == code]
    kept = causes[:1] + [one for one in causes[1:] if one.code in INDEPENDENT]
    return kept + [one for one in notices if one.code not in CAUSES]


def cause_in(notices: list[Notice]) -> Notice | None:
    """Of what `cause_first` gave."""
    return notices[0] if notices and notices[0].code in CAUSES else None
