"""Everything that can refuse a request, cheapest first, so that no job is made of bad input."""

from PIL import Image

from certmatch.checks import check_sides, check_template
from certmatch.errors import InputError, TooLarge
from certmatch.images import PREVIEW_SIZE, decode_small
from certmatch.request import JobRequest, Side, template_field
from certmatch.result import ModelInfo, ModelList
from certmatch_models.catalogue.entries import MAX_POINTS, MAX_SCENE_POINTS, SCENE_MODEL
from certmatch_worker.engine.choice import AUTO, model_name
from certmatch_worker.settings import Settings
from certmatch_worker.webhook_rules import check_allowed

Preview = tuple[Image.Image, tuple[int, int]]
"""An image, shrunk, and its full size."""
Pictures = dict[str, Preview]  # by field
TINY = (64, 64)  # a template needs no preview


def check_request(
    request: JobRequest, offered: ModelList, settings: Settings, known: Pictures | None = None
) -> tuple[str, Pictures]:
    """Gives the name of the model that takes the job, and what was decoded to check the images, of which
    some may be `known` from an earlier job."""
    name = model_name(request, settings)
    model = _named(name, offered)
    on_pixels = request.noise.on == "pixels"
    if field := request.max_error_field:
        _check_provable(request, field, model, offered)
    if request.lacks_keypoints and on_pixels:
        raise InputError("noise.on", "noise on pixels needs keypoints on both images")
    if request.target_radius and request.a.keypoints is not None and request.b.keypoints is None:
        raise InputError("target_radius", "points that are transferred get no certificate; see their drift")
    if request.transform and request.lacks_keypoints:
        if request.a.keypoints is not None:
            raise InputError(
                "transform", "it is fitted to matches, so give keypoints on both images or on neither"
            )
        if name not in (AUTO, SCENE_MODEL):
            raise InputError(
                "transform", f"without keypoints it needs the model auto or scene, and not {name}"
            )
    if request.templates and name == SCENE_MODEL:
        raise InputError(
            "templates", "scene follows one image's warp; for several templates, use auto or otgm"
        )
    if request.lacks_keypoints and not model.limits.keypoints_optional:
        raise InputError("b.keypoints", f"{name} needs keypoints on both images; the model auto does not")
    if on_pixels and model.noise.pixel_sigma is None:
        advice = (
            "" if model.backbone else "; a plug-in needs `match_crops`, and `crop_size` as a whole number"
        )
        raise InputError("noise.on", f"{name} cannot be certified against pixel noise{advice}")
    if request.allow_unmatched and not model.limits.allow_unmatched:
        raise InputError("allow_unmatched", f"{name} always matches the smaller side whole")
    most = settings.max_pixel_samples if on_pixels else settings.max_keypoint_samples
    for field, samples in (("samples", request.samples), ("selection_samples", request.selection)):
        if samples > most:
            raise InputError(field, f"{samples} is over the limit of {most} for noise on {request.noise.on}")

    if request.webhook is not None:
        try:
            check_allowed(request.webhook, settings.webhook_urls)
        except ValueError as error:
            raise InputError("webhook", str(error)) from None

    for key, picture in request.pictures.items():
        check_image_bytes(picture.image, f"{key}.image", settings)
    for key, side in request.sides.items():
        if (points := len(side.keypoints or [])) > model.limits.max_points:
            cause = f"{points} points is over {name}'s limit of {model.limits.max_points}"
            if points <= min(settings.max_points, MAX_SCENE_POINTS) and not (on_pixels or request.templates):
                cause += "; auto takes more" + (
                    "" if request.lacks_keypoints else " on two views of a scene, with allow_unmatched"
                )
            raise InputError(f"{key}.keypoints", cause)
        check_labels(side, key, settings)
    pictures = {
        key: (known or {}).get(key)
        or decode_small(
            one.image,
            PREVIEW_SIZE if key in request.sides else TINY,
            f"{key}.image",
            settings.max_image_pixels,
        )
        for key, one in request.pictures.items()
    }
    check_sides(request, [pictures[key][1] for key in request.sides])
    for index, template in enumerate(request.templates):
        key = template_field(index)
        check_template(template, len(request.a.keypoints or []), pictures[key][1], key)
    return name, pictures


def _check_provable(request: JobRequest, field: str, model: ModelInfo, offered: ModelList) -> None:
    if not model.limits.max_error:
        able = ", ".join(one.name for one in offered.models if one.limits.max_error)
        raise InputError(field, f"{model.name} cannot prove a match for a stated error; these can: {able}")
    if request.noise.on == "pixels":
        raise InputError(field, "no model that proves takes noise on pixels; use noise on keypoints")
    if request.allow_unmatched and not model.limits.allow_unmatched:
        cause = (
            f"{model.name} proves only a match of the whole smaller side; scene can leave points unmatched"
        )
        raise InputError("allow_unmatched", cause)
    most = max(sum(point is not None for point in side.keypoints or []) for side in request.sides.values())
    if most > MAX_POINTS and not request.allow_unmatched:
        cause = (
            f"a match of the whole smaller side is proved for up to {MAX_POINTS} points, and there are {most}"
        )
        raise InputError(field, f"{cause}; on two views of a scene, allow_unmatched takes more")


def check_image_bytes(image: bytes, field: str, settings: Settings) -> None:
    if not image:
        raise InputError(field, "the image is missing, or its file is empty")
    if len(image) > settings.max_image_bytes:
        raise TooLarge(field, f"the file is over the limit of {settings.max_image_bytes} bytes")


def check_labels(side: Side, key: str, settings: Settings) -> None:
    for index, label in enumerate(side.labels or []):
        if label and len(label) > settings.max_label_length:
            raise InputError(
                f"{key}.labels.{index}", f"over the limit of {settings.max_label_length} characters"
            )


def _named(name: str, offered: ModelList) -> ModelInfo:
    models, failures = {one.name: one for one in offered.models}, {one.name: one for one in offered.failed}
    if name in models:
        return models[name]
    if name in failures:
        raise InputError("model", str(failures[name]))
    raise InputError("model", f"no model is named {name!r}; there are {', '.join(models)}")
