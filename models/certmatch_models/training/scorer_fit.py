"""Fitting a `Scorer`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from certmatch_models.confidence.scorer import Scorer, Signals

Case = tuple[Signals, np.ndarray, float]
"""One pair of images: its signals, whether each of k answers was right (k,), and the weight of all k."""


def fit_scorer(cases: Sequence[Case], hidden: int = 8, decay: float = 1.5e-3) -> Scorer:
    cases = [case for case in cases if len(case[1])]
    names = sorted(cases[0][0])
    rows = [
        np.stack([np.broadcast_to(one[name], right.shape) for name in names], 1) for one, right, _ in cases
    ]
    signals = torch.from_numpy(np.concatenate(rows)).float()
    right = torch.from_numpy(np.concatenate([labels for _, labels, _ in cases])).float()
    weight = torch.cat([torch.full(labels.shape, total / len(labels)) for _, labels, total in cases])
    mean, spread = signals.mean(dim=0), signals.std(dim=0).clamp(min=0.05)
    standard = functional.pad((signals - mean) / spread, (0, 1), value=1)

    generator = torch.Generator().manual_seed(0)
    inward = (0.2 * torch.randn(len(names) + 1, hidden, generator=generator)).requires_grad_()
    outward = (0.2 * torch.randn(hidden + 1, generator=generator)).requires_grad_()
    optimiser = torch.optim.LBFGS([inward, outward], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        odds = (standard @ inward).tanh() @ outward[:-1] + outward[-1]
        value = functional.binary_cross_entropy_with_logits(
            odds, right, weight / weight.sum(), reduction="sum"
        )
        value = value + decay * (inward[:-1].square().sum() + 0.2 * outward[:-1].square().sum())
        value.backward()
        return value

    optimiser.step(loss)
    slopes = inward.detach()[:-1] / spread[:, None]
    bias = inward.detach()[-1] - mean @ slopes
    return Scorer(
        dict(zip(names, slopes.numpy(), strict=True)) | {"bias": bias.numpy()}, outward.detach().numpy()
    )
