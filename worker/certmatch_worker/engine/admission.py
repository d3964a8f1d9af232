"""Everything that can refuse a request, cheapest first, so that no job is made of bad input."""

from collections.abc import Collection

from PIL import Image

from certmatch.checks import check_sides, check_template
from certmatch.errors import InputError
from certmatch.images import PREVIEW_SIZE, decode_small
from certmatch.request import JobRequest, Side, template_field
from certmatch.result import ModelList
from certmatch_worker.engine.advice import Adviser
from certmatch_worker.engine.options import check_options
from certmatch_worker.settings import Settings
from certmatch_worker.webhook_rules import check_allowed

Preview = tuple[Image.Image | None, tuple[int, int]]
"""An image, shrunk, if it was decoded, and its full size."""
Pictures = dict[str, Preview]  # by field
TINY = (64, 64)


def check_request(
    request: JobRequest,
    offered: ModelList,
    settings: Settings,
    known: Pictures | None = None,
    previewed: Collection[str] = (),
) -> tuple[str, Pictures]:
    """Gives the name of the model that takes the job, and what was decoded to check the images, of which
    some may be `known` to be sound. Only the `previewed` ones are decoded at the size of a preview."""
    try:
        return check_options(request, offered, settings), _checked_pictures(
            request, settings, known or {}, previewed
        )
    except InputError as error:
        raise InputError(Adviser(request, offered, settings).advised(error.notice)) from None


def _checked_pictures(
    request: JobRequest, settings: Settings, known: Pictures, previewed: Collection[str]
) -> Pictures:
    if request.webhook is not None:
        try:
            check_allowed(request.webhook, settings.webhook_urls)
        except ValueError as error:
            raise InputError("webhook_not_allowed", "webhook", cause=error) from None
    for key, picture in request.pictures.items():
        if key not in known:
            check_image_bytes(picture.image, f"{key}.image", settings)
    for key, side in request.sides.items():
        check_labels(side, key, settings)
    pictures = {
        key: known.get(key)
        or decode_small(
            one.image,
            PREVIEW_SIZE if key in previewed else TINY,
            f"{key}.image",
            settings.max_image_pixels,
        )
        for key, one in request.pictures.items()
    }
    check_sides(request, [pictures[key][1] for key in request.sides])
    for index, template in enumerate(request.templates):
        key = template_field(index)
        check_template(template, len(request.a.keypoints or []), pictures[key][1], key)
    return pictures


def check_image_bytes(image: bytes, field: str, settings: Settings) -> None:
    if not image:
        raise InputError("missing_field", field, hint="there is no image, or its file is empty")
    if len(image) > settings.max_image_bytes:
        raise InputError("too_large", field, what="the file", limit=settings.max_image_bytes)


def check_labels(side: Side, key: str, settings: Settings) -> None:
    for index, label in enumerate(side.labels or []):
        if label and len(label) > settings.max_label_length:
            facts = {"count": len(label), "limit": settings.max_label_length, "unit": "characters"}
            raise InputError("over_limit", f"{key}.labels.{index}", **facts)
