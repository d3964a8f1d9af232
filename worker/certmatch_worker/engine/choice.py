"""Which model runs. It follows from the images, the point counts and the options, and never from where the
points lie: a certificate is about one matcher, which moving the points must not change."""

from dataclasses import dataclass

import numpy as np

from certmatch.request import Options
from certmatch.result import Result
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.scene.foreground import follows_only_background
from certmatch_models.scene.masking import has_aperture
from certmatch_models.scene.matcher import NoField, PreparedScene, SceneMatcher

MOST_PARTS = 64  # so few points are likely to mark an object, and not its surroundings


@dataclass(frozen=True)
class Choice:
    loaded: LoadedModel
    scene: PreparedScene | NoField | None = None  # the model `scene` on these images, if that is what runs
    same_scene: float | None = None  # None if no field was sought


def choose(
    loaded: LoadedModel, options: Options, views: tuple[View, View], counts: tuple[int, int]
) -> Choice:
    """A count is 0 for an image without keypoints. `Settings.model_for` has settled the plainer cases."""
    if isinstance(loaded.matcher, SceneMatcher):
        scene = loaded.matcher.prepare(*views)
        return Choice(loaded, scene, scene.related)
    if loaded.choices is None:
        return Choice(loaded)
    objects, scenes = loaded.choices
    as_scene = choose(scenes, options, views, counts)
    abilities = objects.model.abilities
    if all(counts):
        suits_objects = abilities.allow_unmatched and max(counts) <= abilities.max_points
    else:
        suits_objects = abilities.keypoints_optional
    if not suits_objects or _suits_scene(as_scene, options, counts):
        return as_scene
    # Through a microscope or a fundus camera, a caller who marks no parts wants the same place found again.
    if not any(counts) and any(map(has_aperture, views)):
        return as_scene
    return Choice(objects, None, as_scene.same_scene)


def _suits_scene(choice: Choice, options: Options, counts: tuple[int, int]) -> bool:
    if not isinstance(choice.scene, PreparedScene) or choice.scene.fit.is_rough:
        return False
    if not 0 < max(counts) <= MOST_PARTS:
        return True
    fit, matcher = choice.scene.fit, choice.loaded.matcher
    assert isinstance(matcher, SceneMatcher)
    if follows_only_background(fit, matcher.backbone):
        return False
    # Noise or a radius of this size would carry every pair past the rule's limit.
    asked = (
        max(np.max(options.noise.sigma or 0), options.target_radius or 0)
        if options.samples and all(counts)
        else 0
    )
    return asked <= fit.rule.limit / 3


def advice_on(choice: Choice, loaded: LoadedModel, result: Result) -> list[str]:
    fewer = min(result.provenance.a.points, result.provenance.b.points)
    if (
        not (loaded.choices and choice.scene and 2 * len(result.matches) < fewer <= MOST_PARTS)
        or result.detected
    ):
        return []
    return [
        "auto chose scene, which matches only points within a few pixels of their true place. For points "
        "that were placed less exactly, name the model otgm."
    ]
