"""Scores and variations of pairs that only the benchmarks need."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from PIL import ImageOps

from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.features.view import View
from certmatch_models.matchers.protocol import UNMATCHED, Matcher
from certmatch_models.training.datasets.instances import FRAME, Pair
from certmatch_models.training.evaluation.scores import Certifier, class_accuracies, found
from certmatch_models.training.noise_search import Search, paper_volume


def f1(partners: np.ndarray, pair: Pair) -> float:
    return (
        2
        * found(partners, pair).sum()
        / (int((pair.truth != UNMATCHED).sum()) + (partners != UNMATCHED).sum())
    )


def accuracy(matcher: Matcher, pairs: Sequence[Pair]) -> float:
    """The share of true pairs found, averaged in each class and then over classes."""
    return float(np.mean(list(class_accuracies(matcher, pairs).values())))


def with_b_mirrored(pairs: list[Pair]) -> list[Pair]:
    """Each point keeps its partner, so a left paw is matched to the same paw's mirror image."""
    flip, shift = torch.tensor([-1, 1]), torch.tensor([FRAME, 0])
    return [
        replace(pair, b=View.whole(ImageOps.mirror(pair.b.image)), points_b=pair.points_b * flip + shift)
        for pair in pairs
    ]


def paper_noise(certifier: Certifier, pairs: Sequence[Pair], samples: int = 100) -> DefaultNoise:
    """As CR-OSRS searches it, for comparisons with that paper."""
    search = Search(certifier, pairs, samples, objective=paper_volume)
    sigma = search.sigma()
    return DefaultNoise((search.points,), (sigma,), search.correlation(sigma))
