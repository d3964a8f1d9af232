from argparse import Namespace
from dataclasses import asdict, fields, replace
from typing import Any

from pydantic import TypeAdapter

from certmatch_app.cli.research import caching_shelf
from certmatch_models.catalogue.entries import ABILITIES, MAX_POINTS
from certmatch_models.datasets.layouts import read_dataset
from certmatch_models.matchers.architectures import ARCHITECTURES, save_network
from certmatch_models.training.corpus import build_corpus
from certmatch_models.training.loop import train
from certmatch_models.training.settings import TrainingSettings


def run(arguments: Namespace) -> None:
    if arguments.architecture not in ARCHITECTURES:
        raise ValueError(
            f"unknown architecture {arguments.architecture!r}; choose from {', '.join(ARCHITECTURES)}"
        )
    architecture = ARCHITECTURES[arguments.architecture]
    chosen = {"steps": arguments.steps, "seed": arguments.seed} | dict(
        item.partition("=")[::2] for item in arguments.set
    )
    shape, settings = _take(architecture.Settings, chosen), _take(TrainingSettings, chosen)
    abilities = ABILITIES[arguments.architecture]
    settings = replace(settings, partial_share=settings.partial_share * abilities.allow_unmatched)
    if chosen:
        known = ", ".join([*asdict(shape), *asdict(settings)])
        raise ValueError(f"unknown setting {', '.join(chosen)}; there are {known}")
    if not arguments.out.parent.is_dir() or arguments.out.is_dir():
        raise ValueError(f"{arguments.out} must be a file in a folder that exists")

    datasets = [read_dataset(source) for source in arguments.data]
    backbone = caching_shelf().loader.backbone(arguments.backbone)
    # Warps teach dense points, which are beyond a solver with a point limit.
    warps = arguments.warps if abilities.max_points == MAX_POINTS else 0
    corpora = [
        build_corpus(one.instances(arguments.split), backbone, arguments.images, warps) for one in datasets
    ]
    network = train(lambda: architecture(backbone.spec.widths, shape), corpora, settings)
    record = {"data": [one.name for one in datasets], "split": arguments.split, "images": arguments.images}
    save_network(arguments.out, network, backbone, record | {"warps": warps} | asdict(settings))
    print(f"Wrote {arguments.out}. Next, search its noise with `certmatch calibrate`.")


def _take(kind: Any, chosen: dict[str, Any]) -> Any:
    """Settings of that dataclass from the chosen values, which leave `chosen`."""
    own = {field.name: chosen.pop(field.name) for field in fields(kind) if field.name in chosen}
    return TypeAdapter(kind).validate_python(own)
