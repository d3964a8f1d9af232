"""Which photos a model has seen, and how to hold some back. Nothing here depends on a file's order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from certmatch_models.training.datasets.instances import Instance, Pair
from certmatch_models.training.datasets.layouts import Dataset
from certmatch_models.training.datasets.protocols import NoPairs, balanced_pairs, by_kind

# Keys of a checkpoint's training record. The first two list digests of photos.
TRAINED_ON, CALIBRATED_ON, CLASSES = "photos", "calibration_photos", "classes"
LEAST_PHOTOS = 8
PHOTOS_A_CLASS = 40  # a calibration gains little from more, and each costs a pass of the backbone


class TooThin(Exception):
    """The evidence is too thin to change anything by. The message says why."""


def require_enough(pairs: Sequence[Pair]) -> None:
    photos = len(photos_of(pairs))
    if photos < LEAST_PHOTOS:
        raise TooThin(f"there are {len(pairs)} pairs of {photos} photos, and it takes {LEAST_PHOTOS} photos")


def digests(instances: list[Instance]) -> set[str]:
    return {instance.digest for instance in instances}


def with_names(record: dict[str, Any], key: str, names: set[str]) -> dict[str, Any]:
    return record | {key: sorted(names.union(record.get(key, [])))}


def trained_on(record: dict[str, Any], dataset: Dataset, instances: list[Instance]) -> list[Instance]:
    """Those of the data set's instances. A record of version 1 names only its data sets and their split."""
    seen = set(record.get(TRAINED_ON, []))
    if TRAINED_ON not in record and dataset.name in record.get("data", []):
        seen = digests(dataset.instances(record.get("split", "train")))
    return [instance for instance in instances if instance.digest in seen]


def not_trained_on(record: dict[str, Any], dataset: Dataset, instances: list[Instance]) -> list[Instance]:
    seen = set(trained_on(record, dataset, instances))
    return [instance for instance in instances if instance not in seen]


def in_content_order(instances: list[Instance]) -> list[Instance]:
    return sorted(instances, key=lambda one: (one.kind, one.digest, one.keypoints.tobytes()))


def some_of_each_class(instances: list[Instance]) -> list[Instance]:
    classes = by_kind(in_content_order(instances)).values()
    return [instance for members in classes for instance in members[:PHOTOS_A_CLASS]]


def pairs_among(instances: list[Instance], count: int, seed: int) -> list[Pair]:
    """Up to `count`, shared evenly among the classes. Empty if no two objects share two points."""
    try:
        return balanced_pairs([Dataset("", {"all": some_of_each_class(instances)})], "all", count, seed)
    except NoPairs:
        return []


def photos_of(pairs: Sequence[Pair]) -> set[str]:
    return {instance.digest for pair in pairs for instance in pair.sources}


def folds_of(instances: list[Instance], count: int, seed: int) -> list[list[Instance]]:
    """A photo lies in one fold, and so does a group, unless there are fewer groups than folds."""
    by_group = len({one.group or one.digest for one in instances}) >= count
    units: dict[str, list[Instance]] = {}
    owner: dict[str, str] = {}
    for one in in_content_order(instances):
        name = owner.setdefault(one.digest, (by_group and one.group) or one.digest)
        units.setdefault(name, []).append(one)
    members = list(units.values())
    shuffled = [members[i] for i in np.random.default_rng(seed).permutation(len(members))]
    folds: list[list[Instance]] = [[] for _ in range(count)]
    for unit in sorted(shuffled, key=lambda unit: (-len(unit), unit[0].category)):
        min(folds, key=len).extend(unit)
    return folds
