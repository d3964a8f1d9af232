"""A linear detector for each landmark: ridge regression from the cells' features to a bump at its label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.similarity_fit import cell_centres
from certmatch_models.landmarks.encoded import Encoded, Labelled
from certmatch_models.landmarks.plan import gaussian
from certmatch_models.yielding import yield_point

BUMP = 0.8  # cells
PENALTY = 0.15  # for each template
ENLARGED = 4  # times, to find a peak between cells
NEAR_THE_GUESS, NEAR_THE_PEAK = 0.04, 0.1  # of the box


@dataclass(frozen=True)
class Detector:
    """The normal equations, which are sums over the templates."""

    gram: Tensor  # (channels, channels), with the penalty
    moments: Tensor  # (channels, k)
    labelled: Tensor  # (k,): the templates that have each landmark
    count: int

    @classmethod
    def of(cls, templates: Sequence[Labelled]) -> "Detector":
        device, side = templates[0].image.features.device, len(templates[0].image.descriptors)
        gram = PENALTY * len(templates) * torch.eye(templates[0].image.features.shape[1], device=device)
        moments, labelled = [], []
        for one in templates:
            yield_point()
            features, has = (
                one.image.features.float(),
                torch.from_numpy(~np.isnan(one.points[:, 0])).to(device),
            )
            points = features.new_tensor(one.points).nan_to_num().clamp(0, 1)
            gram.addmm_(features.T, features)
            moments.append(features.T @ (gaussian(cell_centres(side, device), points, BUMP / side) * has))
            labelled.append(has)
        return cls(gram, torch.stack(moments).sum(dim=0), torch.stack(labelled).sum(dim=0), len(templates))

    def __sub__(self, own: "Detector") -> "Detector":
        return Detector(
            self.gram - own.gram,
            self.moments - own.moments,
            self.labelled - own.labelled,
            self.count - own.count,
        )

    def responses(self, image: Encoded) -> Tensor:
        """(k, cells), near 1 on the landmark and 0 elsewhere."""
        return (image.features.float() @ self._weights).T

    @cached_property
    def _weights(self) -> Tensor:
        """A template without a landmark counts as not showing it, and the scale makes up for that."""
        weights = torch.cholesky_solve(self.moments, torch.linalg.cholesky(self.gram))
        return weights * self.count / self.labelled.clamp(min=1)


def peaks_near(responses: Tensor, guesses: Tensor) -> Tensor:
    """Responses (k, cells) and guesses (k, 2) to the centre of mass of each peak's upper half (k, 2)."""
    side = round(responses.shape[1] ** 0.5)
    enlarged = functional.interpolate(
        responses.view(-1, 1, side, side), scale_factor=ENLARGED, mode="bicubic"
    )
    centres = cell_centres(side * ENLARGED, responses.device)
    heights = enlarged.flatten(1).clamp(min=1e-3) * gaussian(guesses, centres, NEAR_THE_GUESS)
    highest, where = heights.max(dim=1, keepdim=True)
    weights = (heights - highest / 2).clamp(min=0) * (
        torch.cdist(centres[where[:, 0]], centres) < NEAR_THE_PEAK
    )
    return weights @ centres / weights.sum(dim=1, keepdim=True)
