"""The learned part of the analysis. `research.fit_pair` fits it."""

from dataclasses import dataclass, fields
from functools import cache

import numpy as np

from certmatch_models.calibration.errors import ErrorModel
from certmatch_models.calibration.scorer import Scorer
from certmatch_models.catalogue.checkpoint import read_weights
from certmatch_models.catalogue.entries import SCENE_MODEL, shipped


@dataclass(frozen=True)
class Scorers:
    """Errors are in pixels of b's canvas. The last three suppose that the hypothesis is right."""

    hypothesis: Scorer  # that it follows one scene, which both images show
    related: Scorer  # that the images show one scene or one kind of thing, and have parts to tell apart
    place: Scorer  # that two places which look alike in such images do so for no other reason
    match: Scorer  # that a pair near the warp is right
    point: ErrorModel  # of the warp at a point
    transform: ErrorModel  # of a transform's median error over the overlap

    @classmethod
    def from_weights(cls, weights: dict[str, np.ndarray]) -> "Scorers":
        return cls(**{one.name: one.type.from_weights(weights, one.name) for one in fields(cls)})  # type: ignore[union-attr]


@cache
def shipped_scorers() -> Scorers:
    model = shipped(SCENE_MODEL)
    assert model.checkpoint
    return Scorers.from_weights(read_weights(model.checkpoint, model.weights_hash))
