"""Random training batches: dropout views of two objects or of a warped image, with noise on the points."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from certmatch_models.certify.noise import correlate
from certmatch_models.datasets.instances import FRAME
from certmatch_models.features.lookup import neighbouring_cells
from certmatch_models.matchers.network import Truth
from certmatch_models.training.corpus import Corpus, Example
from certmatch_models.training.settings import TrainingSettings

NODES_PER_BATCH = 96
DISPLACEMENT = 0.15  # of the box, for a corrupted label


@dataclass(frozen=True)
class Batch:
    """Backbone features (batch, n, channels) at points (batch, n, 2) of the unit box, for each side.

    Partners come in the same order, which tells a network nothing: it is equivariant.
    Consecutive samples are noisy copies of one pair.
    """

    features: tuple[Tensor, Tensor]
    points: tuple[Tensor, Tensor]
    truth: Truth


class BatchSource:
    def __init__(self, corpus: Corpus, settings: TrainingSettings, rng: np.random.Generator) -> None:
        self.settings, self.rng, self.twins = settings, rng, corpus.twins
        self.classes: dict[str, list[Example]] = defaultdict(list)
        for example in corpus.objects:
            points = corrupt(example.points, settings.corrupted, rng)
            self.classes[example.category].append(Example(example.category, example.feature_map, points))
        self.most_shared = int(np.quantile([len(self._two_objects(0)[2]) for _ in range(200)], 0.9))
        if self.most_shared < 2:
            raise ValueError("training needs objects of one category that share at least two labelled points")

    def objects(self) -> Batch:
        shared = int(self.rng.integers(max(self.most_shared // 2, 2), self.most_shared + 1))
        if self.rng.random() < 0.3:
            shared = self.most_shared
        return self._batch(
            [self._two_objects(shared) for _ in range(NODES_PER_BATCH // shared + 1)], shared, False
        )

    def warps(self) -> Batch:
        chosen = [self.twins[i] for i in self.rng.integers(len(self.twins), size=4)]
        shared = min(int(self.rng.choice([8, 15, 25, 40, 80])), *(len(a.points) // 2 for a, _ in chosen))
        # Corners come first in a twin's points, and cluster as a detector's do.
        sizes = [self.rng.choice([2 * shared, len(a.points)]) for a, _ in chosen]
        pairs = [(a, b, self.rng.permutation(size)) for (a, b), size in zip(chosen, sizes, strict=True)]
        return self._batch(pairs[: NODES_PER_BATCH // shared + 1], shared, True)

    def _two_objects(self, at_least: int) -> tuple[Example, Example, np.ndarray]:
        while True:
            members = list(self.classes.values())[self.rng.integers(len(self.classes))]
            a, b = (members[i] for i in self.rng.integers(len(members), size=2))
            both = np.flatnonzero(~np.isnan(a.points + b.points).any(axis=1))
            if len(both) >= at_least:
                return a, b, self.rng.permutation(both)

    def _batch(self, pairs: list[tuple[Example, Example, np.ndarray]], count: int, same_scene: bool) -> Batch:
        rng, settings = self.rng, self.settings
        partial = rng.random() < settings.partial_share
        dropped = int(rng.integers(count // 2 + 1)) if rng.random() < settings.node_dropout else 0
        shared = max(count - dropped, 2)
        strays = np.sort(rng.integers(0, count + 3, 2)) if partial else (0, 0)
        sigma = settings.sigma / FRAME * rng.uniform(0, 1, len(pairs)) * min(1, 10 / count)
        correlation = rng.uniform(0, settings.correlation)
        features, points = [], []
        for side, size in enumerate((shared, count)):
            clean = np.stack([pair[side].points[pair[2][:size]] for pair in pairs])  # type: ignore[union-attr]
            clean = np.concatenate([clean, self._strays(clean, strays[side])], axis=1)
            standard = torch.from_numpy(rng.standard_normal((len(pairs), settings.copies, *clean.shape[1:])))
            noise = correlate(standard, correlation) * torch.from_numpy(sigma)[:, None, None, None]
            noisy = (torch.from_numpy(clean)[:, None] + noise).float()
            maps = [pair[side].feature_map for pair in pairs]  # type: ignore[union-attr]
            features.append(_features_at(maps, noisy).flatten(0, 1))
            points.append(noisy.flatten(0, 1))
        return Batch((features[0], features[1]), (points[0], points[1]), Truth(shared, partial, same_scene))

    def _strays(self, points: np.ndarray, count: int) -> np.ndarray:
        """Points with no partner (pairs, count, 2): half anywhere, half among the real ones."""
        shape = (len(points), count, 2)
        near = self.rng.uniform(points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True), shape)
        return np.where(self.rng.random((*shape[:2], 1)) < 0.5, near, self.rng.random(shape))


def corrupt(points: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Label noise: that share of points (k, 2) is displaced, or swapped with another point."""
    points, draw = points.copy(), rng.random(len(points))
    displaced = draw < share / 2
    points[displaced] = (points[displaced] + rng.normal(0, DISPLACEMENT, (displaced.sum(), 2))).clip(0, 1)
    # A swap spoils two labels.
    for first in np.flatnonzero(draw > 1 - share / 4):
        second = (first + rng.integers(1, len(points))) % len(points)
        points[[first, second]] = points[[second, first]]
    return points


def _features_at(maps: list[Tensor], points: Tensor) -> Tensor:
    """One map for each pair, at points (pairs, copies, n, 2). Only the cells needed leave half precision."""
    cells, weights = neighbouring_cells(points.to(maps[0].device), *maps[0].shape[:2])
    rows = torch.stack(
        [one.flatten(0, 1).index_select(0, own.flatten()) for one, own in zip(maps, cells, strict=True)]
    )
    return (weights[..., None, :] @ rows.view(*cells.shape, -1).float())[..., 0, :]
