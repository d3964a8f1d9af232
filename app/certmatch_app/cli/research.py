"""What `train`, `calibrate`, `evaluate` and `audit` share."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import torch

from certmatch.request import Options
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.catalogue.entries import Model, catalogue
from certmatch_models.certify.smoothing import Smoothing
from certmatch_models.datasets.layouts import read_dataset
from certmatch_models.datasets.protocols import balanced_pairs
from certmatch_models.evaluation.scores import CertifiedPair, certify_pairs
from certmatch_models.matchers.loading import Loader
from certmatch_models.matchers.protocol import Matcher
from certmatch_worker.settings import Settings


def caching_loader() -> Loader:
    """Frozen features are kept on disk, so that a second run over the same images is quick."""
    settings = Settings()
    if settings.threads:
        torch.set_num_threads(settings.threads)
    return Loader(settings.device, settings.weights_dir, settings.cache_dir / "features")


def find_model(name: str) -> Model:
    settings = Settings()
    if name in (models := catalogue(settings.models, settings.matchers)):
        return models[name]
    if not Path(name).is_file():
        raise ValueError(f"{name} is neither a checkpoint nor one of {', '.join(models)}")
    return Model.from_checkpoint(Path(name).stem, Path(name))


def certify_sample(arguments: Namespace, model: Model, matcher: Matcher) -> list[CertifiedPair]:
    options = Options(samples=arguments.samples, similarity=arguments.similarity, alpha=arguments.alpha)
    noise = model.description.noise
    correlation = noise.correlation if arguments.correlation is None else arguments.correlation
    noise = replace(
        noise if arguments.sigma is None else DefaultNoise.fixed(arguments.sigma), correlation=correlation
    )
    pairs = balanced_pairs(
        list(map(read_dataset, arguments.data)), arguments.split, arguments.pairs, arguments.seed
    )
    smoothing = Smoothing(options.samples, options.selection, options.alpha, options.similarity)
    return certify_pairs(matcher, pairs, noise, smoothing, arguments.seed)
