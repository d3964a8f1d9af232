"""Fits how far off transferred points are: `python -m research.fit_landmarks --help`."""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from certmatch_models.catalogue.checkpoint import read_description, read_weights, save_checkpoint
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.view import View
from certmatch_models.geometry import warp_points
from certmatch_models.landmarks.detector import Detector
from certmatch_models.landmarks.encoded import Encoded, Template
from certmatch_models.landmarks.locating import locate
from certmatch_models.landmarks.model import rotations_of
from certmatch_models.landmarks.network import PartDescriptors
from certmatch_models.training.datasets.instances import FRAME, Instance
from certmatch_models.training.datasets.layouts import read_dataset
from certmatch_models.training.datasets.protocols import by_kind
from certmatch_models.training.datasets.warps import random_homography, rotating, warp_image
from certmatch_models.training.held_out import CALIBRATED_ON, digests, with_names
from research.scorer_fit import Case, Recipe, fit_error_model, fit_scorer, weights_of
from research.train_transfer import caching_backbone, kinds_of, train_descriptors

FOLDS, STAND_IN_IMAGES, STAND_IN_STEPS = 2, 300, 700
OBJECTS, COPIES, ROTATED, TARGETS = 30, 3, 10, 10  # of each kind, and the last for each set of templates
TEMPLATE_COUNTS = (1, 1, 1, 1, 1, 2, 3, 5, 10, 20)
COPY_WARP, COPY_WEIGHT, SPECIMEN_WEIGHT = 0.3, 2, 3
TOLERANCES = np.geomspace(0.002, 0.3, 12)  # of the box's longer side


def cases_of(objects: list[Instance], backbone: Backbone, network: PartDescriptors) -> Iterator[Case]:
    """An outcome is an error as a share of the box, or NaN for a landmark that has no label there."""
    rng = np.random.default_rng(0)

    def template(view: View, points: np.ndarray, quarters: int = 0) -> Template:
        image = Encoded.of(view, quarters, backbone, network)
        return Template(image, image.pose.to_unit(points))

    def case(target: Template, members: list[Template], detector: Detector, weight: float) -> Case:
        found, asked = locate(target.image, members, detector), np.any([one.has for one in members], axis=0)
        errors = np.linalg.norm((found.points - target.points) * target.image.pose.shape, axis=1)
        signals = {name: np.broadcast_to(one, asked.shape)[asked] for name, one in found.signals.items()}
        return {**signals}, errors[asked], weight

    every = [template(one.view(), one.keypoints) for one in objects]
    for count in TEMPLATE_COUNTS:
        shuffled = [every[i] for i in rng.permutation(len(every))]
        members = shuffled[: min(count, len(every) - TARGETS)]
        detector = Detector.of(members)
        yield from (case(one, members, detector, 1) for one in shuffled[-TARGETS:])
    for one, own in zip(objects[:COPIES], every, strict=False):
        view = one.view()
        crop = view.image.resize((round(view.extent[0]), round(view.extent[1])), box=view.box)
        homography = random_homography(crop.size, rng, COPY_WARP)
        copy = template(
            View.whole(warp_image(crop, homography)), warp_points(own.points * crop.size, homography)
        )
        copy = replace(
            copy, points=np.where((np.abs(copy.points - 0.5) < 0.5).all(1)[:, None], copy.points, np.nan)
        )
        yield case(copy, [own], Detector.of([own]), COPY_WEIGHT)
    for one, other, own in zip(objects[-ROTATED:], objects, every, strict=False):
        (view, points), homography = one.framed, rotating(FRAME, rng.uniform(0, 2 * np.pi))
        view = View.whole(warp_image(view.image, homography))
        of_a, of_b = rotations_of(other.view(), view, backbone)[0]
        rotated = template(view, warp_points(points, homography), (of_b - of_a) % 4)
        yield case(rotated, [own], Detector.of([own]), 1)


def fitted_weights(cases: list[Case]) -> dict[str, np.ndarray]:
    shown: list[Case] = []
    for signals, errors, weight in cases:
        known = np.isfinite(errors)
        shown.append(({name: np.asarray(one)[known] for name, one in signals.items()}, errors[known], weight))
    visible = fit_scorer(
        [(one, np.isfinite(errors), weight) for one, errors, weight in cases], Recipe(4, 1e-3)
    )
    model = fit_error_model(shown, TOLERANCES, Recipe(6, 3e-4))
    return weights_of(model, "errors") | weights_of(visible, "visible")


def main() -> None:
    parser = ArgumentParser(description="Fit the transfer model's error radius, on kinds that were left out.")
    parser.add_argument("--data", action="append", required=True, help="that the descriptors trained on")
    parser.add_argument(
        "--specimens", required=True, help=f"rigid ones, of which the first {OBJECTS} are used"
    )
    parser.add_argument("--out", type=Path, required=True, help="the transfer model, to which it adds")
    arguments, backbone, rng = parser.parse_args(), caching_backbone(), np.random.default_rng(0)
    datasets = [read_dataset(one) for one in arguments.data]
    kinds = {
        kind: group for one in datasets for kind, group in kinds_of(one, backbone, STAND_IN_IMAGES).items()
    }
    objects = by_kind([instance for one in datasets for instance in one.instances("trainval")])
    every = read_dataset(arguments.specimens)
    specimens = sorted(
        {*every.instances("trainval"), *every.instances("test")}, key=lambda one: one.path.name
    )
    categories, cases = sorted({group[0].category for group in objects.values()}), list[Case]()
    for fold in range(FOLDS):
        left_out = [kind for kind, group in objects.items() if group[0].category in categories[fold::FOLDS]]
        rest = {kind: group for kind, group in kinds.items() if kind not in left_out}
        stand_in = train_descriptors(rest, backbone.spec.widths, STAND_IN_STEPS)
        for kind in tqdm(left_out, "kinds", disable=None):
            chosen = [objects[kind][i] for i in rng.permutation(len(objects[kind]))[:OBJECTS]]
            cases += cases_of([one for one in chosen if one.labelled.any()], backbone, stand_in)
        rigid = cases_of(specimens[:OBJECTS], backbone, stand_in)
        cases += [(signals, errors, weight * SPECIMEN_WEIGHT / FOLDS) for signals, errors, weight in rigid]
    described = read_description(arguments.out)
    training = with_names(described.training, CALIBRATED_ON, digests(specimens[:OBJECTS]))
    weights = read_weights(arguments.out) | fitted_weights(cases)
    save_checkpoint(arguments.out, replace(described, training=training), weights)


if __name__ == "__main__":
    main()
