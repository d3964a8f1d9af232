"""Which matches are right, on classes that the model never saw, and what a caller's own labels add."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, cast
from unittest.mock import patch

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.nn.functional import normalize

from benchmarks import own_model
from benchmarks.bench import with_new_images
from benchmarks.data import animal_warps, dataset, unseen_sets, willow_sample
from benchmarks.matchers import certified_columns, certifier_named, named, noise_of
from benchmarks.report import header, print_hardware, row, seconds
from benchmarks.scores import accuracy
from certmatch.request import Options
from certmatch_models.catalogue.trust import DEFAULT_MIN_CONFIDENCE
from certmatch_models.features.lookup import look_up
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.prepared import prepared_by
from certmatch_models.pair.analysis import CROP_SIZE
from certmatch_models.training.datasets.instances import Pair
from certmatch_models.training.datasets.protocols import class_pairs, unrelated_pairs
from certmatch_models.training.evaluation.scores import certify_pairs, found
from certmatch_worker.engine import match, run_job
from certmatch_worker.engine.registry import ModelRegistry
from certmatch_worker.settings import Settings

BINS = np.linspace(0, 1, 11)
UNRELATED_PAIRS, TIMED_JOBS = 100, 9


def nearest_neighbours(pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    """For each of a's points (n,): its distance ratio, and whether its nearest neighbour is its partner."""
    backbone = cast(NetworkMatcher, named("otgm")).backbone
    a, b = (
        normalize(
            look_up(backbone.deepest(backbone.cached(view.crop(CROP_SIZE)[None])), view.to_unit(at)[None])[0]
        )
        for view, at in ((pair.a, pair.points_a), (pair.b, pair.points_b))
    )
    distances, nearest = torch.cdist(a, b).cpu().topk(2, largest=False)
    return (distances[:, 0] / distances[:, 1]).numpy(), found(nearest[:, 0].numpy(), pair)


@dataclass(frozen=True)
class Judged:
    """The matches of some default jobs, and each job's `related`."""

    right: np.ndarray
    confidence: np.ndarray
    certified: np.ndarray
    related: np.ndarray
    ratio: np.ndarray  # Lowe's, of each point's nearest neighbour among the backbone's features
    is_nearest_right: np.ndarray

    @classmethod
    def of(cls, model: str, pairs: list[Pair]) -> "Judged":
        jobs = []
        for one in certify_pairs(certifier_named(model), pairs, Options()):
            pair, core, matched = one.pair, one.evidence.core, one.evidence.matched
            judgement = prepared_by(named(model), (pair.a, pair.b)).judge(pair.points_a, pair.points_b, core)
            assert judgement
            certified = [one.evidence.match(point).radius is not None for point in matched]
            confidence = np.asarray(judgement.confidence)[matched]
            jobs.append(
                (
                    found(core, pair)[matched],
                    confidence,
                    certified,
                    [judgement.related],
                    *nearest_neighbours(pair),
                )
            )
        return cls(*map(np.concatenate, zip(*jobs, strict=True)))

    @classmethod
    def together(cls, parts: list["Judged"]) -> "Judged":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def trusted(self) -> np.ndarray:
        return (self.confidence >= DEFAULT_MIN_CONFIDENCE) & self.certified

    @property
    def right_by_ratio_test(self) -> np.ndarray:
        """Of as many nearest neighbours as we trust, those with the best ratios."""
        return self.is_nearest_right[self.ratio.argsort()[: self.trusted.sum()]]

    def reliability(self) -> np.ndarray:
        """For each tenth of confidence that has matches: their mean confidence, share right, and number."""
        bins = np.digitize(self.confidence, BINS[1:-1])
        members = [bins == one for one in np.unique(bins)]
        return np.array([(self.confidence[m].mean(), self.right[m].mean(), m.sum()) for m in members]).T

    @property
    def calibration_error(self) -> float:
        claimed, right, count = self.reliability()
        return float(np.average(abs(claimed - right), weights=count))


