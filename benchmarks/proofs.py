"""Matches proved for a stated error: python -m benchmarks.proofs [part ...]"""

import sys
from collections import Counter
from collections.abc import Callable
from itertools import cycle, islice, product
from statistics import median
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.spatial.distance import cdist

from benchmarks.bench import repainted
from benchmarks.cluster import EXAMPLE_FILES
from benchmarks.data import dataset, outlier_pairs, unseen_sets, willow_sample
from benchmarks.matchers import certifier_named, named
from benchmarks.report import header, median_seconds, print_hardware, row
from benchmarks.scores import accuracy, f1, with_b_mirrored
from certmatch import Local
from certmatch.request import Options
from certmatch.sides import build_request
from certmatch_models.certify.smoothing import per_point_radius
from certmatch_models.geometry import inside, warp_points
from certmatch_models.matchers.dense.matcher import PreparedDense
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.training.datasets.instances import Pair
from certmatch_models.training.datasets.protocols import class_pairs, with_b_rotated
from certmatch_models.training.datasets.warps import corners_by_strength, random_homography, warp_image
from certmatch_models.training.evaluation.audit import exact_findings
from certmatch_models.training.evaluation.scores import certify_pairs, found, plain_match

PAIRS, AUDITED_PAIRS, AUDITED_POINTS = 50, 3, 15
COPIES, CORNERS, SPACING, ERROR = 20, 60, 30, 4
SNAILS_FOR_SETTINGS, ROUNDS = 30, 5


