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
    from certmatch_models.pair.analysis import Analysis
    from certmatch_models.scene.matcher import SceneMatcher, SceneViews
    from certmatch_worker.engine.registry import ModelRegistry

AUTO = "auto"
MOST_PARTS = 64  # so few points are likely to mark an object, and not its surroundings
SAME_SCENE = 0.5
MOST_NOISE = 2  # pixels; more would move every pair out of the reach of `scene`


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
    analysis: "Analysis | None" = None  # if a warp was sought; it judges a transform, whichever model matches
    was_open: bool = False  # `auto` could have chosen otherwise

    @property
    def same_scene(self) -> float | None:
        return self.analysis.same_scene if self.analysis else None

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
    named = registry.load(name)
    is_scene = named.model.description.architecture == SCENE_MODEL
    is_open = isinstance(registry.entries[name], AutoEntry) and _may_be_a_scene(request)
    if not (is_scene or is_open or request.transform):
        return Choice(named)
    scenes = named if is_scene else registry.loader.load(shipped(SCENE_MODEL))
    analysis = cast("SceneMatcher", scenes.matcher).analyse(*views)
    if is_scene or (is_open and _suits_scene(analysis, request, counts, named.model)):
        prepared = cast("SceneViews", scenes.matcher.prepare(*views))
        return Choice(scenes, prepared, analysis, is_open and not request.max_error_field)
    proves = is_open and request.max_error_field
    return Choice(registry.loader.load(shipped(DENSE_MODEL)) if proves else named, None, analysis)


def _suits_scene(
    analysis: "Analysis", request: JobRequest, counts: tuple[int, int], otherwise: Model
) -> bool:
    """The first test that applies decides, and only the last needs the warp."""
    proves = bool(request.max_error_field)
    if request.allow_unmatched if proves else not _could_take(otherwise, counts):
        return True
    if request.transform and not any(counts):
        return True
    if analysis.same_scene < SAME_SCENE:
        return False
    if not 0 < max(counts) <= MOST_PARTS:
        return True
    is_sampled = bool(request.samples and all(counts)) and not proves
    noise = is_sampled * max(np.max(request.noise.sigma or 0), request.target_radius or 0)
    return bool(noise <= MOST_NOISE * analysis.unit) and analysis.follows_the_middle


def _may_be_a_scene(request: JobRequest) -> bool:
    if request.lacks_keypoints or request.max_error_field:
        return not request.templates
    return bool(request.allow_unmatched or request.transform) and request.noise.on == "keypoints"


def _could_take(model: Model, counts: tuple[int, int]) -> bool:
    if all(counts):
        return model.abilities.allow_unmatched and max(counts) <= model.abilities.max_points
    return model.abilities.keypoints_optional
