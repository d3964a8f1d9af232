"""The command chooses the photos and the checkpoint. calibrations.py and guarantee.py do the measuring."""

import json
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

from certmatch.cli import ABSTAINED
from certmatch_app.training import calibrations
from certmatch_app.training.calibrations import Subject
from certmatch_app.training.guarantee import prove_precision
from certmatch_app.training.labelled_data import caching_registry, check_out, load_model
from certmatch_models.catalogue.checkpoint import Description, read_description, read_weights, save_checkpoint
from certmatch_models.catalogue.entries import Model
from certmatch_models.catalogue.trust import ConfidenceWeights
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.training.confidence_fit import FIRST_WEIGHTS
from certmatch_models.training.datasets.layouts import Dataset, read_dataset
from certmatch_models.training.held_out import (
    CALIBRATED_ON,
    CLASSES,
    LEAST_PHOTOS,
    digests,
    not_trained_on,
    with_names,
)
from certmatch_worker.engine.registry import ModelRegistry

AMPLE_PHOTOS = 20


def run(arguments: Namespace) -> int:
    datasets, registry = [read_dataset(source) for source in arguments.data], caching_registry()
    loaded = [load_model(name, registry) for name in arguments.model]
    model = loaded[0].model
    out = _destination(arguments, model)
    source = out if out and out.exists() else model.checkpoint
    before = read_description(source) if source else model.description

    if arguments.precision:
        if len(loaded) > 1 or not out:
            raise ValueError("--precision takes one model with a checkpoint; for a shipped one, name --out")
        if not _is_the_same_model(model, source):
            raise ValueError(f"{out} holds another model, for which this test would prove nothing")
        guarantee = prove_precision(loaded[0], datasets, arguments)
        if guarantee is None:
            return ABSTAINED
        after = replace(model.description, guarantee=guarantee)
    else:
        after = _calibrated(before, loaded, datasets, registry, arguments)

    if out and source and (after != before or source != out):
        save_checkpoint(out, after, read_weights(source))
        print(
            f"Stored in {out}." if after != before else f"Wrote {out}, as an unchanged copy of {model.name}."
        )
    elif after == before:
        print("Nothing was changed.")
    else:
        advice = "Send it as `noise`." if model.plug_in else "Name a new one with --out."
        print(f"Not stored: {model.name} has no checkpoint of yours. {advice}")
    return 0


def _destination(arguments: Namespace, model: Model) -> Path | None:
    out: Path | None = arguments.out
    if len(arguments.model) > 1 and not (out and out.exists()):
        raise ValueError("several models are stand-ins for one more, which --out must name")
    if out is None:
        return None if model.is_shipped else model.checkpoint
    check_out(out)
    if model.plug_in and not out.exists():
        raise ValueError(f"{model.name} is a plug-in, which has no checkpoint to copy to {out}")
    return out


def _is_the_same_model(model: Model, other: Path | None) -> bool:
    if model.checkpoint is None or other is None:
        return False
    ours, theirs = (
        (
            replace(read_description(path), guarantee=None),
            {k: v.tobytes() for k, v in read_weights(path).items()},
        )
        for path in (model.checkpoint, other)
    )
    return ours == theirs


def _calibrated(
    before: Description,
    loaded: list[LoadedModel],
    datasets: list[Dataset],
    registry: ModelRegistry,
    arguments: Namespace,
) -> Description:
    after, used = before, set()
    if not arguments.confidence:
        subjects = [_subject(one, datasets, arguments.split, may_have_trained=True) for one in loaded]
        search = calibrations.pixel_noise if arguments.pixels else calibrations.keypoint_noise
        after = replace(after, noise=search(subjects, before.noise, arguments))
        print(json.dumps(asdict(after.noise)))
        used |= calibrations.photos_used(subjects)
    lacks_one = (
        before.confidence is None and not arguments.pixels and isinstance(loaded[0].matcher, NetworkMatcher)
    )
    if arguments.confidence or lacks_one:
        subjects = [_subject(one, datasets, arguments.split, may_have_trained=False) for one in loaded]
        fitted = calibrations.confidence(
            subjects, before.confidence or _borrowed(before, registry), arguments
        )
        after = replace(after, confidence=fitted or before.confidence)
        used |= calibrations.photos_used(subjects)
    if after == before:
        return before
    if before.guarantee and not arguments.pixels:
        print("The model has changed, so its precision guarantee is dropped. Run --precision again.")
        after = replace(after, guarantee=None)
    return replace(after, training=with_names(after.training, CALIBRATED_ON, used))


def _subject(loaded: LoadedModel, datasets: list[Dataset], split: str, may_have_trained: bool) -> Subject:
    """The validation photos that the model did not train on, or where those are few, all such photos."""
    record, name = loaded.model.description.training, loaded.model.name
    if split == "unseen":
        if record.get("data") and CLASSES not in record:
            raise ValueError(f"{name} does not record its classes, so it has no --split unseen")
        known = record.get(CLASSES, [])
        return Subject(
            loaded, [[i for i in one.instances("trainval") if i.category not in known] for one in datasets]
        )
    for part, enough in (("val", AMPLE_PHOTOS), ("trainval", LEAST_PHOTOS)):
        fresh = [not_trained_on(record, one, one.instances(part)) for one in datasets]
        if sum(len(digests(instances)) for instances in fresh) >= enough:
            return Subject(loaded, fresh)
    everything = [one.instances("trainval") for one in datasets]
    if not may_have_trained or fresh == everything:
        return Subject(loaded, fresh)
    print(f"{name} trained on these photos, so its sigma may come out too large. Certificates stay valid.")
    return Subject(loaded, everything)


def _borrowed(description: Description, registry: ModelRegistry) -> ConfidenceWeights | None:
    """`related` does not depend on the matcher, so that of a shipped model which sees alike will do."""
    for entry in registry.entries.values():
        other = entry.read().description if entry.is_built_in else None
        if (
            other
            and other.confidence
            and (other.backbone, other.preprocessing) == (description.backbone, description.preprocessing)
        ):
            return ConfidenceWeights(other.confidence.related, FIRST_WEIGHTS)
    return None
