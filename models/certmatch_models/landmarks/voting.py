"""Landmarks in one frame, to about a third of a cell: the plans vote, and the detector sharpens."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.lookup import look_up
from certmatch_models.features.similarity_fit import cell_centres
from certmatch_models.landmarks.detector import Detector, peaks_near
from certmatch_models.landmarks.encoded import Encoded, Labelled
from certmatch_models.landmarks.frame import Frame
from certmatch_models.landmarks.plan import heaviest_mode, log_plan_of
from certmatch_models.yielding import yield_point

VOTE_TEMPERATURE = 0.05  # a template whose summary's cosine is this much lower has 1 / e of the weight
RESPONSE_WEIGHT = 8  # in log odds
NEAR = 0.1  # of the frame
AT_ONCE = 256  # landmarks


@dataclass(frozen=True)
class Vote:
    frame: Frame
    points: np.ndarray  # (k, 2) in pixels. One that no template has is meaningless
    scores: Tensor  # (k, cells), as log odds
    signals: dict[str, np.ndarray]  # each (k,)


def vote(image: Encoded, voters: Sequence[Labelled], detector: Detector, earlier: Vote | None = None) -> Vote:
    """With the scores of any earlier vote, in another frame, as a prior."""
    plans = [log_plan_of(one.image.descriptors, image.descriptors) for one in voters]
    responses = detector.responses(image)
    known = RESPONSE_WEIGHT * responses
    if earlier:
        centres = cell_centres(len(image.descriptors), torch.device("cpu")).numpy()
        known += at_pixels(earlier.scores, earlier.frame, image.frame.to_pixels(centres)[None])
    parts = [
        _of_some(image, voters, plans, responses, known, slice(first, first + AT_ONCE))
        for first in range(0, len(responses), AT_ONCE)
    ]
    whole = {name: torch.cat([one[name] for one in parts]) for name in parts[0]}
    scores = whole.pop("scores")
    signals = {name: one.double().cpu().numpy() for name, one in whole.items()}
    return Vote(image.frame, image.frame.to_pixels(signals.pop("points")), scores, signals)


def at_pixels(maps: Tensor, frame: Frame, places: np.ndarray) -> Tensor:
    """A frame's maps (k, cells) at places (k or 1, n, 2) in pixels, as (k, n)."""
    side = round(maps.shape[1] ** 0.5)
    grid = maps.new_tensor(2 * frame.to_unit(places) - 1).expand(len(maps), -1, -1)[:, None]
    return functional.grid_sample(maps.reshape(-1, 1, side, side), grid, "bicubic", "border", False)[:, 0, 0]


def _of_some(
    image: Encoded,
    voters: Sequence[Labelled],
    plans: list[Tensor],
    responses: Tensor,
    known: Tensor,
    some: slice,
) -> dict[str, Tensor]:
    """Some landmarks' points in the unit box, their scores, and signals. `known` is what the plans add to."""
    yield_point()
    side, like, raw_width = len(image.descriptors), image.descriptors, image.deepest.shape[2]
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
    voted, responses = mean(forth.log_softmax(dim=2)), responses[some]
    points = peaks_near(responses, heaviest_mode(scores := voted + known[some]))
    back = torch.stack([at(plan.T, points) for plan in plans])
    here = at(image.descriptors, points)[:, :raw_width]
    there = torch.stack([at(one.image.descriptors, own) for one, own in zip(voters, labels, strict=True)])
    is_near = torch.cdist(points, centres) < NEAR
    return {
        "points": points,
        "scores": scores,
        "off_vote": ((heaviest_mode(voted) - points).norm(dim=1) + 0.005).log(),
        "mass": mean(forth.logsumexp(dim=2)),
        "mass_near": mean(mass_near(forth, points, NEAR)).logit(1e-3),
        "mass_very_near": mean(mass_near(forth, points, NEAR / 2)).logit(1e-3),
        "mass_back": mean(mass_near(back, labels, NEAR)).logit(1e-3),
        "lead": voted.where(is_near, -50).amax(dim=1) - voted.where(~is_near, -50).amax(dim=1),
        "response": responses.where(is_near, 0).amax(dim=1),
        "rival_response": responses.where(~is_near, 0).amax(dim=1),
        "raw_cosine": mean(functional.cosine_similarity(there[..., :raw_width], here, dim=2)),
    }
