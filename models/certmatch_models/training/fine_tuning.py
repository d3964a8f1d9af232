"""Training on from a finished model, with a few labelled photos."""

from dataclasses import replace
from typing import Any

from certmatch_models.catalogue.entries import Model
from certmatch_models.features.backbone import Backbone
from certmatch_models.matchers.network import Trainable
from certmatch_models.matchers.otgm.network import Otgm
from certmatch_models.training.corpus import (
    Corpus,
    FeatureExtractor,
    build_corpus,
    lie_at_any_angle,
    rotated_corpus,
)
from certmatch_models.training.datasets.instances import Instance
from certmatch_models.training.loop import train
from certmatch_models.training.settings import TrainingSettings

COPIES = 4  # maps of each object, rotated or warped
SETTINGS = TrainingSettings(
    steps=150, learning_rate=0.01, sigma=5, correlation=0, copies=1, node_dropout=0.2, partial_share=0.15
)
# The head may now specialise, so it is trusted more and no longer held to the backbone.
OTGM_CHANGES: dict[str, Any] = {"head_share": 0.85, "head_dropout": 0.0, "anchor_weight": 0.0}


def default_settings(network: Trainable, model: Model) -> tuple[Any, TrainingSettings]:
    shape = replace(network.settings, **OTGM_CHANGES) if isinstance(network, Otgm) else network.settings
    return shape, replace(SETTINGS, partial_share=SETTINGS.partial_share * model.abilities.allow_unmatched)


def with_settings(network: Trainable, backbone: Backbone, shape: Any) -> Trainable:
    """A copy that can learn."""
    copy = type(network)(backbone.spec.widths, shape)
    try:
        copy.load_state_dict(network.state_dict())
    except RuntimeError as error:
        raise ValueError("a setting that changes the shape of the weights does not go with --from") from error
    return copy


def corpus_of(instances: list[Instance], extractor: FeatureExtractor, images: int, warps: int) -> Corpus:
    images = min(images, COPIES * len(instances))
    if extractor.preprocessing.turns and lie_at_any_angle(instances):
        return rotated_corpus(instances, extractor, images)
    return build_corpus(instances, extractor, images, warps)


def fine_tune(network: Trainable, corpus: Corpus, settings: TrainingSettings) -> Trainable:
    return train(lambda: network, [corpus], settings)
