"""`train --from`: fine-tune a model, calibrate it by cross-validation, and say whether it is any better."""

from argparse import Namespace
from copy import deepcopy
from dataclasses import asdict, replace

from certmatch_app.training import calibrations
from certmatch_app.training.calibrations import Subject
from certmatch_app.training.labelled_data import load_model, settings_from
from certmatch_models.matchers.architectures import save_network
from certmatch_models.matchers.network import Trainable
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.training import fine_tuning
from certmatch_models.training.corpus import FeatureExtractor
from certmatch_models.training.datasets.instances import Instance
from certmatch_models.training.datasets.layouts import read_dataset
from certmatch_models.training.evaluation.comparison import Comparison, compare
from certmatch_models.training.held_out import (
    CLASSES,
    LEAST_PHOTOS,
    TRAINED_ON,
    digests,
    folds_of,
    in_content_order,
    trained_on,
    with_names,
)

FOLDS = 3
# As `calibrate`'s flags would set them, cut to what a few photos can tell apart.
CALIBRATION = {"pairs": 30, "samples": 50, "dense": [], "objective": "guaranteed"}
COMPARED_PAIRS = 300


def run(arguments: Namespace) -> None:
    for flag in ("architecture", "backbone", "without", "training_crop", "dense_plan"):
        if getattr(arguments, flag):
            raise ValueError(f"--{flag.replace('_', '-')} does not go with --from")
    parent = load_model(arguments.parent)
    matcher, described = parent.matcher, parent.model.description
    if not isinstance(matcher, NetworkMatcher) or not isinstance(matcher.network, Trainable):
        raise ValueError(f"{parent.model.name} has no weights to fine-tune; try --from otgm")
    shape, settings = settings_from(arguments, *fine_tuning.default_settings(matcher.network, parent.model))
    start = fine_tuning.with_settings(matcher.network, matcher.backbone, shape)

    datasets, split = [read_dataset(source) for source in arguments.data], arguments.split or "trainval"
    instances = in_content_order([instance for one in datasets for instance in one.instances(split)])
    if len(photos := digests(instances)) < LEAST_PHOTOS:
        raise ValueError(
            f"there are {len(photos)} different photos, and it takes {LEAST_PHOTOS} to hold some back"
        )
    extractor = FeatureExtractor(matcher.backbone, described.preprocessing)
    corpus = fine_tuning.corpus_of(instances, extractor, arguments.images, arguments.warps or 0)

    def tuned(without: list[Instance]) -> Trainable:
        return fine_tuning.fine_tune(deepcopy(start), corpus.only(lambda one: one not in without), settings)

    subjects = [
        Subject(
            replace(parent, matcher=NetworkMatcher(extractor.backbone, tuned(fold), extractor.preprocessing)),
            [fold],
        )
        for fold in folds_of(instances, FOLDS, arguments.seed)
    ]
    flags = Namespace(**CALIBRATION, seed=arguments.seed)
    noise = calibrations.keypoint_noise(subjects, described.noise, flags)
    confidence = calibrations.confidence(subjects, described.confidence, flags)

    record = described.training | asdict(settings) | {"from": parent.model.weights_hash, "split": split}
    record["data"] = [*described.training.get("data", []), *(one.name for one in datasets)]
    record = with_names(with_names(record, TRAINED_ON, photos), CLASSES, {one.category for one in instances})
    save_network(
        arguments.out,
        tuned([]),
        extractor.backbone,
        record,
        noise=noise,
        preprocessing=extractor.preprocessing,
        confidence=confidence,
    )
    print(f"Wrote {arguments.out}, trained on all {len(photos)} photos.")

    if known := digests(
        [i for one in datasets for i in trained_on(described.training, one, one.instances(split))]
    ):
        print(f"{parent.model.name} had trained on {len(known)} of them, which flatters both figures below.")
    trials = calibrations.class_trials(subjects, COMPARED_PAIRS, arguments.seed)
    if not trials:
        print("No two held-back objects share two points, so the new model could not be scored.")
        return
    result = compare(matcher, trials)
    print(f"Accuracy on {calibrations.rests_on([pair for _, pair in trials])}, held back a third at a time:")
    print(f"  before {result.before:.1%}\n  after  {result.after:.1%}")
    print(verdict(result, parent.model.name))


def verdict(result: Comparison, parent: str) -> str:
    gain, margin = 100 * (result.after - result.before), 200 * result.standard_error
    change = f"{gain:.1f} points, give or take {margin:.1f}"
    if gain <= 0:
        return f"The new model is no better than {parent} on these photos. Keep {parent}, or label more."
    if gain <= margin:
        return f"The new model is no better than {parent} for certain: it gains {change}."
    return f"The new model is better than {parent}, by {change}."
