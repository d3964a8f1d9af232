"""Which model runs a job. All that `auto` means is here.

`auto` is `otgm`, or with `max_error` `dense`, except that it hands two views of one scene to `scene`. The
choice follows from the images, the point counts and the options, and never from where the points lie: a
certificate is about one matcher, which moving the points must not change.

Nothing here imports torch, since the API too must know which model a request is for.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from certmatch.request import JobRequest
from certmatch_models.catalogue.entries import DENSE_MODEL, OBJECT_MODEL, SCENE_MODEL, Entry, Model, shipped
from certmatch_worker.settings import Settings

if TYPE_CHECKING:
    from certmatch_models.features.view import View
    from certmatch_models.matchers.loading import LoadedModel
    from certmatch_models.scene.matcher import SceneViews
    from certmatch_worker.engine.registry import ModelRegistry

AUTO = "auto"
MOST_PARTS = 64  # so few points are likely to mark an object, and not its surroundings


class AutoEntry(Entry):
    """It reads and loads as `otgm`, and offers what either of its choices can do."""

    def offered_as(self, model: Model) -> Model:
        abilities = replace(shipped(SCENE_MODEL).abilities, pixel_noise=model.abilities.pixel_noise)
        return replace(model, name=AUTO, abilities=abilities, weights_hash=None)


def with_auto(entries: dict[str, Entry]) -> dict[str, Entry]:
    """A user's own model may take any name. `auto` then chooses the user's `otgm`, but still our `scene`."""
    return entries if AUTO in entries else entries | {AUTO: AutoEntry(**vars(entries[OBJECT_MODEL]))}


def model_name(request: JobRequest, settings: Settings) -> str:
    """Under which the job is checked and queued. `auto` is settled already, if the options settle it."""
    name = request.model or settings.default_model
    if name != AUTO:
        return name
    if AUTO in settings.models or AUTO in settings.matchers:  # a user's own, which is not the default unasked
        return name if request.model or "default_model" in settings.model_fields_set else OBJECT_MODEL
    return AUTO if _may_be_a_scene(request) else OBJECT_MODEL


@dataclass(frozen=True)
class Choice:
    loaded: "LoadedModel"
    prepared: "SceneViews | None" = None  # the chosen model on these images, if choosing has prepared it
    same_scene: float | None = None  # None if no warp was sought
    was_open: bool = False  # `auto` could have chosen otherwise
    scene: "SceneViews | None" = None  # by which a transform is judged, whichever model matches

    def advice(self, matches: int, counts: tuple[int, int]) -> list[str]:
        """For a caller whose own few points went mostly unmatched."""
        if not (self.was_open and self.prepared and 2 * matches < min(counts) <= MOST_PARTS):
            return []
        return [
            "auto chose scene, which matches only points within a few pixels of their true place. For points "
            "that were placed less exactly, state their max_error, or name the model otgm."
        ]


def choose(
    name: str,
    registry: "ModelRegistry",
    request: JobRequest,
    views: "tuple[View, View]",
    counts: tuple[int, int],
) -> Choice:
    """A count is 0 for an image without keypoints."""
    choice = _model_for(name, registry, request, views, counts)
    if not request.transform:
        return choice
    scene = choice.scene or cast(
        "SceneViews", registry.loader.load(shipped(SCENE_MODEL)).matcher.prepare(*views)
    )
    return replace(choice, scene=scene, same_scene=scene.related)


def _model_for(
    name: str,
    registry: "ModelRegistry",
    request: JobRequest,
    views: "tuple[View, View]",
    counts: tuple[int, int],
) -> Choice:
    named = registry.load(name)
    is_open = isinstance(registry.entries[name], AutoEntry) and _may_be_a_scene(request)
    scenes = registry.loader.load(shipped(SCENE_MODEL)) if is_open else named
    if is_open and request.max_error_field:
        return _one_that_proves(registry, scenes, views, request, counts)
    if scenes.model.description.architecture != SCENE_MODEL:
        return Choice(named)
    scene = cast("SceneViews", scenes.matcher.prepare(*views))
    if is_open and _could_take(named.model, counts) and not _suits(scene, request, counts):
        return Choice(named, None, scene.related, is_open, scene)
    return Choice(scenes, scene, scene.related, is_open, scene)


def _one_that_proves(
    registry: "ModelRegistry",
    scenes: "LoadedModel",
    views: "tuple[View, View]",
    request: JobRequest,
    counts: tuple[int, int],
) -> Choice:
    scene = cast("SceneViews", scenes.matcher.prepare(*views))
    if request.allow_unmatched or (
        _has_a_warp_for(scene, counts) and not _are_specimens(scene, request, counts)
    ):
        return Choice(scenes, scene, scene.related, scene=scene)
    return Choice(registry.loader.load(shipped(DENSE_MODEL)), None, scene.related, scene=scene)


def _may_be_a_scene(request: JobRequest) -> bool:
    if request.lacks_keypoints or request.max_error_field:
        return not request.templates
    return bool(request.allow_unmatched or request.transform) and request.noise.on == "keypoints"


def _could_take(model: Model, counts: tuple[int, int]) -> bool:
    if all(counts):
        return model.abilities.allow_unmatched and max(counts) <= model.abilities.max_points
    return model.abilities.keypoints_optional


def _suits(scene: "SceneViews", request: JobRequest, counts: tuple[int, int]) -> bool:
    if not any(counts):
        # Through a microscope or a fundus camera, a caller who marks no parts wants the same place again.
        return scene.reach > 0 or bool(request.transform) or scene.has_aperture
    if not all(counts) and _are_specimens(scene, request, counts):
        return False
    is_sampled = bool(request.samples and all(counts))
    asked = is_sampled * max(np.max(request.noise.sigma or 0), request.target_radius or 0)
    # Noise or a radius of that size would move every pair out of reach.
    return (max(counts) > MOST_PARTS or asked <= scene.reach / 3) and _has_a_warp_for(scene, counts)


def _are_specimens(scene: "SceneViews", request: JobRequest, counts: tuple[int, int]) -> bool:
    return not request.transform and max(counts) <= MOST_PARTS and scene.shows_two_specimens()


def _has_a_warp_for(scene: "SceneViews", counts: tuple[int, int]) -> bool:
    return scene.reach > 0 and (max(counts) > MOST_PARTS or not scene.follows_only_background())
