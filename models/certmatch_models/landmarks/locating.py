"""From templates to landmarks on a new image: their plans vote, the detector sharpens, and patches refine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.calibration.scorer import Signals
from certmatch_models.features.lookup import look_up
from certmatch_models.landmarks.detector import Detector, peaks_near
from certmatch_models.landmarks.encoded import Encoded, Template
from certmatch_models.landmarks.plan import cell_centres, heaviest_mode, log_plan_of
from certmatch_models.landmarks.refinement import refined
from certmatch_models.yielding import yield_point

NEAREST = 10  # templates that vote and lend their patches, beside those that a rare landmark needs
FEWEST_VOTES = 3
VOTE_TEMPERATURE = 0.05  # a template whose summary's cosine is this much lower has 1 / e of the weight
SAME_PICTURE = 0.99  # such a cosine; two shells of one kind reach 0.96
RESPONSE_WEIGHT = 8  # in log odds
NEAR = 0.1  # of the box
AT_ONCE = 256  # landmarks


@dataclass(frozen=True)
class Located:
    points: np.ndarray  # (k, 2) in the unit box. One that no template has is meaningless
    signals: Signals


def locate(image: Encoded, templates: Sequence[Template], detector: Detector) -> Located:
    voters, count = _voters(image, templates), len(templates[0].points)
    plans = [log_plan_of(one.image.descriptors, image.descriptors) for one in voters]
    parts = [
        _coarse(image, voters, plans, detector, slice(first, first + AT_ONCE))
        for first in range(0, count, AT_ONCE)
    ]
    coarse = {name: torch.cat([one[name] for one in parts]) for name in parts[0]}
    finer, fine = refined(coarse["points"].double(), image, voters)
    found = {name: one.double().cpu().numpy() for name, one in (coarse | fine).items()}
    points, start, voted = finer.cpu().numpy(), found.pop("points"), found.pop("voted")
    shares = 1 / repeats_among(templates)
    labelled = shares @ [one.has for one in templates]
    asked = shares @ [one.has | (not one.is_partial) for one in templates]
    nearest = min(voters, key=lambda one: one.is_partial)  # a partial one may be this very image
    signals: Signals = {
        **found,
        "off_vote": _log_length((points - voted) * image.pose.shape),
        "refined_by": _log_length((points - start) * image.pose.shape),
        "templates": np.log(labelled.clip(min=1)),
        "often_missing": 1 - labelled / asked.clip(min=1e-9),
        "similarity": float(nearest.image.summary @ image.summary),
    }
    for name in ("correlation_0", "off_vote", "raw_cosine"):
        signals[f"mean_{name}"] = float(np.average(signals[name], weights=labelled))
    return Located(points, signals)


def repeats_among(templates: Sequence[Template]) -> np.ndarray:
    """For each, how many show the very same picture, itself included."""
    summaries = torch.stack([one.image.summary for one in templates])
    return (summaries @ summaries.T > SAME_PICTURE).sum(dim=1).clamp(min=1).cpu().numpy()


def most_similar_first(image: Encoded, templates: Sequence[Template]) -> list[Template]:
    return sorted(templates, key=lambda one: -float(one.image.summary @ image.summary))


def _voters(image: Encoded, templates: Sequence[Template]) -> list[Template]:
    chosen, votes = list[Template](), np.zeros(len(templates[0].points), int)
    for one in most_similar_first(image, templates):
        if sum(not each.is_partial for each in chosen) < NEAREST or (one.has & (votes < FEWEST_VOTES)).any():
            chosen.append(one)
            votes += one.has
    return chosen


def _coarse(
    image: Encoded, voters: list[Template], plans: list[Tensor], detector: Detector, some: slice
) -> dict[str, Tensor]:
    """Some landmarks' points to about a third of a cell, the place that the plans voted for, and signals."""
    yield_point()
    side, like = len(image.descriptors), image.descriptors
    labels = like.new_tensor(np.array([one.points[some] for one in voters]))
    lacks, labels, centres = labels[..., 0].isnan(), labels.nan_to_num(), cell_centres(side, like.device)
    similarity = torch.stack([one.image.summary @ image.summary for one in voters])
    weights = (similarity[:, None] / VOTE_TEMPERATURE - 1e3 * lacks).softmax(dim=0)

    def at(maps: Tensor, points: Tensor) -> Tensor:
        return look_up(maps.reshape(1, side, side, -1), points[None])[0]

    def mean(values: Tensor) -> Tensor:
        return torch.einsum("tk,tk...->k...", weights, values)

    def mass_near(scores: Tensor, points: Tensor, radius: float) -> Tensor:
        return (scores.softmax(dim=-1) * (torch.cdist(points, centres) < radius)).sum(dim=-1)

    forth = torch.stack([at(plan, own) for plan, own in zip(plans, labels, strict=True)])
    vote, responses = mean(forth.log_softmax(dim=2)), detector.responses(image, some)
    points = peaks_near(responses, heaviest_mode(vote + RESPONSE_WEIGHT * responses))
    back = torch.stack([at(plan.T, points) for plan in plans])
    here = at(image.descriptors, points)[:, : image.raw_width]
    there = torch.stack([at(one.image.descriptors, own) for one, own in zip(voters, labels, strict=True)])
    is_near = torch.cdist(points, centres) < NEAR
    return {
        "points": points,
        "voted": heaviest_mode(vote),
        "mass": mean(forth.logsumexp(dim=2)),
        "mass_near": mean(mass_near(forth, points, NEAR)).logit(1e-3),
        "mass_very_near": mean(mass_near(forth, points, NEAR / 2)).logit(1e-3),
        "mass_back": mean(mass_near(back, labels, NEAR)).logit(1e-3),
        "lead": vote.where(is_near, -50).amax(dim=1) - vote.where(~is_near, -50).amax(dim=1),
        "response": responses.where(is_near, 0).amax(dim=1),
        "rival_response": responses.where(~is_near, 0).amax(dim=1),
        "raw_cosine": mean(functional.cosine_similarity(there[..., : image.raw_width], here, dim=2)),
    }


def _log_length(vectors: np.ndarray) -> np.ndarray:
    return np.log(np.linalg.norm(vectors, axis=1) + 0.005)