def percent(flags: np.ndarray) -> str:
    return f"{100 * flags.mean():.1f}" if len(flags) else "-"


def accuracies() -> None:
    sets = unseen_sets() | {"Willow test": class_pairs(dataset("willow")), "warps": animal_warps()}
    matchers = named("assignment"), named("otgm")
    header("accuracy, %", "pairs", "plain assignment", "otgm")
    for name, pairs in sets.items():
        row(name, len(pairs), *(100 * accuracy(matcher, pairs) for matcher in matchers))


def trust(model: str, plot: Path | None) -> None:
    sets = unseen_sets()
    judged = {name: Judged.of(model, pairs) for name, pairs in sets.items()}
    house = judged.pop("house")  # one object in every frame, which would flatter the sum
    judged |= {"together": Judged.together(list(judged.values())), "house": house}
    objects = [list(dict.fromkeys(one for pair in pairs for one in pair.sources)) for pairs in sets.values()]
    judged["unrelated"] = Judged.of(model, unrelated_pairs(objects, UNRELATED_PAIRS))
    columns = (
        "certified",
        "right among certified",
        "trusted",
        "right among trusted",
        "by ratio test",
        "related",
    )
    header(f"{model}, %", "matches", *columns, "calibration error")
    for name, one in judged.items():
        shares = (
            one.certified,
            one.right[one.certified],
            one.trusted,
            one.right[one.trusted],
            one.right_by_ratio_test,
            one.related >= 0.5,
        )
        row(name, len(one.right), *map(percent, shares), f"{one.calibration_error:.3f}")
    if plot:
        del judged["unrelated"], judged["house"]
        plot_reliability(judged, plot)


def plot_reliability(judged: dict[str, Judged], path: Path) -> None:
    figure = Figure(figsize=(5.2, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for name, one in judged.items():
        claimed, right, count = one.reliability()
        kept, is_all = count >= 20, name == "together"
        axes.plot(
            claimed[kept], right[kept], "o-", label=name, color="black" if is_all else None, lw=1 + is_all
        )
    axes.set(xlabel="confidence", ylabel="share of those matches that are right", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=90)


def willow_model() -> None:
    matcher, noise = named("otgm-willow"), noise_of("otgm-willow")
    score = 100 * accuracy(matcher, class_pairs(dataset("willow")))
    _, at_four, radius, *_ = certified_columns([matcher], willow_sample(), noise, Options())
    print(f"\notgm-willow: accuracy {score:.2f} %, CA(4) {at_four:.2f}, mean radius {radius:.2f} px")


def time_of_confidence() -> None:
    """The one step is timed inside each job, since the difference of two jobs' times is mostly noise."""
    registry, confidence_of, judging = ModelRegistry(Settings()), match.confidence_of, []

    def timed(*arguments: Any) -> object:
        started, confidence = perf_counter(), confidence_of(*arguments)
        judging.append(perf_counter() - started)
        return confidence

    registry.load("otgm")
    with patch.object(match, "confidence_of", timed):
        for name, new_images in (("new images", 2), ("images already seen", 0)):
            requests = [with_new_images(new_images) for _ in range(TIMED_JOBS)]
            jobs = [seconds(partial(run_job.run_job, request, "otgm", registry)) for request in requests]
            shares = [part / (job - part) for part, job in zip(judging[-TIMED_JOBS:], jobs, strict=True)]
            print(f"\nConfidence adds {median(shares):.1%} to a job with {name}, of {median(jobs):.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, metavar="PNG", help="write the reliability plot")
    parser.add_argument("--model", default="otgm", help="of the table of trusted matches")
    parser.add_argument(
        "parts", nargs="*", help="accuracy, trust, willow, sigma, bees or time (default: all)"
    )
    arguments = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {
        "accuracy": accuracies,
        "trust": partial(trust, arguments.model, arguments.plot),
        "willow": willow_model,
        "sigma": own_model.sigma_in_five_orders,
        "bees": own_model.twenty_bees,
        "time": time_of_confidence,
    }
    print_hardware()
    for name in arguments.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
