"""Fitting a `Scorer`, or those of an `ErrorModel`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.calibration.errors import MOST_LOG_SPREAD, ErrorModel
from certmatch_models.calibration.scorer import Scorer, Signals

BATCH, RATE = 128, 0.02

Case = tuple[Signals, np.ndarray, float]
"""One pair of images: its signals, the outcomes of its k answers (k,), and the weight of all k."""


@dataclass(frozen=True)
class Recipe:
    hidden: int = 8
    decay: float = 1.5e-3
    noise: float = (
        0  # on each signal, in its standard deviations, so that no answer hangs on a fine difference
    )
    runs: int = 1  # whose outputs are averaged
    steps: int = 1500
    rising: tuple[str, ...] = ()  # signals whose names begin so never lower an output
    falling: tuple[str, ...] = ()  # and these never raise it


def fit_scorer(cases: Sequence[Case], recipe: Recipe, wrong_weight: float = 1) -> Scorer:
    """An outcome is whether the answer was right."""

    def losses(outputs: list[Tensor], right: Tensor) -> Tensor:
        return -right * functional.logsigmoid(outputs[0]) - wrong_weight * (
            1 - right
        ) * functional.logsigmoid(-outputs[0])

    return _fitted(cases, losses, [(recipe.hidden, 0)], recipe)[0]


def fit_error_model(
    cases: Sequence[Case], tolerances: np.ndarray, recipe: Recipe, with_mass: bool = False
) -> ErrorModel:
    """An outcome is the answer's error. It is fitted to say whether that is within each of the tolerances,
    so that neither the least errors nor the greatest count for much."""
    ladder = torch.from_numpy(tolerances).float()

    def losses(outputs: list[Tensor], errors: Tensor) -> Tensor:
        spread = outputs[1].clamp(-MOST_LOG_SPREAD, MOST_LOG_SPREAD).exp()
        odds = (ladder.log() - outputs[0][..., None]) / spread[..., None]
        mass = outputs[2][..., None] if with_mass else torch.tensor(30.0)
        within = functional.logsigmoid(odds) + functional.logsigmoid(mass)
        beyond = torch.logaddexp(functional.logsigmoid(-mass), within - odds)
        return -torch.where(errors[..., None] < ladder, within, beyond).mean(dim=-1)

    networks = [(recipe.hidden, float(ladder.log().mean())), (2, 0.0), *[(recipe.hidden, 3.0)] * with_mass]
    return ErrorModel(*_fitted(cases, losses, networks, recipe))


def _fitted(
    cases: Sequence[Case],
    losses: Callable[[list[Tensor], Tensor], Tensor],
    networks: list[tuple[int, float]],
    recipe: Recipe,
) -> list[Scorer]:
    """Each network is given by its hidden width and the output from which it starts. Outputs and outcomes
    are (runs, batch)."""
    cases = [case for case in cases if len(case[1])]
    names = sorted(cases[0][0])
    rows = [np.stack([np.broadcast_to(one[name], seen.shape) for name in names], 1) for one, seen, _ in cases]
    signals = torch.from_numpy(np.concatenate(rows)).float()
    outcomes = torch.from_numpy(np.concatenate([seen for _, seen, _ in cases])).float()
    weight = torch.cat([torch.full(seen.shape, total / len(seen)) for _, seen, total in cases])
    mean, spread = signals.mean(dim=0), signals.std(dim=0).clamp(min=0.05)
    standard = (signals - mean) / spread

    signs = torch.tensor(
        [one.startswith(recipe.rising) - one.startswith(recipe.falling) for one in [*names, ""]]
    )
    generator, layers = torch.Generator().manual_seed(0), []
    for hidden, start in networks:  # the last row of each layer is its bias
        inward = 0.05 * torch.randn(recipe.runs, len(names) + 1, hidden, generator=generator)
        outward = 0.2 * torch.randn(recipe.runs, hidden + 1, 1, generator=generator)
        outward[:, -1] += start
        layers.append((inward.requires_grad_(), outward.requires_grad_()))
    optimiser = torch.optim.Adam([one for both in layers for one in both], RATE)
    rate = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, recipe.steps)
    drawn = torch.multinomial(weight, recipe.steps * recipe.runs * BATCH, True, generator=generator)
    for batch in drawn.view(recipe.steps, recipe.runs, BATCH):
        noisy = standard[batch] + recipe.noise * torch.randn(BATCH, len(names), generator=generator)
        outputs = [_affine(_affine(noisy, inward).tanh(), outward)[..., 0] for inward, outward in layers]
        size = sum(
            inward[:, :-1].square().sum() + 0.2 * outward[:, :-1].square().sum() for inward, outward in layers
        )
        optimiser.zero_grad()
        (losses(outputs, outcomes[batch]).mean(dim=1).sum() + recipe.decay * size).backward()
        optimiser.step()
        rate.step()
        for inward, outward in layers if signs.any() else []:
            inward.data[inward * signs[:, None] < 0] = 0
            outward.data[:, :-1].abs_()

    def of_raw_signals(inward: Tensor, outward: Tensor) -> Scorer:
        slopes = inward[:-1] / spread[:, None]
        named = dict(zip(names, slopes.numpy(), strict=True)) | {"bias": (inward[-1] - mean @ slopes).numpy()}
        return Scorer(named, outward[:, 0].numpy())

    return [_mean_of([*map(of_raw_signals, inward.detach(), outward.detach())]) for inward, outward in layers]


def _affine(values: Tensor, layer: Tensor) -> Tensor:
    return torch.baddbmm(layer[:, -1:], values, layer[:, :-1])


def _mean_of(scorers: list[Scorer]) -> Scorer:
    """One wider network, whose log odds are the mean of theirs."""
    inward = {name: np.concatenate([one.inward[name] for one in scorers]) for name in scorers[0].inward}
    slopes, bias = [one.outward[:-1] for one in scorers], sum(one.outward[-1:] for one in scorers)
    return Scorer(inward, np.hstack([*slopes, bias]) / len(scorers))


def weights_of(fitted: Scorer | ErrorModel, name: str) -> dict[str, np.ndarray]:
    """For a checkpoint, as `from_weights` reads them."""
    if isinstance(fitted, Scorer):
        return {f"{name}.in.{key}": one for key, one in fitted.inward.items()} | {
            f"{name}.out": fitted.outward
        }
    parts = (weights_of(one, f"{name}.{part}") for part, one in vars(fitted).items() if one)
    return {key: value for part in parts for key, value in part.items()}
