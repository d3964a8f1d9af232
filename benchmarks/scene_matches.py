"""How many of a detector's points `scene` matches rightly. It is sent their positions and nothing else."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from PIL import Image
from skimage.data import stereo_motorcycle

from benchmarks.data import dataset, scene_pairs
from benchmarks.planes import as_labelled, refitted, warped_copy
from benchmarks.ratio_test import Described, describe, detect_and_describe, ratio_test
from benchmarks.report import header, row
from certmatch import Local
from certmatch_models.training.datasets.detectors import grey_of
from certmatch_models.training.datasets.instances import FRAME
from certmatch_models.training.datasets.protocols import balanced_pairs, unrelated_pairs

RIGHT_WITHIN = 3
POINTS = (("SIFT", 500), ("SIFT", 2000), ("ORB", 2000), ("corners", 2000))


@dataclass(frozen=True)
class Trial:
    images: tuple[Image.Image, Image.Image]
    sides: tuple[Described, Described]
    truth: np.ndarray  # (n, 2): each of a's points on b, NaN where unknown

    def tally(self, pairs: np.ndarray) -> np.ndarray:
        """Of pairs (k, 2) of indices, how many are right, and how many can be judged."""
        errors = np.linalg.norm(self.truth[pairs[:, 0]] - self.sides[1].points[pairs[:, 1]], axis=1)
        return np.array([(errors < RIGHT_WITHIN).sum(), np.isfinite(errors).sum()])


@dataclass
class Score:
    ours: list[np.ndarray] = field(default_factory=list)
    theirs: list[np.ndarray] = field(default_factory=list)
    radii: list[float] = field(default_factory=list)

    def add(self, local: Local, trial: Trial, samples: int = 0) -> None:
        (image_a, image_b), (a, b) = trial.images, trial.sides
        result = local.certify(image_a, a.points, image_b, b.points, model="scene", samples=samples, seed=0)
        trusted = [match for match in result.matches if match.trusted]
        self.ours.append(trial.tally(np.array([(one.a, one.b) for one in trusted], dtype=int).reshape(-1, 2)))
        self.theirs.append(trial.tally(ratio_test(a, b)))
        self.radii += [one.exact_radius or 0 for one in trusted]

    def print(self, *names: object) -> None:
        ours, theirs = np.array(self.ours), np.array(self.theirs)
        (right, kept), (their_right, their_kept) = ours.sum(axis=0), theirs.sum(axis=0)
        by_pair = float(np.median(ours[:, 0] / theirs[:, 0].clip(min=1)))
        precisions = (f"{100 * a / max(b, 1):.1f}" for a, b in ((right, kept), (their_right, their_kept)))
        radius = float(np.median(self.radii or [0]))
        row(*names, len(ours), right, their_right, right / max(their_right, 1), by_pair, *precisions, radius)


def beside_the_ratio_test(local: Local, tuning: bool) -> None:
    header(
        *("set", "points", "pairs", "right and trusted", "right by ratio test", "times", "median times"),
        *("precision, %", "the ratio test's, %", "median exact radius, px"),
    )
    planar = scene_pairs("views", tuning, "planar")
    multimodal = [pair for pair in scene_pairs("multimodal", tuning) if pair.homography is not None]
    for name, pairs, judged, detectors in (
        ("planar", planar, as_labelled, POINTS),
        ("planar, certified", planar, as_labelled, POINTS[:2]),
        ("planar, with repeats", planar, as_labelled, POINTS[:2]),
        ("planar, refitted", planar, refitted, POINTS[:2]),
        ("warped copies", planar, warped_copy, POINTS[:2]),
        ("multimodal", multimodal, as_labelled, POINTS[1:2]),
    ):
        for detector, count in detectors:
            score = Score()
            for images, truth in map(judged, pairs):
                a, b = (
                    detect_and_describe(grey_of(one), detector, count, "repeats" not in name)
                    for one in images
                )
                if min(len(a.points), len(b.points)) >= 2:
                    score.add(local, Trial(images, (a, b), truth(a.points)), 1000 * ("certified" in name))
            score.print(name, f"{count} {detector}")

    score = Score()
    for pair in scene_pairs("stereo", tuning):
        images = pair.images()
        # b brings its own corners, so that many of a's have no partner and many wrong ones are on offer.
        sides = (
            describe(grey_of(images[0]), pair.landmarks[0]),
            detect_and_describe(grey_of(images[1]), "corners", 2000),
        )
        score.add(local, Trial(images, sides, pair.landmarks[1]))
    score.print("stereo", "200 and 2000 corners")
    for points, trial in _motorcycle() if not tuning else []:
        (score := Score()).add(local, trial)
        score.print("stereo, the motorcycle", points)


def _motorcycle() -> Iterator[tuple[str, Trial]]:
    """scikit-image's pair has a true disparity at nearly every pixel."""
    left, right, disparity = stereo_motorcycle()
    images = Image.fromarray(left), Image.fromarray(right)
    for detector, count in POINTS:
        a, b = (detect_and_describe(grey_of(image), detector, count) for image in images)
        truth = a.points.copy()
        truth[:, 0] -= np.nan_to_num(disparity, nan=np.nan, posinf=np.nan)[*truth.astype(int).T[::-1]]
        yield f"{count} {detector}", Trial(images, (a, b), truth)


def across_modalities(local: Local, tuning: bool) -> None:
    """A warp is close if it carries the median landmark to within 5 px."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for pair in scene_pairs("multimodal", tuning):
        result = local.certify(pair.paths[0], pair.landmarks[0], pair.paths[1], model="scene")
        errors = [np.linalg.norm(one.point_b - pair.landmarks[1][one.a]) for one in result.transferred]
        kind = "brain" if pair.kind in ("medical_mr_pet", "medical_spect_ct") else pair.kind.partition("_")[0]
        for name in ({"medical": "retina"}.get(kind, kind), "all"):
            counts[name].update(pairs=1, found=bool(errors), close=bool(errors and np.median(errors) < 5))
    header("multimodal", "pairs", "a warp found, %", "a close one, %")
    for name, count in sorted(counts.items(), key=lambda item: item[0] == "all"):
        row(
            name,
            count["pairs"],
            *(round(100 * count[key] / count["pairs"]) for key in ("found", "close")),
        )


def between_objects(local: Local, tuning: bool) -> None:
    """What `auto` takes for one scene, and what `scene` trusts, where the images show none."""
    sets = [dataset(name) for name in (("birds", "livestock") if tuning else ("animals", "bees", "mice"))]
    sets, split = [dataset("willow"), *sets], "train" if tuning else "test"
    groups = {one.name: balanced_pairs([one], split, 20) for one in sets}
    groups["unrelated"] = unrelated_pairs([one.instances(split) for one in sets], 30)
    header("two objects", "pairs", "auto chose scene", "matches trusted by scene")
    for name, pairs in groups.items():
        counts = Counter[str]()
        for pair, model in product(pairs, ("auto", "scene")):
            at_a, at_b = (points.numpy().clip(0, FRAME) for points in (pair.points_a, pair.points_b))
            sides = pair.a.image, at_a, pair.b.image, at_b
            result = local.certify(*sides, model=model, allow_unmatched=True, samples=0)
            counts[model] += (
                result.provenance.model == "scene" if model == "auto" else len(result.trusted_points()[0])
            )
        row(name, len(pairs), counts["auto"], counts["scene"])
