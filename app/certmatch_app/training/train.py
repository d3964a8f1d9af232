from argparse import Namespace
from dataclasses import asdict, replace

from certmatch_app.training import fine_tune
from certmatch_app.training.labelled_data import caching_registry, check_out, settings_from
from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE
from certmatch_models.catalogue.checkpoint import Preprocessing
from certmatch_models.catalogue.entries import ABILITIES, MAX_POINTS
from certmatch_models.matchers.architectures import ARCHITECTURES, save_network
from certmatch_models.training.corpus import FeatureExtractor, build_corpus
from certmatch_models.training.datasets.layouts import read_dataset
from certmatch_models.training.held_out import CLASSES, TRAINED_ON, digests
from certmatch_models.training.loop import train
from certmatch_models.training.settings import TrainingSettings

WARPS = 120


def run(arguments: Namespace) -> None:
    check_out(arguments.out)
    if arguments.parent:
        fine_tune.run(arguments)
        return
    name, split = arguments.architecture or "otgm", arguments.split or "train"
    if name not in ARCHITECTURES:
        raise ValueError(f"unknown architecture {name!r}; choose from {', '.join(ARCHITECTURES)}")
    architecture, abilities = ARCHITECTURES[name], ABILITIES[name]
    shape, settings, preprocessing = settings_from(
        arguments, architecture.Settings(), TrainingSettings(), Preprocessing()
    )
    settings = replace(settings, partial_share=settings.partial_share * abilities.allow_unmatched)

    if arguments.dense_plan and (name, arguments.backbone or DEFAULT_BACKBONE) != ("otgm", DEFAULT_BACKBONE):
        raise ValueError(f"--dense-plan is for otgm on {DEFAULT_BACKBONE}")

    datasets = [read_dataset(source) for source in arguments.data]
    classes = {instance.category for one in datasets for instance in one.instances(split)}
    if not set(arguments.without) < classes:
        raise ValueError(f"--without must name some, but not all, of {', '.join(sorted(classes))}")
    classes -= set(arguments.without)
    backbone = caching_registry().loader.backbone(arguments.backbone or DEFAULT_BACKBONE)
    extractor = FeatureExtractor(
        backbone, replace(preprocessing, crop_size=arguments.training_crop or preprocessing.crop_size)
    )
    # Warps teach dense points, which are beyond a solver with a point limit.
    warps = (WARPS if arguments.warps is None else arguments.warps) * (abilities.max_points == MAX_POINTS)
    # Classes are left out after the features are made, so that every choice of them shares the cache.
    corpora = [
        build_corpus(one.instances(split), extractor, arguments.images, warps).only(
            lambda i: i.category in classes
        )
        for one in datasets
        if any(instance.category in classes for instance in one.instances(split))
    ]
    network = train(lambda: architecture(backbone.spec.widths, shape), corpora, settings)

    photos = digests([one.source for corpus in corpora for one in corpus.objects if one.source])
    record = {"data": [one.name for one in datasets], "split": split, "images": arguments.images}
    record |= {"warps": warps, "training_crop": extractor.preprocessing.crop_size, **asdict(settings)}
    record |= {CLASSES: sorted(classes), TRAINED_ON: sorted(photos)}
    save_network(
        arguments.out, network, backbone, record, preprocessing=preprocessing, dense_plan=arguments.dense_plan
    )
    print(f"Wrote {arguments.out}. Next, search its noise and fit its confidence with `certmatch calibrate`.")
