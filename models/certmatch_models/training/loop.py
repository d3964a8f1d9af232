"""The training loop, for every architecture."""

from collections.abc import Callable
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from certmatch_models.matchers.losses import disagreement
from certmatch_models.matchers.network import Graph, Trainable
from certmatch_models.training.batches import Batch, BatchSource
from certmatch_models.training.corpus import Corpus
from certmatch_models.training.settings import TrainingSettings


def train(build: Callable[[], Trainable], corpora: list[Corpus], settings: TrainingSettings) -> Trainable:
    """Each step takes one batch of objects from each of its corpora, and every other step one of warps."""
    torch.manual_seed(settings.seed)
    rng = np.random.default_rng(settings.seed)
    network = build().to(corpora[0].objects[0].feature_map.device).train()
    sources = [BatchSource(corpus, settings, rng) for corpus in corpora]
    in_turn = cycle(sources)
    with_twins = [source for source in sources if source.twins]
    learned = [weights for weights in network.parameters() if weights.requires_grad]
    # Only wide matrices can memorise the training classes.
    wide = {weights for weights in learned if weights.ndim == 2 and weights.numel() > 512}
    groups = [
        {
            "params": [weights for weights in learned if weights in wide],
            "weight_decay": settings.weight_decay,
        },
        {"params": [weights for weights in learned if weights not in wide], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    rate = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings.learning_rate, settings.steps + 20, pct_start=0.1
    )
    for step in trange(settings.steps, desc="training", disable=None):
        batches = [source.objects() for source in islice(in_turn, settings.sets_per_step or len(sources))]
        if with_twins and step % 2:
            batches.append(with_twins[step // 2 % len(with_twins)].warps())
        optimiser.zero_grad()
        for batch in batches:
            batch_loss(network, batch, settings).backward()
        if torch.nn.utils.clip_grad_norm_(learned, 5.0).isfinite():
            optimiser.step()
        rate.step()
    return network.eval()


def batch_loss(network: Trainable, batch: Batch, settings: TrainingSettings) -> Tensor:
    """CR-OSRS Eq. 11: the matcher's loss over noisy copies, plus the disagreement between their plans."""
    sides = zip(batch.features, batch.points, strict=True)
    a, b = (Graph(network.project(features), points.to(features.device)) for features, points in sides)
    loss, solution = network.loss(a, b, batch.truth)
    plans = solution.log_plan[:, : a.points.shape[1], : b.points.shape[1]].exp()
    return loss + settings.similarity_weight * disagreement(plans, settings.copies, batch.truth.shared)
