"""Fits what judges a deformable warp: `python -m research.fit_deformable --help`."""

import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from certmatch_models.calibration.errors import ErrorModel
from certmatch_models.calibration.scorer import Scorer, Signals
from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE
from certmatch_models.catalogue.checkpoint import Description, save_checkpoint
from certmatch_models.features.backbone import Backbone
from certmatch_models.matchers.loading import Loader
from certmatch_models.pair.analysis import HOPELESS, SETTLED, analysis_of
from certmatch_models.pair.deformable.deformation import Deformation
from certmatch_models.pair.fit import fit_warp
from certmatch_models.training.datasets.instances import Instance
from certmatch_models.training.datasets.layouts import read_dataset
from certmatch_models.training.datasets.protocols import by_kind
from certmatch_models.training.datasets.scene_pairs import read_scene_pairs
from certmatch_models.training.held_out import TRAINED_ON, digests
from research.fit_pair import TOLERANCES, first_specimens, parser_for, sources_of
from research.pair_cases import as_sent
from research.pair_examples import Example, Sources
from research.scorer_fit import Case, Recipe, fit_error_model, fit_scorer, weights_of
from research.synthetic import bends
from research.synthetic.textures import Rng

COUNTS = {"flat": 30, "bent": 110, "degraded": 70, "sections": 70, "damaged": 110}
COVERED = 100
EVERY_OTHER = 7  # of the examples on which the analysis was fitted
POINTS, ROUGHLY_RIGHT, WRONG_WEIGHT = 400, 0.012, 5  # the second is of b's diagonal
SPECIMENS = "real specimens"
REAL_WEIGHT = 3  # in the verdict, which generated pairs alone make too bold across sensors


@dataclass(frozen=True)
class Lesson:
    kind: str
    deformation: Deformation
    starts: np.ndarray  # (k, 2) on a, which the warp puts on b
    errors: np.ndarray  # (k,) in b's pixels; infinite where b does not show the point
    median_error: float
    is_near: bool  # to the truth, or to the landmarks of two specimens
    probability: float  # of the plane, by the analysis
    signals: dict[str, float]  # of that hypothesis

    @classmethod
    def of(cls, example: Example, backbone: Backbone) -> "Lesson":
        """Of a hopeless hypothesis too, since few wrong ones come further."""
        analysis = analysis_of(as_sent(example.images[0]), as_sent(example.images[1]), backbone)
        verdict, competition = analysis.verdict, analysis.competition
        candidate = verdict.candidate or max(competition.candidates, key=lambda one: one.precision)
        deformation = Deformation.of(candidate, analysis.fit or fit_warp(candidate, competition))
        starts = np.random.default_rng(0).uniform(0, example.images[0].size, (POINTS, 2))
        starts, ends = example.landmarks or (
            starts,
            example.truth(starts) if example.truth else starts * np.nan,
        )
        errors = np.nan_to_num(np.linalg.norm(deformation.warp(starts) - ends, axis=1), nan=np.inf)
        asked = analysis.shows(starts, deformation.warp(starts)) & example.is_known(starts)
        known = (
            errors[np.isfinite(errors)] if example.is_one_scene or example.kind == SPECIMENS else errors[:0]
        )
        near, median = np.quantile(known, [0.3, 0.5]) if len(known) else (np.inf, np.inf)
        median = np.sqrt(max(median**2 - example.click_error**2, median**2 / 4))
        is_near = bool(near < ROUGHLY_RIGHT * np.hypot(*example.images[1].size))
        judged = verdict.probability, competition.signals(candidate)
        return cls(example.kind, deformation, starts[asked], errors[asked], median, is_near, *judged)

    @property
    def is_right(self) -> bool:
        return self.is_near and self.kind != SPECIMENS

    @property
    def of_points(self) -> Case:
        own = self.deformation
        return own.signals(self.starts), self.errors / own.pixel_at(self.starts), 1

    def of_the_whole(self, point: ErrorModel) -> Case:
        own = self.deformation
        weight = REAL_WEIGHT if self.kind.startswith("real") else 1
        return own.signals_of_the_whole(point), np.array([self.median_error / own.usual_pixel]), weight

    @property
    def of_the_scene(self) -> Signals:
        return self.deformation.signals_of_the_scene(self.probability, self.signals)


