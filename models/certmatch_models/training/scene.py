"""Fits the confidence of the model `scene`: `python -m certmatch_models.training.scene --help`."""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm, trange

from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE
from certmatch_models.catalogue.checkpoint import BACKBONE_HASH, Description, save_checkpoint
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.catalogue.entries import SCENE_MODEL
from certmatch_models.datasets.detectors import detected
from certmatch_models.datasets.layers import layered_views
from certmatch_models.datasets.layouts import read_dataset
from certmatch_models.datasets.protocols import by_kind
from certmatch_models.datasets.scene_pairs import ScenePair, read_scene_pairs
from certmatch_models.datasets.warps import warp_points
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import Loader
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_models.scene.fitting import Fit
from certmatch_models.scene.matcher import RIGHT_WITHIN
from certmatch_models.scene.pipeline import find_fit
from certmatch_models.scene.signals import match_signals, related_signals, warp_signals
from certmatch_models.training.held_out import TRAINED_ON, digests
from certmatch_models.training.scorer_fit import Case, fit_scorer

SYNTHETIC, UNRELATED, SIDES = 200, 60, (400, 800)
REAL_WEIGHT, MOST_POINTS = 3.0, 400  # of a pair against a synthetic one; and of its points in a case
DETECTIONS = (("SIFT", 500), ("SIFT", 2000), ("ORB", 1000), ("corners", 1000))
NOISE = DefaultNoise(
    counts=(100, 2000), sigmas=(0.25, 0.15)
)  # larger ones lose the headline on the tuning pairs

Truth = Callable[[np.ndarray], np.ndarray]
"""Points (k, 2) of a, on b; NaN where they do not show there."""


@dataclass
class Cases:
    backbone: Backbone
    rng: np.random.Generator
    by_scorer: dict[str, list[Case]] = field(default_factory=lambda: defaultdict(list))

    def fit_of(self, images: tuple[Image.Image, Image.Image], is_one_scene: bool) -> Fit | None:
        fit = find_fit(View.whole(images[0]), View.whole(images[1]), self.backbone)
        if is_one_scene or fit is None or fit.is_rough:
            weight = 1.0 if is_one_scene else SYNTHETIC / UNRELATED
            self.by_scorer["related"].append((related_signals(fit), np.array([is_one_scene]), weight))
        return fit

    def add_dense(
        self, fit: Fit, images: tuple[Image.Image, Image.Image], truth: Truth, weight: float
    ) -> None:
        for detector, count in DETECTIONS:
            a, b = (detected(image, detector, count) for image in images)
            self.add_points(fit, a, b, truth(a), images[1], weight / len(DETECTIONS))
        anywhere = self.rng.uniform(0, images[0].size, (MOST_POINTS, 2))
        self.add_points(fit, anywhere, anywhere[:0], truth(anywhere), images[1], weight / 3)

    def add_real(self, pair: ScenePair) -> None:
        images = pair.images()
        if (fit := self.fit_of(images, True)) is None:
            return
        if pair.homography is not None:
            weight = REAL_WEIGHT if pair.kind == "planar" else 1
            self.add_dense(fit, images, partial(warp_points, homography=pair.homography), weight)
        else:
            a, b = pair.landmarks[0], detected(images[1], "corners", 2000)
            self.add_points(fit, a, b, pair.landmarks[1], images[1], min(len(a) / 20, REAL_WEIGHT))

    def add_points(
        self, fit: Fit, a: np.ndarray, b: np.ndarray, truth: np.ndarray, image_b: Image.Image, weight: float
    ) -> None:
        if not len(a):
            return
        landed, some = fit.warp(a), self.rng.random(len(a)) < MOST_POINTS / len(a)
        asked = some & View.whole(image_b).holds(landed)
        right = np.linalg.norm(landed - truth, axis=1) < RIGHT_WITHIN
        self.by_scorer["carry"].append(
            (warp_signals(fit, a[asked]), right[asked], weight * asked.sum() / some.sum())
        )
        partners = fit.rule.match(a[None], b[None])[0] if len(b) else np.full(len(a), UNMATCHED)
        if (matched := partners != UNMATCHED).any():
            starts, ends = a[matched], b[partners[matched]]
            right = np.linalg.norm(ends - truth[matched], axis=1) < RIGHT_WITHIN
            self.by_scorer["match"].append((match_signals(fit, starts, ends), right, weight))


def gather(photo_sets: list[list[Path]], pairs: list[ScenePair], backbone: Backbone) -> dict[str, list[Case]]:
    cases = Cases(backbone, rng := np.random.default_rng(0))
    kinds = len(photo_sets)
    photo_sets = [*photo_sets, *[[path for pair in pairs for path in pair.paths]] * (kinds // 2)]

    def photo(paths: list[Path]) -> Image.Image:
        image = Image.open(paths[rng.integers(len(paths))]).convert("RGB")
        return ImageOps.contain(image, (min(int(rng.uniform(*SIDES)), 2 * max(image.size)),) * 2)

    for pair in tqdm(pairs, "real pairs", disable=None):
        cases.add_real(pair)
    for _ in trange(SYNTHETIC, desc="synthetic pairs", disable=None):
        views = layered_views([photo(photo_sets[i]) for i in rng.integers(len(photo_sets), size=3)], rng)
        if fit := cases.fit_of(views.images, True):
            cases.add_dense(fit, views.images, views.truth, 1)
    for index in trange(UNRELATED, desc="other pairs", disable=None):
        # Most are of one kind, since two faces may share their outline.
        first, second = (photo_sets[i] for i in rng.choice(kinds, 2, replace=False))
        a, b = rng.choice(len(first), 2, replace=False)
        images = photo([first[a]]), photo([first[b]] if index % 4 else second)
        # Two objects may stand before one background, so only a rough warp is taken to be wrong.
        if (fit := cases.fit_of(images, False)) and fit.is_rough:
            cases.add_dense(fit, images, lambda points: points * np.nan, 1)
    return cases.by_scorer


def main() -> None:
    parser = ArgumentParser(description="Fit the confidence of `scene` on synthetic views, and on real ones.")
    parser.add_argument("--data", action="append", required=True, help="photos, as for `certmatch train`")
    parser.add_argument(
        "--pairs", action="append", type=Path, required=True, help="its every third pair is used"
    )
    parser.add_argument("--out", type=Path, required=True)
    arguments, backbone = parser.parse_args(), Loader().backbone(DEFAULT_BACKBONE)
    datasets = [read_dataset(one) for one in arguments.data]
    pairs = [pair for path in arguments.pairs for pair in read_scene_pairs(path) if pair.is_for_tuning]
    kinds = [members for one in datasets for members in by_kind(one.instances("trainval")).values()]
    cases = gather([sorted({one.path for one in members}) for members in kinds], pairs, backbone)
    weights = fit_scorer(cases.pop("related"), hidden=2, decay=1e-4).weights("related")
    weights |= {key: one for name in cases for key, one in fit_scorer(cases[name]).weights(name).items()}
    training = {
        "data": [one.name for one in datasets],
        "split": "trainval",
        TRAINED_ON: sorted(digests([one for dataset in datasets for one in dataset.instances("trainval")])),
        "pairs": [pair.name for pair in pairs],
        BACKBONE_HASH: backbone.file_hash,
    }
    save_checkpoint(
        arguments.out, Description(backbone.name, SCENE_MODEL, training=training, noise=NOISE), weights
    )


if __name__ == "__main__":
    main()
