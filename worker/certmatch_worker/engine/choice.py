"""Which model runs a job.

`auto` is `otgm`, or with `max_error` `dense`, except that it hands two views of one scene to `scene`. The
choice follows from the images, the point counts and the options, and never from where the points lie: a
certificate is about one matcher, which moving the points must not change.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from certmatch.request import JobRequest
from certmatch_models.catalogue.entries import AUTO, DENSE_MODEL, SCENE_MODEL, Model, shipped
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.matchers.scene.matcher import SceneMatcher, SceneViews, scene_of
from certmatch_models.pair.analysis import Analysis
from certmatch_models.pair.deformable.analysis import BentAnalysis
from certmatch_models.pair.screening import shows_two_objects
from certmatch_worker.engine.options import may_be_a_scene
from certmatch_worker.engine.registry import ModelRegistry

MOST_PARTS = 64  # so few points are likely to mark an object, and not its surroundings
SAME_SCENE = 0.5
MOST_NOISE = 2  # pixels; more would move every pair beyond `scene`'s limit


@dataclass(frozen=True)
class Choice:
    loaded: LoadedModel
    scene: SceneViews | None = None  # if the model is `scene`, which choosing has prepared
    analysis: Analysis | None = None  # it judges a transform, whichever model matches
    same_scene: float | None = None  # if that was asked
    was_open: bool = False  # `auto` chose `scene`, and could have chosen otherwise

    def may_have_misjudged(self, matches: int, counts: tuple[int, int]) -> bool:
        """`auto` chose `scene`, and the caller's own few points went mostly unmatched."""
        return self.was_open and 2 * matches < min(counts) <= MOST_PARTS


def choose(
    name: str, registry: ModelRegistry, request: JobRequest, views: tuple[View, View], counts: tuple[int, int]
) -> Choice:
    """A count is 0 for an image without keypoints."""
    named = registry.load(name)
    is_scene = named.model.description.architecture == SCENE_MODEL
    is_open = name == AUTO and may_be_a_scene(request)
    if not (is_scene or is_open or request.transform):
        return Choice(named)
    scenes = named if is_scene else registry.loader.load(shipped(SCENE_MODEL))
    analysis = cast(SceneMatcher, scenes.matcher).analyse(*views)
    is_deformable, is_transfer = request.transform == "deformable", counts[0] and not counts[1]
    if is_deformable or (not request.transform and (is_transfer or request.matches is not None)):
        analysis = BentAnalysis(analysis.cells, analysis, may_tear=not is_deformable)
    proves = bool(request.max_error_field)
    is_settled = is_scene or (is_open and _needs_scene(request, counts, named.model))
    if not is_settled and is_open and proves:
        named = registry.loader.load(shipped(DENSE_MODEL))
    # A transfer loses much precision if a scene is missed, so it skips the search only on specimens.
    may_skip = not (is_settled or request.transform) and 0 < max(counts) <= MOST_PARTS
    if may_skip and shows_two_objects(analysis.appearance, only_specimens=not proves):
        return Choice(named, None, analysis, 0)
    if is_settled or (is_open and _suits_scene(analysis, request, counts)):
        return Choice(scenes, scene_of(analysis), analysis, analysis.same_scene, is_open and not proves)
    return Choice(named, None, analysis, analysis.same_scene)


def _needs_scene(request: JobRequest, counts: tuple[int, int], otherwise: Model) -> bool:
    """Whatever the images show."""
    if request.allow_unmatched if request.max_error_field else not _could_take(otherwise, counts):
        return True
    return bool(request.transform and not all(counts))


def _suits_scene(analysis: Analysis, request: JobRequest, counts: tuple[int, int]) -> bool:
    """The first test that applies decides, and only the last needs the warp."""
    if analysis.same_scene < SAME_SCENE:
        return analysis.is_ambiguous  # where a model for objects would be sure of the wrong warp
    if not 0 < max(counts) <= MOST_PARTS:
        return True
    is_sampled = bool(request.samples and all(counts)) and not request.max_error_field
    noise = is_sampled * max(np.max(request.noise.sigma or 0), request.target_radius or 0)
    return bool(noise <= MOST_NOISE * analysis.unit) and analysis.follows_the_middle


def _could_take(model: Model, counts: tuple[int, int]) -> bool:
    if all(counts):
        return model.abilities.allow_unmatched and max(counts) <= model.abilities.max_points
    return model.abilities.keypoints_optional
