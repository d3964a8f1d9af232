"""Asks the model how likely each match is to be right. Nothing here changes a match, a count or a radius."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from certmatch.notices import Notice, notice
from certmatch_models.catalogue.entries import Model
from certmatch_models.matchers.prepared import Prepared
from certmatch_models.matchers.protocol import UNMATCHED, Judgement
from certmatch_worker.engine.rounding import rounded_down

LONGEST_CAUSE = 300


@dataclass(frozen=True)
class Confidence:
    by_point: dict[int, float] = field(default_factory=dict)  # of a's matched points, if the model gives any
    related: float | None = None
    doubt: Notice | None = None


def confidence_of(
    prepared: Prepared,
    points: tuple[Tensor, Tensor],
    core: np.ndarray,
    model: Model,
    limits: np.ndarray | None,
) -> Confidence:
    """Of the core (n,) among the clean points. `limits` (n, m) cap each pair's."""
    try:
        if judgement := prepared.judge(*points, core):
            return _checked(judgement, core, limits)
    except Exception as error:
        if not model.plug_in:
            raise
        # The certificate stands without it, and may have taken hours.
        return Confidence(doubt=notice("judge_failed", model=model.name, cause=repr(error)[:LONGEST_CAUSE]))
    return Confidence(doubt=None if model.plug_in else notice("no_confidence", model=model.name))


def _checked(judgement: Judgement, core: np.ndarray, limits: np.ndarray | None) -> Confidence:
    confidence, matched = np.asarray(judgement.confidence, dtype=float), np.flatnonzero(core != UNMATCHED)
    if confidence.shape != core.shape:
        raise ValueError(f"confidence has shape {confidence.shape}, not {core.shape}")
    figures = np.append(confidence[matched], judgement.related or 0)
    if not ((figures >= 0) & (figures <= 1)).all():
        raise ValueError("confidence and related must lie between 0 and 1")
    if limits is not None:
        figures[:-1] = np.minimum(figures[:-1], limits[matched, core[matched]])
    *confidences, related = rounded_down(figures)
    doubt = judgement.doubt or None
    return Confidence(
        dict(zip(matched.tolist(), confidences, strict=True)),
        None if judgement.related is None else related,
        doubt
        if isinstance(doubt, Notice | None)
        else notice("plug_in_doubt", cause=str(doubt)[:LONGEST_CAUSE]),
    )
