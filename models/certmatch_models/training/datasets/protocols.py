"""The seeded, shuffled pairs on which models are scored."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np
import torch

from certmatch_models.features.view import View
from certmatch_models.geometry import warp_points
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_models.training.datasets.instances import FRAME, Instance, Pair, pair_instances, shuffled_pair
from certmatch_models.training.datasets.layouts import Dataset
from certmatch_models.training.datasets.warps import rotating, warp_image, warp_pair


class NoPairs(ValueError):
    pass


def by_kind(instances: list[Instance]) -> dict[str, list[Instance]]:
    members = defaultdict(list)
    for instance in instances:
        members[instance.kind].append(instance)
    return members


def class_pairs(
    dataset: Dataset,
    split: str = "test",
    per_class: int | None = None,
    seed: int = 0,
    min_points: int = 2,
    min_shared: int = 2,
) -> list[Pair]:
    """All pairs within each class, or `per_class` of them at random."""
    rng, pairs = np.random.default_rng(seed), []
    enough = [instance for instance in dataset.instances(split) if instance.labelled.sum() >= min_points]
    for kind, instances in by_kind(enough).items():
        if split in dataset.listed_pairs:
            candidates = [pair for pair in dataset.listed_pairs[split] if pair[0].kind == kind]
        else:
            candidates = list(combinations(instances, 2))
        candidates = [(a, b) for a, b in candidates if (a.labelled & b.labelled).sum() >= min_shared]
        chosen = (candidates[i] for i in rng.permutation(len(candidates))[:per_class])
        pairs += [pair_instances(a, b, rng) for a, b in chosen]
    return pairs


def warp_pairs(instances: list[Instance], seed: int = 0, corners: int | None = None) -> list[Pair]:
    """Each photo against a warped copy; see `warp_pair`."""
    photos = {instance.path: instance for instance in instances}.values()
    pairs = (
        warp_pair(one.photo(), np.random.default_rng([seed, i]), corners) for i, one in enumerate(photos)
    )
    return [replace(pair, sources=(one,)) for pair, one in zip(pairs, photos, strict=True)]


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


def with_strays(pairs: list[Pair], strays: int, seed: int = 0) -> list[Pair]:
    """Pairs whose points all have partners, with random points added to both sides."""
    rng, result = np.random.default_rng(seed), []
    for pair in pairs:
        labelled = (pair.a, pair.points_a), (pair.b, pair.points_b[pair.truth])
        sides = [(view, np.vstack([points, rng.uniform(0, FRAME, (strays, 2))])) for view, points in labelled]
        result.append(shuffled_pair(pair.category, sides, len(pair.truth), rng))
    return result


def with_b_rotated(pairs: list[Pair], seed: int = 0) -> list[Pair]:
    """Each pair's second image at a random angle, and shrunk until its corners fit."""
    rng, result = np.random.default_rng(seed), []
    for pair in pairs:
        homography = rotating(FRAME, rng.uniform(0, 2 * np.pi))
        points = torch.from_numpy(warp_points(pair.points_b.numpy(), homography))
        result.append(
            replace(
                pair, category="turned", b=View.whole(warp_image(pair.b.image, homography)), points_b=points
            )
        )
    return result


def unrelated_pairs(datasets: list[list[Instance]], count: int, seed: int = 0) -> list[Pair]:
    """Objects of different categories, from different data sets, since one set's categories are often alike.
    Each keeps its own points, and none has a partner."""
    rng, pairs = np.random.default_rng(seed), []
    kinds = [(index, members) for index, one in enumerate(datasets) for members in by_kind(one).values()]
    apart = [(a, b) for (i, a), (j, b) in combinations(kinds, 2) if i != j and a[0].category != b[0].category]
    for choice in rng.integers(len(apart), size=count) if apart else []:
        chosen = [members[rng.integers(len(members))] for members in apart[choice]]
        sides = [(one.framed[0], one.framed[1][one.labelled]) for one in chosen]
        pairs.append(shuffled_pair("unrelated", sides, 0, rng))
    return pairs


def disjoint_pairs(instances: list[Instance], seed: int = 0) -> list[Pair]:
    """As many pairs of one category as there can be with no photo in two of them, nor twice in one."""
    rng, pairs = np.random.default_rng(seed), []
    one_a_photo = {instances[i].digest: instances[i] for i in rng.permutation(len(instances))}
    for members in by_kind(list(one_a_photo.values())).values():
        couples = zip(members[::2], members[1::2], strict=False)
        pairs += [pair_instances(a, b, rng) for a, b in couples if (a.labelled & b.labelled).sum() >= 2]
    return pairs


def balanced_pairs(datasets: list[Dataset], split: str, count: int, seed: int = 0) -> list[Pair]:
    """Up to `count` pairs, shared evenly among the data sets and among each one's classes."""
    pairs = []
    for dataset in datasets:
        classes = len(by_kind(dataset.instances(split)))
        pairs += class_pairs(dataset, split, -(-count // max(len(datasets) * classes, 1)), seed)
    if not pairs:
        raise NoPairs(f"the {split} split has no two objects of one category that share two points")
    return [pairs[i] for i in sorted(np.random.default_rng(seed).permutation(len(pairs))[:count])]
