"""Which model a request is for, and whether its options go together. It needs no image, and no torch."""

from certmatch.checks import check_lists
from certmatch.errors import InputError, invalid
from certmatch.request import JobRequest
from certmatch.result import ModelInfo, ModelList
from certmatch_models.catalogue.entries import AUTO, MAX_POINTS, OBJECT_MODEL, SCENE_MODEL
from certmatch_worker.settings import Settings


def model_name(request: JobRequest, settings: Settings) -> str:
    """Under which the job is checked and queued. `auto` is settled already, if the options settle it."""
    name = request.model or settings.default_model
    return OBJECT_MODEL if name == AUTO and not may_be_a_scene(request) else name


def may_be_a_scene(request: JobRequest) -> bool:
    if request.lacks_keypoints or request.max_error_field:
        return not request.labelled_templates
    is_open = request.allow_unmatched or request.transform or request.matches is not None
    return bool(is_open) and request.noise.on == "keypoints"


def check_options(request: JobRequest, offered: ModelList, settings: Settings) -> str:
    """Gives the name of the model that takes the job."""
    model = _named(model_name(request, settings), offered)
    _check_keypoints_suffice(request)
    _check_given_matches(request)
    _check_abilities(request, model, offered)
    noise = request.noise.on
    most = settings.max_pixel_samples if noise == "pixels" else settings.max_keypoint_samples
    for field, samples in (("samples", request.samples), ("selection_samples", request.selection)):
        if samples > most:
            raise InputError("too_many_samples", field, samples=samples, limit=most, noise=noise)
    for key, side in request.sides.items():
        if (points := len(side.keypoints or [])) > (limit := model.limits.max_points):
            raise InputError(
                "too_many_points", f"{key}.keypoints", points=points, limit=limit, model=model.name
            )
    fewest = 1 if request.lacks_keypoints or request.matches is not None else 2
    present = max(len(check_lists(side, key, fewest)) for key, side in request.sides.items())
    if (proving := request.max_error_field) and not request.allow_unmatched and present > MAX_POINTS:
        raise InputError("too_many_points", proving, points=present, limit=MAX_POINTS)
    return model.name


def _named(name: str, offered: ModelList) -> ModelInfo:
    models, failures = {one.name: one for one in offered.models}, {one.name: one for one in offered.failed}
    if name in models:
        return models[name]
    if name in failures:
        raise InputError(failures[name].as_notice())
    raise InputError("unknown_model", "model", model=name, models=[*models])


def _check_keypoints_suffice(request: JobRequest) -> None:
    on_a, on_b = request.a.keypoints is not None, request.b.keypoints is not None
    if on_b and not on_a:
        hint = "points are transferred from a to b, so swap the two sides"
        raise InputError("missing_field", "a.keypoints", hint=hint)
    unmet = [
        (request.max_error_field, not on_b, "both images"),
        ("noise.on", request.noise.on == "pixels" and not on_b, "both images"),
        ("target_radius", request.target_radius and on_a != on_b, "both images or on neither"),
        (
            "transform",
            request.transform not in (None, "deformable") and on_a != on_b,
            "both images or on neither",
        ),
        ("matches", request.matches is not None and not on_b, "both images"),
        ("templates", request.templates and on_a == on_b, "a and none on b"),
    ]
    for field, is_unmet, where in unmet:
        if field and is_unmet:
            raise InputError("needs_keypoints", field, where=where)
    if request.labelled_templates and request.transform:
        raise InputError("conflicting_fields", "transform", other="templates")


def _check_given_matches(request: JobRequest) -> None:
    if request.matches is None:
        return
    if field := request.max_error_field:  # a proof needs a matcher that runs here
        raise InputError("conflicting_fields", field, other="matches")
    for place, pair in enumerate(request.matches):
        for index, (key, side) in zip(pair, request.sides.items(), strict=True):
            if index >= len(points := side.keypoints or []):
                raise invalid(
                    f"matches.{place}", f"{key} has no point {index}: its {len(points)} are numbered from 0"
                )
            if points[index] is None:
                raise invalid(f"matches.{place}", f"point {index} of {key} is missing")


def _check_abilities(request: JobRequest, model: ModelInfo, offered: ModelList) -> None:
    def cannot(field: str, ability: str, **facts: object) -> InputError:
        return InputError("unsupported_by_model", field, model=model.name, ability=ability, **facts)

    if field := request.max_error_field:
        if not model.limits.max_error:
            able = [one.name for one in offered.models if one.limits.max_error]
            raise cannot(field, "prove a match for a stated error", models=able)
        if request.noise.on == "pixels":
            raise InputError("conflicting_fields", field, other="noise.on")
    if request.transform and request.lacks_keypoints and model.name not in (AUTO, SCENE_MODEL):
        raise cannot("transform", "fit a transform without keypoints")
    if request.labelled_templates and model.name == SCENE_MODEL:
        raise cannot("templates", "transfer from several templates")
    if request.lacks_keypoints and not model.limits.keypoints_optional:
        raise cannot("b.keypoints", "do without keypoints on both images")
    if request.noise.on == "pixels" and model.noise.pixel_sigma is None:
        hint = None if model.backbone else "a plug-in needs `match_crops`, and `crop_size` as a whole number"
        raise cannot("noise.on", "be certified against pixel noise", hint=hint)
    if request.allow_unmatched and not model.limits.allow_unmatched:
        raise cannot("allow_unmatched", "leave points of the smaller side unmatched")
