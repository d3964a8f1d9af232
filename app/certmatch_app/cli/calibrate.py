import json
from argparse import Namespace
from dataclasses import asdict, replace

from certmatch_app.cli.research import load_model
from certmatch_models.catalogue.checkpoint import read_description, read_weights, save_checkpoint
from certmatch_models.datasets.layouts import read_dataset
from certmatch_models.datasets.protocols import balanced_pairs, warp_pairs
from certmatch_models.matchers.protocol import PixelMatcher
from certmatch_models.training.calibration import search_noise, search_pixel_sigma
from certmatch_worker.engine.labelled_pairs import certifier_of

FEW_PAIRS = 20  # for dense points and for pixels, where a sample costs far more


def run(arguments: Namespace) -> None:
    datasets, loaded = [read_dataset(source) for source in arguments.data], load_model(arguments.model)
    model = loaded.model
    out = arguments.out or (None if model.is_shipped else model.checkpoint)
    description = read_description(out) if out else model.description
    certifier, few = certifier_of(loaded.matcher), min(FEW_PAIRS, arguments.pairs)

    if arguments.pixels:
        if not isinstance(loaded.matcher, PixelMatcher):
            raise ValueError(f"{model.name} cannot be certified against pixel noise")
        pairs, samples = (
            balanced_pairs(datasets, arguments.split, few, arguments.seed),
            max(arguments.samples // 10, 1),
        )
        noise = replace(
            description.noise, pixel_sigma=search_pixel_sigma(certifier, pairs, samples, arguments.seed)
        )
    else:
        photos = [
            one
            for d in datasets
            for one in d.instances(arguments.split)[
                :: max(len(d.instances(arguments.split)) * len(datasets) // few, 1)
            ]
        ]
        pair_sets = [balanced_pairs(datasets, arguments.split, arguments.pairs, arguments.seed)]
        for count in arguments.dense:
            if count <= model.abilities.max_points:
                pair_sets.append(
                    [pair for pair in warp_pairs(photos, arguments.seed, count) if len(pair.points_a) > 1]
                )
        noise = search_noise(
            certifier, [pairs for pairs in pair_sets if pairs], arguments.samples, arguments.seed
        )
        noise = replace(noise, pixel_sigma=description.noise.pixel_sigma)

    print(json.dumps(asdict(noise)))
    if out:
        save_checkpoint(out, replace(description, noise=noise), read_weights(out))
    print(
        f"Stored in {out}."
        if out
        else f"Not stored: {model.name} has no checkpoint of yours. Send it as `noise`."
    )
