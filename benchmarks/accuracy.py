"""Accuracy of the built-in models on every protocol."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.cluster import Cluster
from benchmarks.data import animal_pairs, animal_warps, dataset, unseen_sets, willow_sample
from benchmarks.matchers import named
from benchmarks.report import header, print_hardware, row
from benchmarks.scores import accuracy
from certmatch import Client
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_models.training.datasets.protocols import class_pairs, with_points_dropped
from certmatch_models.training.evaluation.scores import plain_match

MODELS = ("assignment", "transport", "otgm", "otgm-willow")


def print_swaps() -> None:
    """How often `otgm`'s plain match from b to a is not the inverse of that from a to b."""
    matcher = named("otgm")
    header("a and b swapped", "pairs", "pairs that differ, %", "matches that differ, %")
    for name, pairs in ({"Willow": willow_sample(200)} | unseen_sets()).items():
        shares = []
        for pair in pairs:
            swapped = replace(pair, a=pair.b, b=pair.a, points_a=pair.points_b, points_b=pair.points_a)
            there, back = plain_match(matcher, pair), plain_match(matcher, swapped)
            shares.append(np.mean([back[j] != i for i, j in enumerate(there) if j != UNMATCHED]))
        row(name, len(pairs), 100 * np.mean(np.array(shares) > 0), 100 * np.mean(shares))


def main() -> None:
    print_hardware()
    willow, matchers = class_pairs(dataset("willow")), [named(name) for name in MODELS]
    sample = willow_sample(1000)
    protocols = {
        "Willow test": willow,
        "Willow, 8 against 10 points": with_points_dropped(sample, 2),
        "Willow, 6 against 10 points": with_points_dropped(sample, 4),
        "animals": animal_pairs(),
        "house": class_pairs(dataset("house")),
        "warps": animal_warps(),
        "warps, 100 corners": animal_warps(100),
    }
    header("accuracy, %", "pairs", *MODELS)
    for name, pairs in protocols.items():
        row(name, len(pairs), *(100 * accuracy(matcher, pairs) for matcher in matchers))

    print_swaps()
    with TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster, Client(cluster.url) as client:
        same = 0
        for pair in sample[::20]:
            sides = pair.a.image, pair.points_a.numpy(), pair.b.image, pair.points_b.numpy()
            result = client.certify(*sides, model="transport", samples=0)
            same += [match.b for match in result.matches] == plain_match(named("transport"), pair).tolist()
    print(f"\nThrough HTTP, {same} of {len(sample[::20])} Willow pairs got the same `transport` match.")


if __name__ == "__main__":
    main()
