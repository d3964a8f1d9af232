"""Pairs that tempt a wrong match, under default options: python -m benchmarks.decoys [part ...]

With --tuning it draws from the photos and seeds that may choose settings, in place of those that are scored.
"""

import zlib
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.data import dataset, scene_pairs
from benchmarks.report import header, print_hardware, row
from certmatch import Local, Result
from certmatch_models.geometry import inside
from certmatch_models.training.datasets.detectors import detected
from certmatch_models.training.datasets.protocols import by_kind
from research.synthetic.decoys import NOTHING_IN_COMMON, TRUE_MOTION, Decoy, Generate

WRONG = 10  # pixels
POINTS, FOUND_WITH = 12, 10  # that a caller gives; and right and trusted matches that count as the motion
SAMPLES = 100  # fewer than the default certify the same wrong matches, in a tenth of the time
WAYS = ("found", "transferred", "given")


@cache
def photo_kinds(tuning: bool) -> list[list[Path]]:
    """Photos, by the kind of thing that they show."""
    kinds = defaultdict(list)
    for pair in scene_pairs("multimodal", tuning):
        if pair.kind.startswith("remotesensing"):
            kinds["from above"].append(pair.paths[1])
    for pair in scene_pairs("views", tuning):
        kinds["places"].append(pair.paths[0])
    for pair in scene_pairs("stereo", tuning):
        kinds["places"].append(pair.paths[0])
    willow = by_kind(dataset("willow").instances("train" if tuning else "test"))
    kinds["things"] = [one.path for members in willow.values() for one in members]
    kinds["animals"] = [one.path for one in dataset("livestock" if tuning else "animals").instances("test")]
    return list(kinds.values())


def decoys(name: str, generate: Generate, count: int, tuning: bool) -> Iterator[Decoy]:
    kinds = photo_kinds(tuning)
    for index in range(count):
        rng = np.random.default_rng([zlib.crc32(name.encode()), index, 1 if tuning else 3])
        first, second = (kinds[i] for i in rng.choice(len(kinds), 2, replace=False))
        a, b = (Image.open(paths[rng.integers(len(paths))]).convert("RGB") for paths in (first, second))
        yield generate((a, b), rng)


def _results(local: Local, decoy: Decoy) -> Iterator[Result | None]:
    """One for each of the WAYS. On b, given points are the true places of a's, or else b's own corners."""
    (a, b), rng = decoy.images, np.random.default_rng(0)
    starts, ends = (_some_corners(one, decoy, rng) for one in decoy.images)
    yield local.certify(a, b, samples=SAMPLES, seed=0)
    yield local.certify(a, starts, b)
    if decoy.homography is not None:
        starts = starts[inside(decoy.truth(starts), b.size) & decoy.shows(starts)]
        ends = rng.permutation(decoy.truth(starts))
    yield local.certify(a, starts, b, ends, samples=SAMPLES, seed=0) if len(starts) > 1 else None


def _some_corners(image: Image.Image, decoy: Decoy, rng: np.random.Generator) -> np.ndarray:
    """Half are among the strongest, and half on the scene. Random places fill up."""
    spare = rng.uniform(0, image.size, (4 * POINTS, 2))
    strongest, others = (
        np.vstack([rng.permutation(detected(image, "corners", most)), spare]) for most in (200, 2000)
    )
    strongest = strongest[: POINTS // 2]
    others = others[decoy.shows(others) & ~np.isin(others @ [1, 1j], strongest @ [1, 1j])]
    return np.vstack([strongest, others[: POINTS // 2]])


def _counts(result: Result | None, decoy: Decoy) -> tuple[int, int]:
    """Trusted, and right among those."""
    starts, ends = result.trusted_points() if result else np.zeros((2, 0, 2))
    is_right = (np.linalg.norm(decoy.truth(starts) - ends, axis=1) < WRONG)[decoy.is_known(starts)]
    return len(is_right), int(is_right.sum())


def nothing_in_common(local: Local, tuning: bool, count: int, kinds: list[str]) -> None:
    header("nothing in common", "pairs", *(f"with any trusted: {way}" for way in WAYS))
    for kind in filter(NOTHING_IN_COMMON.__contains__, kinds):
        pairs = decoys("no" + kind, NOTHING_IN_COMMON[kind], count, tuning)
        trusted = [[_counts(result, one)[0] for result in _results(local, one)] for one in pairs]
        row(kind, count, *np.count_nonzero(trusted, axis=0))


def true_motion(local: Local, tuning: bool, count: int, kinds: list[str]) -> None:
    header("a true motion", "pairs", "motion found", *(f"{way}: right of trusted" for way in WAYS))
    for kind in filter(TRUE_MOTION.__contains__, kinds):
        pairs = decoys("mv" + kind, TRUE_MOTION[kind], count, tuning)
        counts = np.array([[_counts(result, one) for result in _results(local, one)] for one in pairs])
        trusted, right = counts[:, 0].T
        found = (right >= FOUND_WITH) & (right > trusted / 2)
        row(kind, count, found.sum(), *(f"{good} of {some}" for some, good in counts.sum(axis=0)))


def mismatched(local: Local, tuning: bool, count: int, kinds: list[str]) -> None:
    """One real pair's a, against another's b."""
    header("mismatched", "pairs", "same_scene over a half", "with any trusted")
    for name, start in (("retinas", "medical_retina"), ("places", "remotesensing")):
        pairs = [pair for pair in scene_pairs("multimodal", tuning) if pair.kind.startswith(start)]
        others = [(a, b) for a, b in permutations(pairs, 2) if name == "retinas" or a.kind != b.kind]
        chosen = [others[i] for i in np.random.default_rng(0).permutation(len(others))[: 2 * count]]
        results = [local.certify(a.paths[0], b.paths[1], samples=0) for a, b in chosen]
        flags = [
            ((one.same_scene or 0) > 0.5, any(match.trusted for match in one.matches)) for one in results
        ]
        row(name, len(chosen), *np.sum(flags, axis=0))


PARTS = {
    "unrelated": nothing_in_common,
    "moved": true_motion,
    "mismatched": mismatched,
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {', '.join(PARTS)}")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--count", type=int, default=20, help="pairs of each kind")
    parser.add_argument("--kinds", nargs="+", default=[*(NOTHING_IN_COMMON | TRUE_MOTION)])
    arguments, local = parser.parse_args(), Local()
    print_hardware()
    for part in arguments.parts or PARTS:
        PARTS[part](local, arguments.tuning, arguments.count, arguments.kinds)


if __name__ == "__main__":
    main()
