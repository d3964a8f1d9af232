"""Trains the transfer model: `python -m research.train_transfer --help`."""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from tqdm import trange

from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE
from certmatch_models.catalogue.checkpoint import BACKBONE_HASH, Description, Preprocessing, save_checkpoint
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.lookup import look_up
from certmatch_models.features.similarity_fit import cell_centres
from certmatch_models.landmarks.encoded import CROP_SIZE
from certmatch_models.landmarks.model import NETWORK
from certmatch_models.landmarks.network import PartDescriptors
from certmatch_models.landmarks.plan import CellPlan
from certmatch_models.matchers.loading import Loader
from certmatch_models.training.corpus import Example, FeatureExtractor, build_corpus
from certmatch_models.training.datasets.layouts import Dataset, read_dataset
from certmatch_models.training.held_out import TRAINED_ON, digests
from research.scorer_fit import Case, Recipe, fit_scorer, weights_of

IMAGES, STEPS, BATCH, RATE, DECAY = 600, 1300, 6, 3e-3, 0.1
LABEL_SPREAD = 0.03  # of the box
RELATED_PAIRS = 600
PREPROCESSING = Preprocessing(CROP_SIZE)
Kinds = dict[str, list[Example]]


def train_descriptors(kinds: Kinds, widths: tuple[int, ...], steps: int = STEPS) -> PartDescriptors:
    """Each step takes a few objects of one kind, and seeks every label of each in all the others."""
    torch.manual_seed(0)
    rng, network, groups = np.random.default_rng(0), PartDescriptors(widths), list(kinds.values())
    cells = torch.cat(
        [one.feature_map[::4, ::4].flatten(0, 1) for group in groups for one in group[::10]]
    ).float()
    network.to(cells.device).mean, network.spread = cells.mean(dim=0), cells.std(dim=0)
    optimiser = torch.optim.AdamW(
        [one for one in network.parameters() if one.ndim > 1], RATE, weight_decay=DECAY
    )
    optimiser.add_param_group(
        {"params": [one for one in network.parameters() if one.ndim == 1], "weight_decay": 0}
    )
    rate = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, steps, pct_start=0.1)
    sizes = np.array([len(group) for group in groups])
    for _ in trange(steps, desc="training", disable=None):
        group = groups[rng.choice(len(groups), p=sizes / sizes.sum())]
        optimiser.zero_grad()
        _loss(network, [group[i] for i in rng.choice(len(group), BATCH, replace=False)]).backward()
        optimiser.step()
        rate.step()
    return network.eval().requires_grad_(False)


def _loss(network: PartDescriptors, batch: list[Example]) -> torch.Tensor:
    maps = network(torch.stack([one.feature_map for one in batch]).float())
    points = maps.new_tensor(np.stack([one.points for one in batch]))
    shown, points = ((points >= 0) & (points <= 1)).all(dim=2), points.nan_to_num()
    scores = torch.einsum("akc,bnc->abkn", look_up(maps, points), maps.flatten(1, 2)).log_softmax(dim=3)
    apart = (points[:, :, None] - cell_centres(maps.shape[1], maps.device)).square().sum(dim=3)
    wanted = (-apart / (2 * LABEL_SPREAD**2)).clamp(min=-30).softmax(dim=2)
    counted = shown[:, None] & shown & ~torch.eye(len(batch), dtype=torch.bool, device=maps.device)[..., None]
    return -((scores * wanted).sum(dim=3) * counted).sum() / counted.sum().clamp(min=1)


def _plan(network: PartDescriptors, a: Example, b: Example) -> CellPlan:
    first, second = network(torch.stack([a.feature_map, b.feature_map]).float())
    return CellPlan(first, second, network.raw_width)


def _related_cases(network: PartDescriptors, sets: list[Kinds], rng: np.random.Generator) -> Iterator[Case]:
    """As many pairs of one kind as of two kinds from different data sets."""
    groups = [
        (index, kind.partition(":")[0], group)
        for index, one in enumerate(sets)
        for kind, group in one.items()
    ]
    apart = [(a, b) for (i, x, a), (j, y, b) in combinations(groups, 2) if i != j and x != y]
    for index in range(RELATED_PAIRS):
        chosen = apart[rng.integers(len(apart))] if index % 2 else [groups[index // 2 % len(groups)][2]] * 2
        a, b = (group[rng.integers(len(group))] for group in chosen)
        yield {**_plan(network, a, b).overall}, np.array([index % 2 == 0]), 1.0


def kinds_of(dataset: Dataset, backbone: Backbone, images: int = IMAGES) -> Kinds:
    instances, kinds = dataset.instances("trainval"), defaultdict(list)
    extractor = FeatureExtractor(backbone, PREPROCESSING)
    for one in build_corpus(instances, extractor, min(images, 2 * len(instances)), 0).objects:
        kinds[one.category].append(one)
    return kinds


def caching_backbone() -> Backbone:
    return Loader(cache_dir=Path.home() / ".cache/certmatch/features").backbone(DEFAULT_BACKBONE)


def main() -> None:
    parser = ArgumentParser(description="Train the transfer model's descriptors, and fit `related`.")
    parser.add_argument(
        "--data", action="append", required=True, help="as for `certmatch train`; two or more"
    )
    parser.add_argument("--out", type=Path, required=True)
    arguments, rng, backbone = parser.parse_args(), np.random.default_rng(0), caching_backbone()
    datasets = [read_dataset(one) for one in arguments.data]
    sets = [kinds_of(one, backbone) for one in datasets]
    kinds = {kind: group for members in sets for kind, group in members.items()}
    network = train_descriptors(kinds, backbone.spec.widths)
    weights = {NETWORK + key: one.cpu().contiguous().numpy() for key, one in network.state_dict().items()}
    weights |= weights_of(fit_scorer([*_related_cases(network, sets, rng)], Recipe(2)), "related")
    training = {
        "data": [one.name for one in datasets],
        "split": "trainval",
        TRAINED_ON: sorted(digests([one for dataset in datasets for one in dataset.instances("trainval")])),
        BACKBONE_HASH: backbone.file_hash,
    }
    save_checkpoint(
        arguments.out,
        Description(backbone.name, "transfer", training=training, preprocessing=PREPROCESSING),
        weights,
    )


if __name__ == "__main__":
    main()
