"""The matchers that the accuracy benchmarks compare, over one disk cache of features."""

from dataclasses import asdict
from functools import cache
from statistics import mean
from typing import Any

from benchmarks.data import dataset
from certmatch.request import Options
from certmatch_app.training.certifiers import certifier_of
from certmatch_app.training.labelled_data import caching_registry, load_model
from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.features.backbone import Backbone
from certmatch_models.matchers.network import Graph, Solution, cosines
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.otgm.network import Otgm, OtgmSettings
from certmatch_models.matchers.protocol import Matcher
from certmatch_models.matchers.training_free import TrainingFree
from certmatch_models.training.corpus import Corpus, FeatureExtractor, build_corpus
from certmatch_models.training.datasets.instances import Pair
from certmatch_models.training.evaluation.scores import Certifier, certified_scores, certify_pairs
from certmatch_models.training.loop import train
from certmatch_models.training.settings import TrainingSettings

# OTGM as its paper has it, for the ablation and the sweeps.
SHORT_RECIPE: dict[str, Any] = {"taps": 3, "head_share": 0.8, "head_dropout": 0, "anchor_weight": 0}
SHORT_RECIPE |= {"steps": 250, "sigma": 12, "partial_share": 0.1}
registry = cache(caching_registry)


class PlainAssignment(TrainingFree):
    """A linear assignment on the raw features' cosines."""

    def forward(self, a: Graph, b: Graph, partial: bool = False) -> Solution:
        return Solution((2 + cosines(a.features[0], b.features[0])[2]).log())


def backbone() -> Backbone:
    return registry().loader.backbone(DEFAULT_BACKBONE)


def named(name: str) -> Matcher:
    if name == "assignment":
        return NetworkMatcher(backbone(), PlainAssignment(backbone().spec.widths[-1]))
    return load_model(name, registry()).matcher


def noise_of(name: str) -> DefaultNoise:
    return load_model(name, registry()).model.description.noise


def certifier_named(name: str) -> Certifier:
    return certifier_of(named(name), noise_of(name))


@cache
def _willow_corpus(split: str) -> Corpus:
    return build_corpus(dataset("willow").instances(split), FeatureExtractor(backbone()), twins=0)


def short_run(split: str = "trainval", **changes: float) -> Matcher:
    """SHORT_RECIPE on Willow, with some settings changed."""
    chosen: dict[str, Any] = SHORT_RECIPE | changes
    shape = OtgmSettings(**{name: chosen.pop(name) for name in chosen.keys() & asdict(OtgmSettings())})
    settings = TrainingSettings(**chosen)
    network = train(lambda: Otgm(backbone().spec.widths, shape), [_willow_corpus(split)], settings)
    return NetworkMatcher(backbone(), network)


CERTIFIED_COLUMNS = ("CA(0)", "CA(4)", "mean lower radius, px", "ACR lower", "ACR upper", "ACR volume")


def certified_columns(
    matchers: list[Matcher], pairs: list[Pair], noise: DefaultNoise, options: Options
) -> list[float]:
    """CERTIFIED_COLUMNS, averaged over the matchers."""
    rows = []
    for matcher in matchers:
        scores = certified_scores(certify_pairs(certifier_of(matcher, noise), pairs, options))
        accuracy = scores["certified_accuracy"]
        rows.append([accuracy["0"], accuracy["4"], scores["mean_lower_radius"], *scores["acr"].values()])
    return [mean(column) for column in zip(*rows, strict=True)]
