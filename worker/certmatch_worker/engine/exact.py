"""What is certain of each pair without samples: its exact radius, and whether it is proved."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from certmatch_models.geometry import MaxErrors
from certmatch_models.matchers.prepared import Prepared
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_worker.engine.rounding import rounded_down


@dataclass(frozen=True)
class Exact:
    """Each has an entry for every point of a, which is None if the model or the request has no such claim."""

    radii: list[float] | list[None]
    proved: list[bool] | list[None]

    @classmethod
    def of(
        cls, prepared: Prepared, points: tuple[Tensor, Tensor], core: np.ndarray, errors: MaxErrors | None
    ) -> "Exact":
        nothing = [None] * len(core)
        if (core == UNMATCHED).all() or (radii := prepared.exact_radii(*points, core)) is None:
            return cls(nothing, nothing)
        if errors is None:
            return cls(rounded_down(radii), nothing)
        # Each implies something of the other, and a caller should never see them disagree.
        every = np.concatenate(errors)
        proved = prepared.proved(*points, core, errors) | (radii > every.max())
        return cls(rounded_down(np.maximum(radii, proved * every.min())), proved.tolist())
