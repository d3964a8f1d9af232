"""Random training batches: dropout views of two objects or of a warped image, with noise on the points."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from certmatch_models.certify.noise import correlate
from certmatch_models.features.lookup import neighbouring_cells
from certmatch_models.matchers.network import Truth
from certmatch_models.training import distortions
from certmatch_models.training.corpus import Corpus, Example
from certmatch_models.training.datasets.instances import FRAME
from certmatch_models.training.settings import TrainingSettings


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
            points = distortions.corrupt(example.points, settings.corrupted, rng)
            self.classes[example.category].append(replace(example, points=points))
        self.most_shared = int(np.quantile([len(self._two_objects(0)[2]) for _ in range(200)], 0.9))
        if self.most_shared < 2:
            raise ValueError("training needs objects of one category that share at least two labelled points")

    def objects(self) -> Batch:
        shared = int(self.rng.integers(max(self.most_shared // 2, 2), self.most_shared + 1))
        if self.rng.random() < 0.3:
            shared = self.most_shared
        return self._batch(
            [self._two_objects(shared) for _ in range(self.settings.batch_points // shared + 1)],
            shared,
            False,
        )

    def warps(self) -> Batch:
        chosen = [self.twins[i] for i in self.rng.integers(len(self.twins), size=4)]
        shared = min(int(self.rng.choice([8, 15, 25, 40, 80])), *(len(a.points) // 2 for a, _ in chosen))
        # Corners come first in a twin's points, and cluster as a detector's do.
        sizes = [self.rng.choice([2 * shared, len(a.points)]) for a, _ in chosen]
        pairs = [(a, b, self.rng.permutation(size)) for (a, b), size in zip(chosen, sizes, strict=True)]
        return self._batch(pairs[: self.settings.batch_points // shared + 1], shared, True)

    def _two_objects(self, at_least: int) -> tuple[Example, Example, np.ndarray]:
        while True:
            members = list(self.classes.values())[self.rng.integers(len(self.classes))]
            a, b = (members[i] for i in self.rng.integers(len(members), size=2))
            both = np.flatnonzero(~np.isnan(a.points + b.points).any(axis=1))
            if len(both) >= at_least:
                return a, b, self.rng.permutation(both)

    def _batch(self, pairs: list[tuple[Example, Example, np.ndarray]], count: int, same_scene: bool) -> Batch:
        rng, settings = self.rng, self.settings
        labels = np.array([[a.points[order[:count]], b.points[order[:count]]] for a, b, order in pairs])
        labels = labels.swapaxes(0, 1)
        if settings.in_between_share and not same_scene and rng.random() < settings.in_between_share:
            labels = distortions.with_in_between(labels, int(rng.integers(2, count + 1)), rng)
            count = labels.shape[2]
        partial = rng.random() < settings.partial_share
        dropped = int(rng.integers(count // 2 + 1)) if rng.random() < settings.node_dropout else 0
        shared = max(count - dropped, 2)
        strays = np.sort(rng.integers(0, count + 3, 2)) if partial else (0, 0)
        sigma = settings.sigma / FRAME * rng.uniform(0, 1, len(pairs)) * min(1, 10 / count)
        correlation = rng.uniform(0, settings.correlation)
        features, points = [], []
        for side, size in enumerate((shared, count)):
            clean = labels[side, :, :size]
            clean = np.concatenate([clean, distortions.strays(clean, strays[side], rng)], axis=1)
            standard = torch.from_numpy(rng.standard_normal((len(pairs), settings.copies, *clean.shape[1:])))
            noisy = clean[:, None] + correlate(standard, correlation).numpy() * sigma[:, None, None, None]
            read_at = (
                distortions.misread(noisy, settings.misread_share, rng) if settings.misread_share else noisy
            )
            shown = distortions.tilted(noisy, settings.tilt, rng) if settings.tilt else noisy
            maps = [pair[side].feature_map for pair in pairs]  # type: ignore[union-attr]
            features.append(_features_at(maps, torch.from_numpy(read_at).float()).flatten(0, 1))
            points.append(torch.from_numpy(shown).float().flatten(0, 1))
        return Batch((features[0], features[1]), (points[0], points[1]), Truth(shared, partial, same_scene))


def _features_at(maps: list[Tensor], points: Tensor) -> Tensor:
    """One map for each pair, at points (pairs, copies, n, 2). Only the cells needed leave half precision."""
    cells, weights = neighbouring_cells(points.to(maps[0].device), *maps[0].shape[:2])
    rows = torch.stack(
        [one.flatten(0, 1).index_select(0, own.flatten()) for one, own in zip(maps, cells, strict=True)]
    )
    return (weights[..., None, :] @ rows.view(*cells.shape, -1).float())[..., 0, :]
