"""Fits how far off a transform is: `python -m certmatch_models.training.registration --help`."""

from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm, trange

from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE
from certmatch_models.catalogue.checkpoint import read_description, read_weights, save_checkpoint
from certmatch_models.confidence.errors import ErrorModel
from certmatch_models.confidence.scorer import Scorer
from certmatch_models.datasets.layers import layered_views
from certmatch_models.datasets.layouts import read_dataset
from certmatch_models.datasets.scene_pairs import ScenePair, read_scene_pairs
from certmatch_models.datasets.warps import warp_points
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import Loader
from certmatch_models.registration.estimators import FEWEST, Estimator, misses
from certmatch_models.registration.evidence import Evidence
from certmatch_models.registration.register import fit_to_the_images
from certmatch_models.scene.matcher import PreparedScene, SceneMatcher, SceneScorers
from certmatch_models.training.scorer_fit import Case, fit_error_model

SYNTHETIC, SIDES = 200, (300, 700)
REAL_WEIGHT, OTHER_KINDS_WEIGHT = 3, 0.3
TOLERANCES = np.geomspace(0.02, 30, 14)  # pixels


def fits_of(
    matcher: SceneMatcher, images: tuple[Image.Image, Image.Image]
) -> Iterator[tuple[Evidence, float]]:
    """A transform of each kind, with its weight. None where the warp is such that nothing is trusted."""
    scene = matcher.prepare(View.whole(images[0]), View.whole(images[1]))
    if isinstance(scene, PreparedScene) and scene.related > 0.5:
        for kind in FEWEST:
            if evidence := fit_to_the_images(Estimator(kind, scene.fit.is_mirrored), scene):
                yield evidence, 1 if kind == "homography" else OTHER_KINDS_WEIGHT


def real_cases(matcher: SceneMatcher, pair: ScenePair) -> Iterator[Case]:
    """What the landmarks miss their own homography by is their labels' error, and not the transform's."""
    own = 0 if pair.homography is None else np.median(misses(_facing(pair), *pair.landmarks))
    for evidence, weight in fits_of(matcher, pair.images()):
        error = np.median(misses(evidence.matrix, *pair.landmarks))
        yield evidence.signals(), np.sqrt([max(error**2 - own**2, error**2 / 4)]), REAL_WEIGHT * weight


def _facing(pair: ScenePair) -> np.ndarray:
    assert pair.homography is not None
    return np.asarray(pair.homography * np.sign(pair.homography[2] @ [*pair.landmarks[0][0], 1]))


def synthetic_cases(
    matcher: SceneMatcher, photos: list[Image.Image], rng: np.random.Generator
) -> Iterator[Case]:
    views = layered_views(photos, rng)
    for evidence, weight in fits_of(matcher, views.images):
        errors = np.linalg.norm(
            warp_points(evidence.overlap, evidence.matrix) - views.truth(evidence.overlap), axis=1
        )
        if np.isfinite(errors).any():
            yield evidence.signals(), np.array([np.nanmedian(errors)]), weight


def fitted_weights(cases: list[Case]) -> dict[str, np.ndarray]:
    return fit_error_model(cases, TOLERANCES, 4, 1e-4).weights("transform")


def main() -> None:
    parser = ArgumentParser(description="Fit a transform's error, on synthetic views and on real ones.")
    parser.add_argument("--data", action="append", required=True, help="photos, as for `certmatch train`")
    parser.add_argument(
        "--pairs", action="append", type=Path, required=True, help="its every third pair is used"
    )
    parser.add_argument("--out", type=Path, required=True, help="the scene model, to which it adds")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    weights = read_weights(arguments.out)
    match, transfer, related = (Scorer.from_weights(weights, name) for name in ("match", "carry", "related"))
    unused = ErrorModel(related, related)
    matcher = SceneMatcher(
        Loader().backbone(DEFAULT_BACKBONE), SceneScorers(match, transfer, related, unused)
    )
    pairs = [pair for path in arguments.pairs for pair in read_scene_pairs(path) if pair.is_for_tuning]
    sets = [[one.path for one in read_dataset(source).instances("trainval")] for source in arguments.data]
    sets += [[path for pair in pairs for path in pair.paths]] * len(sets)

    def photo() -> Image.Image:
        paths = sets[rng.integers(len(sets))]
        image = Image.open(paths[rng.integers(len(paths))]).convert("RGB")
        return ImageOps.contain(image, (min(int(rng.uniform(*SIDES)), 2 * max(image.size)),) * 2)

    cases = [case for pair in tqdm(pairs, "real pairs", disable=None) for case in real_cases(matcher, pair)]
    for _ in trange(SYNTHETIC, desc="synthetic pairs", disable=None):
        cases += synthetic_cases(matcher, [photo() for _ in range(3)], rng)
    save_checkpoint(arguments.out, read_description(arguments.out), weights | fitted_weights(cases))


if __name__ == "__main__":
    main()
