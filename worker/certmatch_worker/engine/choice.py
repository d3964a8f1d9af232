"""Which model runs. It follows from the images, the point counts and the options, and never from where the
points lie: a certificate is about one matcher, which moving the points must not change."""

from dataclasses import dataclass

from certmatch_models.features.view import View
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.scene.matcher import NoField, PreparedScene, SceneMatcher

MOST_PARTS = 64  # so few points are likely to mark an object, and not its surroundings


@dataclass(frozen=True)
class Choice:
    loaded: LoadedModel
    scene: PreparedScene | NoField | None = None  # the model `scene` on these images, if that is what runs


def choose(loaded: LoadedModel, views: tuple[View, View], counts: tuple[int, int]) -> Choice:
    """A count is 0 for an image without keypoints. `Settings.model_for` has dealt with the options."""
    if isinstance(loaded.matcher, SceneMatcher):
        return Choice(loaded, loaded.matcher.prepare(*views))
    if loaded.choices is None:
        return Choice(loaded)
    objects, scenes = loaded.choices
    as_scene = choose(scenes, views, counts)
    abilities = objects.model.abilities
    if all(counts):
        suits_objects = abilities.allow_unmatched and max(counts) <= abilities.max_points
    else:
        suits_objects = abilities.keypoints_optional
    return Choice(objects) if suits_objects and not _is_one_scene(as_scene, max(counts)) else as_scene


def _is_one_scene(choice: Choice, points: int) -> bool:
    if not isinstance(choice.scene, PreparedScene) or choice.scene.fit.is_rough:
        return False
    return not (0 < points <= MOST_PARTS and choice.scene.shares_only_background)
