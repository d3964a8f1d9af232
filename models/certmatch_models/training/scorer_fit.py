"""Fitting a `Scorer`, or those of an `ErrorModel`."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.confidence.errors import MOST_LOG_SPREAD, ErrorModel
from certmatch_models.confidence.scorer import Scorer, Signals

Case = tuple[Signals, np.ndarray, float]
"""One pair of images: its signals, the outcomes of its k answers (k,), and the weight of all k."""


def fit_scorer(cases: Sequence[Case], hidden: int = 8, decay: float = 1.5e-3, runs: int = 1) -> Scorer:
    """An outcome is whether the answer was right. The log odds of several runs are averaged."""

    def losses(outputs: list[Tensor], right: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(outputs[0], right, reduction="none")

    return Scorer.mean_of([_fitted(cases, losses, [(hidden, 0)], decay, seed)[0] for seed in range(runs)])


def fit_error_model(
    cases: Sequence[Case], tolerances: np.ndarray, hidden: int, decay: float, with_mass: bool = False
) -> ErrorModel:
    """An outcome is the answer's error. It is fitted to say whether that is within each of the tolerances,
    so that neither the least errors nor the greatest count for much."""
    ladder = torch.from_numpy(tolerances).float()

    def losses(outputs: list[Tensor], errors: Tensor) -> Tensor:
        odds = (ladder.log() - outputs[0][:, None]) / outputs[1][:, None].clamp(
            -MOST_LOG_SPREAD, MOST_LOG_SPREAD
        ).exp()
        mass = outputs[2][:, None] if with_mass else torch.tensor(30.0)
        within = functional.logsigmoid(odds) + functional.logsigmoid(mass)
        beyond = torch.logaddexp(functional.logsigmoid(-mass), within - odds)
        return -torch.where(errors[:, None] < ladder, within, beyond).mean(dim=1)

    networks = [(hidden, float(ladder.log().mean())), (2, 0.0), *[(hidden, 3.0)] * with_mass]
    return ErrorModel(*_fitted(cases, losses, networks, decay))


def _fitted(
    cases: Sequence[Case],
    losses: Callable[[list[Tensor], Tensor], Tensor],
    networks: list[tuple[int, float]],
    decay: float,
    seed: int = 0,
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

    generator, layers = torch.Generator().manual_seed(seed), []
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
