"""Transforms beside SIFT, the ratio test and MAGSAC: python -m benchmarks.registration [part ...]

With --tuning it runs on the pairs that may choose settings, in place of those that are scored.
"""

import zlib
from argparse import ArgumentParser
from collections import defaultdict
from contextlib import ExitStack
from functools import partial

import cv2
import numpy as np
from PIL import Image

from benchmarks.data import dataset, scene_pairs
from benchmarks.decoys import decoys
from benchmarks.ratio_test import detect_and_describe, ratio_test
from benchmarks.report import header, median_seconds, print_hardware, row
from benchmarks.scene_speed import SIZE
from benchmarks.service_speed import service
from certmatch import Client, Local
from certmatch.result import Transform
from certmatch.sides import build_request
from certmatch_models.geometry import inside, warp_points
from certmatch_models.training.datasets.detectors import grey_of
from certmatch_models.training.datasets.scene_pairs import ScenePair
from research.synthetic.decoys import NOTHING_IN_COMMON
from research.synthetic.layers import layered_views

RIGHT, EPIPOLAR = 5, 3  # pixels
MISMATCHED, DECOYS, EXACT = 100, 3, 60  # the second is of each kind


def registered(local: Local | Client, a: Image.Image, b: Image.Image) -> Transform | None:
    return local.certify(a, b, transform="homography", tolerance=RIGHT, samples=0).transform