def object_sets() -> dict[str, list[Pair]]:
    sets = {"Willow": willow_sample(2 * PAIRS)}
    sets |= {name: pairs[:: -(-len(pairs) // PAIRS)] for name, pairs in unseen_sets().items()}
    snails = sorted(dataset("snails").instances("test"), key=lambda one: one.path.name)
    chose_settings = {one.path for one in snails[:SNAILS_FOR_SETTINGS]}
    scored = [
        one
        for one in class_pairs(dataset("snails"))
        if chose_settings.isdisjoint(i.path for i in one.sources)
    ]
    return sets | {"snails": scored[:PAIRS]}


def objects() -> None:
    """Radii are means over all true pairs, with 0 for a wrong match. `per_point` is each match's own."""
    columns = "`dense`, %", "`otgm`, %", "`exact_radius`, px", "`otgm`'s `per_point`, px", "times"
    header("", "pairs", *columns, "trusted, %", "right among trusted, %")
    breaking = []
    for name, pairs in object_sets().items():
        scores, trusted_are_right = [], []
        for index, sampled in enumerate(certify_pairs(certifier_named("otgm"), pairs, Options())):
            pair, evidence = sampled.pair, sampled.evidence
            prepared, points = named("dense").prepare(pair.a, pair.b), (pair.points_a, pair.points_b)
            assert isinstance(prepared, PreparedDense)
            partners = prepared.match_once(*points)
            right, judgement = found(partners, pair), prepared.judge(*points, partners)
            assert judgement
            trusted = np.asarray(judgement.confidence) >= 0.9
            trusted_are_right += right[trusted].tolist()
            per_point = sum(
                per_point_radius(evidence.match(point).radius or 0, sampled.noises)
                for point in np.flatnonzero(found(evidence.core, pair)).tolist()
            )
            accuracies = right.mean(), found(plain_match(named("otgm"), pair), pair).mean()
            exact = (prepared.exact_radii(*points, partners) * right).mean()
            scores.append((*accuracies, exact, per_point / len(right), trusted.mean()))
            if index % (len(pairs) // AUDITED_PAIRS) == 0 and len(right) <= AUDITED_POINTS:
                findings = exact_findings(prepared, pair, partners, index)
                breaking += [(one.plain_break or np.inf) / one.radius for one in findings]
        dense, otgm, exact, per_point, share = np.mean(scores, axis=0)
        precision = f"{100 * np.mean(trusted_are_right):.1f}" if trusted_are_right else "-"
        row(
            name,
            len(pairs),
            f"{100 * dense:.1f}",
            f"{100 * otgm:.1f}",
            exact,
            per_point,
            exact / per_point,
            f"{100 * share:.1f}",
            precision,
        )
    print(
        f"\nGradient attacks on {len(breaking)} exact radii broke {sum(one < 1 for one in breaking)} inside, "
        f"and the median one at {median(breaking):.2f} radii."
    )


def default_model() -> None:
    """`otgm` with and without the dense plan, beside an assignment on the backbone's cosines alone."""
    otgm = named("otgm")
    assert isinstance(otgm, NetworkMatcher)
    without = NetworkMatcher(otgm.backbone, otgm.network, otgm.preprocessing, otgm.confidence)
    matchers, sets = (otgm, without, named("assignment")), unseen_sets()
    sets |= {"Willow": willow_sample(1000), "snails": object_sets()["snails"]}
    for name, pairs in (
        ("salmon", class_pairs(dataset("salmon20"), per_class=PAIRS)),
        ("mice", sets["mice"]),
    ):
        some = pairs[:: -(-len(pairs) // PAIRS)]
        sets |= {f"{name}, mirrored": with_b_mirrored(some), f"{name}, rotated": with_b_rotated(some)}
    header("accuracy, %", "pairs", "`otgm`", "without the dense plan", "plain assignment")
    for name, pairs in sets.items():
        row(name, len(pairs), *(100 * accuracy(matcher, pairs) for matcher in matchers))
    for strays in (0, 10):
        pairs = [pair for seed in range(3) for pair in outlier_pairs(strays, seed)]
        scores = (np.mean([f1(plain_match(one, pair, True), pair) for pair in pairs]) for one in matchers[:2])
        row(f"F1 with {strays} strays", len(pairs), *(100 * float(score) for score in scores), "-")

    def job(matcher: NetworkMatcher) -> Callable[[], object]:
        local, pairs = Local(), willow_sample(2 * ROUNDS + 1)
        local._engine.registry.load("otgm").matcher.dense = matcher.dense  # type: ignore[attr-defined]
        requests = [
            build_request(repainted(p.a.image), p.points_a, repainted(p.b.image), p.points_b) for p in pairs
        ]
        return lambda: local.run(requests.pop())

    ours, before = median_seconds(job(otgm), job(without), rounds=2 * ROUNDS)
    print(
        f"\nA default job takes {ours:.2f} s, which is {ours / before:.2f} times one without the dense plan."
    )


def warped_copies() -> None:
    """Every point of both images is off by up to the error that the request states."""
    local, rng, error = Local(), np.random.default_rng(0), {"max_error": ERROR}
    paths = {one.path: one for one in dataset("animals").instances("test")}
    counts, points = {False: Counter[str](), True: Counter[str]()}, 0
    for photo in (one.photo() for one in [*paths.values()][:: len(paths) // COPIES][:COPIES]):
        homography = random_homography(photo.size, rng)
        true = _corners_on_both(photo, homography)
        shape = (*true.shape[:2], 1)
        moves = np.sqrt(rng.random(shape)) * np.exp(2j * np.pi * rng.random(shape))
        (a, b), order = true + ERROR * moves.view(float), rng.permutation(true.shape[1])
        inputs, points = (photo, a, warp_image(photo, homography), b[order]), points + len(a)
        for is_partial, count in counts.items():
            for match in local.certify(
                *inputs, a=error, b=error, samples=0, allow_unmatched=is_partial
            ).matches:
                count["right" if order[match.b] == match.a else "wrong"] += bool(match.proved)
                count["trusted"] += match.trusted
    header(f"{COPIES} warped copies", "points", "right and proved, %", "wrong and proved, %", "trusted, %")
    for is_partial, count in counts.items():
        shares = (f"{100 * count[name] / points:.1f}" for name in ("right", "wrong", "trusted"))
        row(f"`allow_unmatched` {'on' if is_partial else 'off'}", points, *shares)


def _corners_on_both(photo: Image.Image, homography: np.ndarray) -> np.ndarray:
    """(2, k, 2): the strongest that lie apart on the photo, and that no error can move off either image."""
    corners, kept = corners_by_strength(photo), list[int]()
    both, inner = (
        np.stack([corners, warp_points(corners, homography)]),
        (photo.width - 2 * ERROR, photo.height - 2 * ERROR),
    )
    for index in np.flatnonzero(inside(both[0] - ERROR, inner) & inside(both[1] - ERROR, inner)).tolist():
        if len(kept) < CORNERS and (cdist(corners[kept], corners[[index]]) >= SPACING).all():
            kept.append(index)
    return both[:, kept]


def speed() -> None:
    """With new images each time, and points on a grid."""
    local, example = Local(), [Image.open(path) for path in EXAMPLE_FILES[::2]]
    sets: dict[str, list[list[Any]]] = {
        "a scene": [example],
        "two objects": [[one.a.image, one.b.image] for one in willow_sample(ROUNDS + 1)],
    }
    proving: dict[str, Any] = {"a": {"max_error": 2}, "b": {"max_error": 2}, "samples": 0}

    def in_turn(images: list[list[Image.Image]], count: int, **options: Any) -> Callable[[], object]:
        grid = torch.cartesian_prod(torch.linspace(50, 240, 10), torch.linspace(25, 225, count // 10))
        pairs = [[*map(repainted, pair)] for pair in islice(cycle(images), ROUNDS + 1)]
        requests = [build_request(a, grid, b, grid, **options) for a, b in pairs]
        return lambda: local.run(requests.pop())

    header(
        "images",
        "points a side",
        "a default job, s",
        "with `max_error` and no samples, times",
        "naming `dense`, times",
    )
    for (name, images), count in product(sets.items(), (10, 100)):
        kinds = [dict[str, Any](), proving, proving | {"model": "dense"}]
        default, *ours = median_seconds(*(in_turn(images, count, **one) for one in kinds), rounds=ROUNDS)
        row(name, count, default, *(one / default for one in ours))


PARTS = {"objects": objects, "default": default_model, "copies": warped_copies, "speed": speed}

if __name__ == "__main__":
    print_hardware()
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
