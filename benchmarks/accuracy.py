"""Accuracy of the built-in models on every protocol."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cluster import Cluster
from benchmarks.data import animal_pairs, animal_warps, dataset, willow_sample
from benchmarks.matchers import named
from benchmarks.report import header, print_hardware, row
from certmatch import Client
from certmatch_models.datasets.protocols import class_pairs, with_points_dropped
from certmatch_models.evaluation.scores import accuracy, plain_match

MODELS = ("assignment", "transport", "otgm", "otgm-willow")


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

    with TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster, Client(cluster.url) as client:
        same = 0
        for pair in sample[::20]:
            sides = pair.a.image, pair.points_a.numpy(), pair.b.image, pair.points_b.numpy()
            result = client.certify(*sides, model="transport", samples=0)
            same += [match.b for match in result.matches] == plain_match(named("transport"), pair).tolist()
    print(f"\nThrough HTTP, {same} of {len(sample[::20])} Willow pairs got the same `transport` match.")


if __name__ == "__main__":
    main()