def draws_from(sources: Sources, specimens: list[list[Instance]]) -> list[Callable[[], Example]]:
    def made(kind: str, rng: Rng) -> Example:
        views = bends.KINDS[kind](sources.some_photos(1, rng)[0], rng)
        if views.distinct is None or rng.random() < 0.5:
            return Example(kind, views.images, views.truth)
        starts = rng.permutation(np.argwhere(views.distinct))[:POINTS, ::-1] + 0.5
        return Example(kind, views.images, None, (starts, views.truth(starts)))

    def real(index: int, amplitude: float, rng: Rng) -> Example:
        example = sources.real(index, rng)
        assert example.landmarks
        (a, b), (before, ends) = example.images, example.landmarks
        bend, starts = bends.random_bend(a.size, amplitude, rng, 2), before
        for _ in range(30):
            starts = before - bends.at(bend, starts)
        a = Image.fromarray(bends.bent_by(np.asarray(a), bend))
        return replace(example, images=(a, b), truth=None, landmarks=(starts, ends))

    def alike(a: Instance, b: Instance) -> Example:
        """They agree along a warp as well as sections do, though their landmarks lie far from it."""
        return Example(SPECIMENS, (a.photo(), b.photo()), None, (a.keypoints, b.keypoints), False)

    def rng(*seed: object) -> Rng:
        return np.random.default_rng(zlib.crc32(repr(seed).encode()))

    return [
        *(partial(made, kind, rng(kind, i)) for kind, count in COUNTS.items() for i in range(count)),
        *(partial(real, i, one, rng(i)) for i in range(len(sources.pairs)) for one in (0, bends.AMPLITUDE)),
        *sources.examples()[::EVERY_OTHER],
        *(partial(alike, *both) for members in specimens for both in pairwise(members)),
        *(partial(made, "covered", rng("covered", i)) for i in range(COVERED)),
    ]


def lesson_of(draw: Callable[[], Example], backbone: Backbone, kept: Path) -> Lesson | None:
    if not kept.exists():
        example = draw()
        kept.write_bytes(pickle.dumps(None if example.is_one_scene is None else Lesson.of(example, backbone)))
    return pickle.loads(kept.read_bytes())


def fitted(lessons: list[Lesson]) -> dict[str, Scorer | ErrorModel]:
    right = [one for one in lessons if one.is_near and (one.probability >= HOPELESS or one.kind == SPECIMENS)]
    point = fit_error_model(
        [one.of_points for one in right], TOLERANCES, Recipe(24, 3e-5, 0.1, 2, 6000), True
    )
    wholes = [one.of_the_whole(point) for one in right]
    scenes = [
        (one.of_the_scene, np.array([one.is_right]), 1 if one.probability < SETTLED else 0.2)
        for one in lessons
    ]
    rising, falling = ("as_a_plane", "agreement", "sift", "peak", "margin"), ("rival", "deficit")
    return {
        "point": point,
        "transform": fit_error_model(wholes, TOLERANCES, Recipe(6, 5e-4, 0.15, 3), True),
        "scene": fit_scorer(scenes, Recipe(8, 3e-4, 0.25, 6, 3000, rising, falling), WRONG_WEIGHT),
    }


def main() -> None:
    parser = parser_for("Fit what judges a deformable warp, on generated pairs and on real ones.")
    arguments, backbone = parser.parse_args(), Loader().backbone(DEFAULT_BACKBONE)
    datasets, rigid = ([read_dataset(one) for one in some] for some in (arguments.data, arguments.specimens))
    classes = [members for one in datasets for members in by_kind(one.instances("trainval")).values()]
    pairs = [pair for path in arguments.pairs for pair in read_scene_pairs(path) if pair.is_for_tuning]
    arguments.cases.mkdir(parents=True, exist_ok=True)
    draws = tqdm(draws_from(sources_of(classes, [], pairs), first_specimens(rigid)), "pairs", disable=None)
    lessons = [lesson_of(draw, backbone, arguments.cases / f"{i}.pickle") for i, draw in enumerate(draws)]
    parts = (weights_of(one, name) for name, one in fitted([*filter(None, lessons)]).items())
    training = {
        "data": [one.name for one in datasets + rigid],
        "split": "trainval",
        TRAINED_ON: sorted(digests([one for members in classes + first_specimens(rigid) for one in members])),
        "pairs": [one.name for one in pairs],
    }
    description = Description(None, "deformable", training=training)
    save_checkpoint(arguments.out, description, {key: one for part in parts for key, one in part.items()})


if __name__ == "__main__":
    main()
