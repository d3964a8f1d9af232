"""The verdict on pairs unlike those that it was fitted on: python -m benchmarks.verdicts [part ...]

`kinds` needs the cases that `research.fit_pair` kept, to fit again without each kind.
With --tuning it draws from the photos and seeds that may choose settings, in place of those that are scored.
"""

import pickle
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.data import dataset, scene_pairs
from benchmarks.decoys import decoys
from benchmarks.report import header, print_hardware, row
from certmatch import Local, Result
from certmatch_models.catalogue.checkpoint import read_weights
from certmatch_models.catalogue.entries import SCENE_MODEL, SHIPPED
from certmatch_models.pair import analysis
from certmatch_models.pair.scorers import Scorers
from research.fit_pair import fitted_weights
from research.synthetic.decoys import KINDS, Decoy

RIGHT = 3  # pixels, which is the default tolerance
ALSO_DRAWN_IN = {"other sensor": "bend", "banner": "fixed camera", "holes": "transparency"}
BINS = 0.1, 0.5, 0.9, 0.99
TEMPLATE, MM_A_PIXEL, RIGHT_MM = "126", 0.25, 2


@dataclass(frozen=True)
class Outcome:
    is_true: bool
    same_scene: float
    error: float = np.inf  # the median, over what both images show
    radius: float = np.inf
    trusted: bool = False

    @classmethod
    def of(cls, result: Result, decoy: Decoy) -> "Outcome":
        is_true, found = decoy.homography is not None, result.transform
        if found is None:
            return cls(is_true, result.same_scene or 0)
        places = (np.mgrid[:50, :50].reshape(2, -1).T + 0.5) / 50 * decoy.images[0].size
        errors = np.linalg.norm(found.apply(places) - decoy.seen_truth(places), axis=1)
        error = float(np.nanmedian(errors)) if np.isfinite(errors).any() else np.inf
        # A radius of b's diagonal claims nothing.
        radius = found.error_radius if found.error_radius < max(decoy.images[1].size) else np.inf
        return cls(is_true, result.same_scene or 0, error, radius, found.trusted)


def _row_of(name: str, outcomes: list[Outcome]) -> None:
    trusted = [one.error <= RIGHT for one in outcomes if one.trusted]
    covered = [one.error <= one.radius for one in outcomes if one.radius < np.inf]
    counts = len(outcomes), sum(one.is_true for one in outcomes), sum(trusted), len(trusted) - sum(trusted)
    row(name, *counts, f"{sum(covered)} of {len(covered)}")


def each_kind_left_out(local: Local, arguments: Namespace) -> None:
    lessons = [pickle.loads(path.read_bytes()) for path in sorted(arguments.cases.glob("*.pickle"))]
    weights, outcomes = read_weights(SHIPPED / f"{SCENE_MODEL}.safetensors"), []
    header(
        "left out", "pairs", "true ones", "trusted and right", "trusted and wrong", "inside `error_radius`"
    )
    for kind in arguments.kinds:
        others = [one for one in lessons if one[0] not in (kind, ALSO_DRAWN_IN.get(kind))]
        scorers = Scorers.from_weights(weights | fitted_weights(others, ("hypothesis", "transform")))
        with patch.object(analysis, "shipped_scorers", return_value=scorers):
            own = [
                Outcome.of(local.certify(*one.images, transform="homography", samples=0), one)
                for i, variant in enumerate(KINDS[kind])
                for one in decoys(
                    f"{kind} {i}", variant, arguments.count // len(KINDS[kind]), arguments.tuning
                )
            ]
        _row_of(kind, own)
        outcomes += own
    _row_of("together", outcomes)
    header("`same_scene`", "pairs", "its mean", "one scene, and its warp found")
    claimed, found = np.transpose([(one.same_scene, one.error < 4 * RIGHT) for one in outcomes])
    for index, low in enumerate((0, *BINS)):
        if (members := np.digitize(claimed, BINS) == index).any():
            row(f"from {low}", members.sum(), *(f"{one[members].mean():.3f}" for one in (claimed, found)))


def sections(local: Local, arguments: Namespace) -> None:
    """Tissue bends, so no homography fits well. Its radius must say by how much."""
    header("sections", "`same_scene`", "median error, px", "`error_radius`", "trusted")
    for pair in [*scene_pairs("sections", True), *scene_pairs("sections", False)]:
        result, (starts, ends) = local.certify(*pair.paths, transform="homography", samples=0), pair.landmarks
        if found := result.transform:
            error = float(np.median(np.linalg.norm(found.apply(starts) - ends, axis=1)))
            row(pair.name, result.same_scene, error, found.error_radius, found.trusted)
        else:
            row(pair.name, result.same_scene, "no transform", "", "")


def two_patients(local: Local, arguments: Namespace) -> None:
    """Skull X-rays, whose ruler and outline agree."""
    xrays = {one.path.stem: one for split in dataset("xrays").splits.values() for one in split}
    template, numbers = xrays[TEMPLATE], range(31, 41) if arguments.tuning else range(151, 301)
    header("X-rays", "pairs", "`same_scene` under ½", "mean error, mm", "right, with a confidence of 0")
    for model in ("auto", "otgm"):
        scenes, errors, confidences = [], [], []
        for other in (xrays[f"{number:03}"] for number in numbers):
            result = local.certify(template.path, template.keypoints, other.path, model=model)
            scenes.append(result.same_scene or 0)
            errors += [np.linalg.norm(one.point_b - other.keypoints[one.a]) for one in result.transferred]
            confidences += [one.confidence for one in result.transferred]
        off = np.array(errors) * MM_A_PIXEL
        zeros = int(np.sum(np.equal(confidences, 0)[off <= RIGHT_MM]))
        row(model, len(scenes), int(np.less(scenes, 0.5).sum()), float(off.mean()), zeros)


PARTS = {"kinds": each_kind_left_out, "sections": sections, "xrays": two_patients}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {', '.join(PARTS)}")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--cases", type=Path, default=Path("build/cases"))
    parser.add_argument("--count", type=int, default=12, help="pairs of each kind")
    parser.add_argument("--kinds", nargs="+", default=[*KINDS])
    arguments, local = parser.parse_args(), Local()
    print_hardware()
    for part in arguments.parts or PARTS:
        PARTS[part](local, arguments)


if __name__ == "__main__":
    main()
