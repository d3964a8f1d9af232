"""Fits how far off transferred points are: `python -m research.fit_landmarks --help`."""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from certmatch_models.catalogue.checkpoint import read_description, read_weights, save_checkpoint
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.view import View
from certmatch_models.geometry import inside, warp_points
from certmatch_models.landmarks.encoded import Encoder, Picture
from certmatch_models.landmarks.locating import Locator
from certmatch_models.landmarks.model import TransferModel
from certmatch_models.landmarks.network import PartDescriptors
from certmatch_models.landmarks.templates import locator_for
from certmatch_models.training.datasets.instances import Instance
from certmatch_models.training.datasets.layouts import read_dataset
from certmatch_models.training.datasets.protocols import by_kind
from certmatch_models.training.datasets.warps import random_homography, rotated_view, warp_image
from certmatch_models.training.held_out import CALIBRATED_ON, digests, with_names
from research.scorer_fit import Case, Recipe, fit_error_model, fit_scorer, weights_of
from research.synthetic.creatures import creatures
from research.train_transfer import caching_backbone, kinds_of, train_descriptors

FOLDS, STAND_IN_IMAGES, STAND_IN_STEPS = 2, 300, 700
OBJECTS, COPIES = 30, 3  # of each kind
TARGETS, ROTATED = 10, 2  # for each set of templates, and how many of those lie at any angle
TEMPLATE_COUNTS = (1, 1, 1, 1, 1, 2, 3, 5, 10, 20)
COPY_WARP, COPY_WEIGHT, SPECIMEN_WEIGHT = 0.3, 2, 3
CREATURES, CREATURE_COUNTS = 4, (1, 1, 1, 3)  # drawn kinds, and their numbers of templates
SURE_POSE = 0.9  # a probability; a landmark whose pose is less sure gets its radius from that
TOLERANCES = np.geomspace(0.002, 0.3, 12)  # of the box's longer side


def cases_of(
    objects: list[Instance],
    backbone: Backbone,
    network: PartDescriptors,
    counts: tuple[int, ...] = TEMPLATE_COUNTS,
) -> Iterator[Case]:
    """An outcome is an error as a share of the frame, or NaN for a landmark that has no label there."""
    rng, encoder = np.random.default_rng(0), Encoder(backbone, network)

    def fitted(members: list[Instance]) -> Locator:
        return locator_for(
            encoder, [Picture.of(one.view()) for one in members], [one.keypoints for one in members]
        )

    def case(locator: Locator, view: View, truth: np.ndarray, weight: float = 1) -> Case:
        found = locator(Picture.of(view))
        asked = locator.has & (found.in_its_pose > SURE_POSE)
        errors = np.linalg.norm(found.points - truth, axis=1) / found.estimate.whole.frame.size
        signals = {name: np.broadcast_to(one, asked.shape)[asked] for name, one in found.signals.items()}
        return {**signals}, errors[asked], weight

    for count in counts:
        shuffled = [objects[i] for i in rng.permutation(len(objects))]
        locator = fitted(shuffled[: min(count, len(objects) - TARGETS)])
        for index, one in enumerate(shuffled[-TARGETS:]):
            target = one.view(), one.keypoints
            yield case(
                locator, *(rotated_view(*target, rng.uniform(0, 2 * np.pi)) if index < ROTATED else target)
            )
    for one in objects[:COPIES]:
        view = one.view()
        crop = view.image.resize((round(view.extent[0]), round(view.extent[1])), box=view.box)
        homography = random_homography(crop.size, rng, COPY_WARP)
        truth = warp_points((one.keypoints - view.box[:2]) / view.extent * crop.size, homography)
        truth[~inside(truth, crop.size)] = np.nan
        yield case(fitted([one]), View.whole(warp_image(crop, homography)), truth, COPY_WEIGHT)


def of_creatures(model: TransferModel) -> Iterator[Case]:
    """Without them, two similar pictures would promise small errors on limbs too."""
    with TemporaryDirectory() as folder:
        for seed in range(CREATURES):
            objects = creatures(seed, TARGETS + max(CREATURE_COUNTS), Path(folder))
            for signals, errors, weight in cases_of(objects, model.backbone, model.network, CREATURE_COUNTS):
                yield signals, errors, weight * SPECIMEN_WEIGHT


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
        "--specimens",
        action="append",
        required=True,
        help=f"rigid ones, of which the first {OBJECTS} are used",
    )
    parser.add_argument("--out", type=Path, required=True, help="the transfer model, to which it adds")
    arguments, backbone, rng = parser.parse_args(), caching_backbone(), np.random.default_rng(0)
    datasets = [read_dataset(one) for one in arguments.data]
    kinds = {
        kind: group for one in datasets for kind, group in kinds_of(one, backbone, STAND_IN_IMAGES).items()
    }
    objects = by_kind([instance for one in datasets for instance in one.instances("trainval")])
    specimens = [
        sorted({*one.instances("trainval"), *one.instances("test")}, key=lambda each: each.path.name)[
            :OBJECTS
        ]
        for one in map(read_dataset, arguments.specimens)
    ]
    categories, cases = sorted({group[0].category for group in objects.values()}), list[Case]()
    for fold in range(FOLDS):
        left_out = [kind for kind, group in objects.items() if group[0].category in categories[fold::FOLDS]]
        rest = {kind: group for kind, group in kinds.items() if kind not in left_out}
        stand_in = train_descriptors(rest, backbone.spec.widths, STAND_IN_STEPS)
        for kind in tqdm(left_out, "kinds", disable=None):
            chosen = [objects[kind][i] for i in rng.permutation(len(objects[kind]))[:OBJECTS]]
            cases += cases_of([one for one in chosen if one.labelled.any()], backbone, stand_in)
        rigid = (case for one in specimens for case in cases_of(one, backbone, stand_in))
        cases += [(signals, errors, weight * SPECIMEN_WEIGHT / FOLDS) for signals, errors, weight in rigid]
    cases += of_creatures(TransferModel.from_checkpoint(arguments.out, backbone))
    described = read_description(arguments.out)
    training = with_names(
        described.training, CALIBRATED_ON, digests([each for one in specimens for each in one])
    )
    earlier = read_weights(arguments.out)
    weights = {key: one for key, one in earlier.items() if not key.startswith(("errors.", "visible."))}
    weights |= fitted_weights(cases)
    save_checkpoint(arguments.out, replace(described, training=training), weights)


if __name__ == "__main__":
    main()