def by_ratio_test(a: Image.Image, b: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    first, second = (detect_and_describe(grey_of(one), "SIFT", 2000, distinct=False) for one in (a, b))
    if min(len(first.points), len(second.points)) < 2:
        return np.empty((0, 2)), np.empty((0, 2))
    pairs = ratio_test(first, second)
    return first.points[pairs[:, 0]], second.points[pairs[:, 1]]


def _is_right(matrix: np.ndarray | None, pair: ScenePair) -> bool:
    starts, ends = pair.landmarks
    return (
        matrix is not None and np.median(np.linalg.norm(warp_points(starts, matrix) - ends, axis=1)) <= RIGHT
    )


def homographies(local: Local | Client, tuning: bool) -> None:
    outcomes = defaultdict(list)
    for pair in [*scene_pairs("views", tuning, "planar"), *scene_pairs("multimodal", tuning)]:
        found, matches = registered(local, *pair.images()), by_ratio_test(*pair.images())
        theirs = cv2.findHomography(*matches, cv2.USAC_MAGSAC, 3)[0] if len(matches[0]) >= 4 else None
        outcome = (
            _is_right(np.array(found.matrix) if found else None, pair),
            _is_right(theirs, pair),
            bool(found and found.trusted),
        )
        is_brain = pair.kind.startswith("medical") and "retina" not in pair.kind
        names = ["planar"] if pair.kind == "planar" else ["multimodal", *["of those, brains"] * is_brain]
        for name in (*names, "together"):
            outcomes[name].append(outcome)
    header("homographies", "pairs", "right", "SIFT's", "trusted", "trusted and right")
    for name in sorted(outcomes, key=lambda name: name == "together"):
        right, sifts, trusted = np.transpose(outcomes[name])
        row(name, len(right), right.sum(), sifts.sum(), trusted.sum(), (trusted & right).sum())


def epipolar_error(starts: np.ndarray, ends: np.ndarray, pair: ScenePair) -> float:
    """The landmarks' median distance from their lines, under the fundamental matrix of those matches."""
    matrix = (
        cv2.findFundamentalMat(starts, ends, cv2.USAC_MAGSAC, 1, 0.9999, 10000)[0]
        if len(starts) >= 8
        else None
    )
    if matrix is None:
        return np.inf
    a, b = (np.c_[one, np.ones(len(one))] for one in pair.landmarks)
    lengths = [np.linalg.norm(lines[:, :2], axis=1) for lines in (a @ matrix.T, b @ matrix)]
    return float(np.median(np.abs((a @ matrix.T * b).sum(axis=1)) * (1 / lengths[0] + 1 / lengths[1]) / 2))


def wide_baseline(local: Local | Client, tuning: bool) -> None:
    header("wide baseline", "trusted matches", "their epipolar error, px", "SIFT's")
    errors = []
    for pair in scene_pairs("views", tuning, "wide_baseline"):
        ours = local.certify(*pair.images(), samples=0).trusted_points()
        errors.append([epipolar_error(*one, pair) for one in (ours, by_ratio_test(*pair.images()))])
        row(pair.name, len(ours[0]), *errors[-1])
    row(f"under {EPIPOLAR} px, of {len(errors)}", "", *(np.array(errors) < EPIPOLAR).sum(axis=0))


def nothing_in_common(local: Local | Client, tuning: bool) -> None:
    """A mismatched pair is one pair's a with the b of the next of its kind, or of the one after that."""
    kinds = defaultdict(list)
    for pair in scene_pairs("multimodal", tuning):
        kinds[pair.kind].append(pair)
    mismatched = [
        (one, pairs[(index + ahead) % len(pairs)])
        for ahead in (1, 2)
        for pairs in kinds.values()
        for index, one in enumerate(pairs)
        if len(pairs) > ahead
    ]
    trusted = []
    for one, other in mismatched[:MISMATCHED]:
        if (found := registered(local, one.images()[0], other.images()[1])) and found.trusted:
            trusted.append(f"{one.name} with {other.name}")
    header("nothing in common", "pairs", "trusted", "which")
    row("mismatched", len(mismatched[:MISMATCHED]), len(trusted), "; ".join(trusted))
    made = [
        (name, one) for name, make in NOTHING_IN_COMMON.items() for one in decoys(name, make, DECOYS, tuning)
    ]
    trusted = [name for name, one in made if (found := registered(local, *one.images)) and found.trusted]
    row("decoys", len(made), len(trusted), "; ".join(trusted))


def exact(local: Local | Client, tuning: bool) -> None:
    """Synthetic views with cut-outs before them, as by another camera, of photos that no fit has seen."""
    paths = sorted({one.path for one in dataset("livestock" if tuning else "animals").instances("test")})
    rng, outcomes = np.random.default_rng(zlib.crc32(b"exact") + tuning), []
    for _ in range(EXACT):
        views = layered_views([Image.open(paths[i]).convert("RGB") for i in rng.choice(len(paths), 3)], rng)
        if found := registered(local, *views.images):
            places = (np.mgrid[:60, :60].reshape(2, -1).T + 0.5) / 60 * views.images[0].size
            errors = np.linalg.norm(found.apply(places) - views.truth(places), axis=1)
            error = np.nanmedian(errors[inside(found.apply(places), views.images[1].size)])
            outcomes.append((error, found.error_radius, found.trusted))
    errors, radii, trusted = np.transpose(outcomes)
    header(
        "exact truth",
        "fitted",
        "median error, px",
        "median `error_radius`",
        "inside it, %",
        "trusted",
        "trusted and right",
    )
    shares = f"{100 * (errors <= radii).mean():.1f}", int(trusted.sum()), int(trusted @ (errors <= RIGHT))
    row(f"{EXACT} pairs", len(errors), np.median(errors), np.median(radii), *shares)


def speed(local: Local | Client, tuning: bool) -> None:
    """Two images of 800 x 600 and no points. Figures are medians over the pairs."""
    header("two images", "pairs", "OpenCV, s", "a default job, times", "the slowest", "what its samples add")
    times = []
    for pair in [*scene_pairs("views", tuning), *scene_pairs("stereo", tuning)]:
        a, b = (one.resize(SIZE) for one in pair.images())
        jobs = [partial(local.run, build_request(a, b, samples=samples, seed=0)) for samples in (0, 1000)]
        times.append(median_seconds(partial(by_ratio_test, a, b), *jobs, rounds=1))
    opencv, plain, default = np.transpose(times)
    row(
        "views and stereo",
        len(times),
        np.median(opencv),
        np.median(default / opencv),
        (default / opencv).max(),
        np.median(default / plain - 1),
    )


PARTS = {
    "homographies": homographies,
    "wide": wide_baseline,
    "nothing": nothing_in_common,
    "exact": exact,
    "speed": speed,
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {', '.join(PARTS)}")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--service", action="store_true", help="through HTTP, Redis and a Celery worker")
    arguments = parser.parse_args()
    print_hardware()
    with ExitStack() as stack:
        client = (
            stack.enter_context(Client(stack.enter_context(service(1)).url)) if arguments.service else Local()
        )
        for part in arguments.parts or PARTS:
            PARTS[part](client, arguments.tuning)


if __name__ == "__main__":
    main()
