"""The seeded, shuffled pairs on which models are scored."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np
import torch

from certmatch_models.datasets.instances import Instance, Pair, pair_instances
from certmatch_models.datasets.layouts import Dataset
from certmatch_models.datasets.warps import warp_pair
from certmatch_models.matchers.protocol import UNMATCHED


def class_pairs(
    dataset: Dataset,
    split: str = "test",
    per_class: int | None = None,
    seed: int = 0,
    min_points: int = 2,
    min_shared: int = 2,
) -> list[Pair]:
    """All pairs within each class, or `per_class` of them at random."""
    rng = np.random.default_rng(seed)
    members: dict[str, list[Instance]] = defaultdict(list)
    for instance in dataset.instances(split):
        if instance.labelled.sum() >= min_points:
            members[instance.category].append(instance)
    pairs = []
    for category, instances in members.items():
        if split in dataset.listed_pairs:
            candidates = [pair for pair in dataset.listed_pairs[split] if pair[0].category == category]
        else:
            candidates = list(combinations(instances, 2))
        candidates = [(a, b) for a, b in candidates if (a.labelled & b.labelled).sum() >= min_shared]
        chosen = (candidates[i] for i in rng.permutation(len(candidates))[:per_class])
        pairs += [pair_instances(a, b, rng) for a, b in chosen]
    return pairs


def warp_pairs(instances: list[Instance], seed: int = 0, corners: int | None = None) -> list[Pair]:
    """Each photo against a warped copy; see `warp_pair`."""
    photos = {instance.path: instance for instance in instances}.values()
    return [warp_pair(one.photo(), np.random.default_rng([seed, i]), corners) for i, one in enumerate(photos)]


def with_points_dropped(pairs: list[Pair], dropped: int) -> list[Pair]:
    """Unequal counts, from either side in turn. Pairs are shuffled, so the last points are random ones."""
    result = []
    for index, pair in enumerate(pairs):
        if index % 2:
            kept = len(pair.points_b) - dropped
            truth = torch.where(pair.truth < kept, pair.truth, UNMATCHED)
            result.append(replace(pair, points_b=pair.points_b[:kept], truth=truth))
        else:
            result.append(replace(pair, points_a=pair.points_a[:-dropped], truth=pair.truth[:-dropped]))
    return result


def balanced_pairs(datasets: list[Dataset], split: str, count: int, seed: int = 0) -> list[Pair]:
    """Up to `count` pairs, shared evenly among the data sets and among each one's classes."""
    pairs = []
    for dataset in datasets:
        classes = len({instance.category for instance in dataset.instances(split)})
        pairs += class_pairs(dataset, split, -(-count // max(len(datasets) * classes, 1)), seed)
    if not pairs:
        raise ValueError(f"the {split} split has no two objects of one category that share two points")
    return [pairs[i] for i in sorted(np.random.default_rng(seed).permutation(len(pairs))[:count])]
