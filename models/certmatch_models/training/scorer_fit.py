"""Fitting a `Scorer`, or the two of an `ErrorModel`."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.confidence.errors import ErrorModel
from certmatch_models.confidence.scorer import Scorer, Signals

Case = tuple[Signals, np.ndarray, float]
"""One pair of images: its signals, the outcomes of its k answers (k,), and the weight of all k."""


def fit_scorer(cases: Sequence[Case], hidden: int = 8, decay: float = 1.5e-3) -> Scorer:
    """An outcome is whether the answer was right."""

    def losses(outputs: list[Tensor], right: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(outputs[0], right, reduction="none")

    return _fitted(cases, losses, [(hidden, 0)], decay)[0]


def fit_error_model(cases: Sequence[Case], tolerances: np.ndarray, hidden: int, decay: float) -> ErrorModel:
    """An outcome is the answer's error. It is fitted to say whether that is within each of the tolerances,
    so that neither the least errors nor the greatest count for much."""
    ladder = torch.from_numpy(tolerances).float()

    def losses(outputs: list[Tensor], errors: Tensor) -> Tensor:
        odds = (ladder.log() - outputs[0][:, None]) / outputs[1][:, None].clamp(-4, 4).exp()
        within = (errors[:, None] < ladder).float()
        return functional.binary_cross_entropy_with_logits(odds, within, reduction="none").mean(dim=1)

    return ErrorModel(*_fitted(cases, losses, [(hidden, float(ladder.log().mean())), (2, 0)], decay))


def _fitted(
    cases: Sequence[Case],
    losses: Callable[[list[Tensor], Tensor], Tensor],
    networks: list[tuple[int, float]],
    decay: float,
) -> list[Scorer]:
    """Each network is given by its hidden width and the output from which it starts."""
    cases = [case for case in cases if len(case[1])]
    names = sorted(cases[0][0])
    rows = [np.stack([np.broadcast_to(one[name], seen.shape) for name in names], 1) for one, seen, _ in cases]
    signals = torch.from_numpy(np.concatenate(rows)).float()
    outcomes = torch.from_numpy(np.concatenate([seen for _, seen, _ in cases])).float()
    weight = torch.cat([torch.full(seen.shape, total / len(seen)) for _, seen, total in cases])
    mean, spread = signals.mean(dim=0), signals.std(dim=0).clamp(min=0.05)
    standard = functional.pad((signals - mean) / spread, (0, 1), value=1)

    generator, layers = torch.Generator().manual_seed(0), []
    for hidden, start in networks:
        inward = 0.2 * torch.randn(len(names) + 1, hidden, generator=generator)
        outward = 0.2 * torch.randn(hidden + 1, generator=generator)
        outward[-1] += start
        layers.append((inward.requires_grad_(), outward.requires_grad_()))
    learned = [one for both in layers for one in both]
    optimiser = torch.optim.LBFGS(learned, max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        outputs = [(standard @ inward).tanh() @ outward[:-1] + outward[-1] for inward, outward in layers]
        value = losses(outputs, outcomes) @ (weight / weight.sum())
        for inward, outward in layers:
            value = value + decay * (inward[:-1].square().sum() + 0.2 * outward[:-1].square().sum())
        value.backward()
        return value

    optimiser.step(loss)
    scorers = []
    for inward, outward in layers:
        slopes = inward.detach()[:-1] / spread[:, None]
        bias = inward.detach()[-1] - mean @ slopes
        named = dict(zip(names, slopes.numpy(), strict=True)) | {"bias": bias.numpy()}
        scorers.append(Scorer(named, outward.detach().numpy()))
    return scorers
