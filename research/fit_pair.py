"""Fits the analysis of a pair of images: `python -m research.fit_pair --help`."""

import pickle
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from certmatch_models.calibration.errors import ErrorModel
from certmatch_models.calibration.scorer import Scorer
from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE
from certmatch_models.catalogue.checkpoint import BACKBONE_HASH, Description, save_checkpoint
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.catalogue.entries import SCENE_MODEL, TRANSFER_WEIGHTS
from certmatch_models.landmarks.model import TransferModel
from certmatch_models.matchers.loading import Loader
from certmatch_models.training.datasets.instances import Instance
from certmatch_models.training.datasets.layouts import Dataset, read_dataset
from certmatch_models.training.datasets.protocols import by_kind
from certmatch_models.training.datasets.scene_pairs import ScenePair, read_scene_pairs
from certmatch_models.training.held_out import TRAINED_ON, digests
from research.pair_cases import Lesson
from research.pair_examples import Example, Sources, has_its_own_scene
from research.scorer_fit import Case, Recipe, fit_error_model, fit_scorer, weights_of
from research.synthetic.decoys import COMMON

SPECIMENS, SPECIMEN_TURNS = 30, 3  # the first so many of a set, and how often it is drawn from beside a class
TOLERANCES = np.geomspace(0.03, 40, 14)  # pixels
WRONG_WEIGHT = 5  # without it, the verdict is too bold on kinds that were left out
PLACE_WEIGHT = 0.2  # of wrong answers, most of which a model itself knows to doubt
# Whatever the pictures show, more of these can only speak for a hypothesis, or against it.
FOR = "peak", "lead", "margin", "significance", "sift_on_plane", "tiles_agreeing"
AGAINST = "ridge", "deficit", "offset"
# Larger sigmas lose the headline on the tuning pairs.
NOISE = DefaultNoise(counts=(100, 2000), sigmas=(0.25, 0.15))

Lessons = Sequence[tuple[str, list[tuple[str, Case]]]]
"""For each example: its kind, and its cases with their scorers' names."""


def sources_of(
    classes: list[list[Instance]], specimens: list[list[Instance]], pairs: list[ScenePair]
) -> Sources:
    views = defaultdict[str, list[Path]](list)
    for pair in filter(has_its_own_scene, pairs):
        views[pair.kind.partition("_")[0]] += pair.paths
    sets = defaultdict[tuple[str, ...], list[Path]](list)
    for members in classes:
        sets[members[0].point_names] += sorted({one.path for one in members})
    return Sources([*views.values(), *sets.values()], classes + specimens * SPECIMEN_TURNS, pairs)


def lesson_of(
    draw: Callable[[], Example], transfer: TransferModel, kept: Path
) -> tuple[str, list[tuple[str, Case]]]:
    if not kept.exists():
        example = draw()
        kept.write_bytes(pickle.dumps((example.kind, [*Lesson.of(example, transfer).cases()])))
    return pickle.loads(kept.read_bytes())


def _weight_of(kind: str) -> int:
    """Roughly by how often callers send such pairs."""
    return 5 if kind.startswith(("real", "two of")) else 3 if kind in COMMON | {"plain", "depth"} else 1


def fitted_weights(lessons: Lessons, names: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """Of the scorers with those names, or of all."""
    cases = defaultdict(list)
    for kind, own in lessons:
        for name, (signals, outcomes, weight) in own:
            cases[name].append((signals, outcomes, weight * _weight_of(kind)))
    fits: dict[str, Callable[[], Scorer | ErrorModel]] = {
        "hypothesis": lambda: fit_scorer(
            cases["hypothesis"], Recipe(24, 3e-5, 0.28, 6, 4000, FOR, AGAINST), WRONG_WEIGHT
        ),
        "related": lambda: fit_scorer(cases["related"], Recipe(24, 5e-5, 0.25, 3, 4000)),
        "place": lambda: fit_scorer(cases["place"], Recipe(24, 5e-5, 0.25, 3, 4000), PLACE_WEIGHT),
        "match": lambda: fit_scorer(cases["match"], Recipe(24, 1e-5, 0.05, 2, 5000)),
        "point": lambda: fit_error_model(cases["point"], TOLERANCES, Recipe(16, 1e-4, 0.2, 2, 4000), True),
        "transform": lambda: fit_error_model(cases["transform"], TOLERANCES, Recipe(8, 5e-4, 0.3, 3), True),
    }
    return {key: one for name in names or fits for key, one in weights_of(fits[name](), name).items()}


def first_specimens(datasets: list[Dataset]) -> list[list[Instance]]:
    return [sorted(one.instances("trainval"), key=lambda one: one.path.name)[:SPECIMENS] for one in datasets]


def parser_for(description: str) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--data", action="append", required=True, help="objects, as for `certmatch train`")
    parser.add_argument("--specimens", action="append", required=True, help=f"the first {SPECIMENS} are used")
    parser.add_argument(
        "--pairs", action="append", type=Path, required=True, help="its every third pair is used"
    )
    parser.add_argument(
        "--cases", type=Path, required=True, help="a folder to keep them in, and to go on from"
    )
    parser.add_argument("--out", type=Path, required=True)
    return parser


def main() -> None:
    parser = parser_for("Fit the analysis of a pair, on generated pairs and on real ones.")
    arguments, backbone = parser.parse_args(), Loader().backbone(DEFAULT_BACKBONE)
    datasets, rigid = ([read_dataset(one) for one in some] for some in (arguments.data, arguments.specimens))
    classes = [members for one in datasets for members in by_kind(one.instances("trainval")).values()]
    specimens = first_specimens(rigid)
    pairs = [pair for path in arguments.pairs for pair in read_scene_pairs(path) if pair.is_for_tuning]
    transfer = TransferModel.from_checkpoint(TRANSFER_WEIGHTS, backbone)
    arguments.cases.mkdir(parents=True, exist_ok=True)
    draws = tqdm(sources_of(classes, specimens, pairs).examples(), "pairs", disable=None)
    lessons = [lesson_of(draw, transfer, arguments.cases / f"{i}.pickle") for i, draw in enumerate(draws)]
    training = {
        "data": [one.name for one in datasets + rigid],
        "split": "trainval",
        TRAINED_ON: sorted(digests([one for members in classes + specimens for one in members])),
        "pairs": [pair.name for pair in pairs],
        BACKBONE_HASH: backbone.file_hash,
    }
    description = Description(backbone.name, SCENE_MODEL, training=training, noise=NOISE)
    save_checkpoint(arguments.out, description, fitted_weights(lessons))


if __name__ == "__main__":
    main()
