"""Which matches of a finished result are probably right. Nothing here changes a match, count or radius."""

import numpy as np

from certmatch.request import Noise, Options
from certmatch.result import PrecisionGuarantee, Result
from certmatch_models.catalogue.entries import Model
from certmatch_models.catalogue.trust import (
    DEFAULT_MIN_CONFIDENCE,
    GUARANTEE_ALPHA,
    GUARANTEE_SAMPLES,
    GUARANTEE_SELECTION,
    Guarantee,
)
from certmatch_models.matchers.protocol import UNMATCHED, Judgement
from certmatch_worker.engine.plan import Inputs, Plan
from certmatch_worker.engine.report import rounded_down

LONGEST_CAUSE = 300


def add_confidence(result: Result, plan: Plan, inputs: Inputs, core: np.ndarray, model: Model) -> str | None:
    """Gives the model's doubt about the images, if it has one."""
    assert plan.prepared
    try:
        judgement = plan.prepared.judge(*inputs.points, core)
        figures = judgement and _checked(judgement, core)
    except Exception as error:
        if not model.plug_in:
            raise
        # The certificate stands without it, and may have taken hours.
        cause = repr(error)[:LONGEST_CAUSE]
        result.warnings.append(f"{model.name}'s judge failed, so nothing is trusted: {cause}")
        return None
    if figures:
        confidences, result.related = figures
        for match, confidence in zip(result.matches, confidences, strict=True):
            match.confidence = confidence
    elif not model.plug_in:
        result.warnings.append(
            f"{model.name} has no confidence, so nothing is trusted. "
            "`certmatch calibrate --confidence` fits one."
        )
    return str(judgement.doubt)[:LONGEST_CAUSE] if judgement and judgement.doubt else None


def add_trust(
    result: Result, options: Options, guarantee: Guarantee | None, is_explained: bool = False
) -> None:
    """`is_explained` is whether a warning says already what is amiss with the images."""
    default = guarantee.threshold if guarantee else DEFAULT_MIN_CONFIDENCE
    result.min_confidence = least = default if options.min_confidence is None else options.min_confidence
    for match in result.matches:
        # A point outside its box or on an overlay has 0, which no threshold makes trusted.
        is_confident = match.confidence is not None and match.confidence >= least and match.confidence > 0
        match.trusted = is_confident and (match.certified or not options.samples)
    for point in result.transferred:
        # No threshold, however low, makes a point outside b trusted.
        point.trusted = point.confidence >= least and point.confidence > 0

    if result.related is not None and result.related < 0.5 and not is_explained:
        trusted = len(result.trusted_points()[0]) > 0
        outcome = "only the low min_confidence lets any match be trusted" if trusted else "nothing is trusted"
        result.warnings.append(
            f"The images look unrelated (related is {result.related:.2f}), so {outcome}. "
            "If they do show one kind of object, put a box around each."
        )
    if guarantee and least == guarantee.threshold:
        if untested := _untested(options):
            result.warnings.append(f"The model's precision guarantee was not tested with {untested}.")
        else:
            result.precision_guarantee = PrecisionGuarantee.model_validate(guarantee, from_attributes=True)


def _checked(judgement: Judgement, core: np.ndarray) -> tuple[list[float], float | None]:
    """The confidences of the matched points, and `related`, both rounded down."""
    confidence = np.asarray(judgement.confidence, dtype=float)
    if confidence.shape != core.shape:
        raise ValueError(f"confidence has shape {confidence.shape}, not {core.shape}")
    figures = np.append(confidence[core != UNMATCHED], judgement.related or 0)
    if not ((figures >= 0) & (figures <= 1)).all():
        raise ValueError("confidence and related must lie between 0 and 1")
    *confidences, related = rounded_down(figures)
    return confidences, None if judgement.related is None else related


def _untested(options: Options) -> str | None:
    """These choose other matches, or drop more of the right ones, than the test allowed for."""
    if options.allow_unmatched:
        return "allow_unmatched"
    if not options.samples:
        return None
    if options.noise != Noise():
        return "any noise but the model's own"
    if options.target_radius is not None:
        return "target_radius"
    if options.samples < GUARANTEE_SAMPLES or options.alpha < GUARANTEE_ALPHA:
        return f"under {GUARANTEE_SAMPLES} samples, or an alpha under {GUARANTEE_ALPHA}"
    if options.selection < GUARANTEE_SELECTION:
        return f"under {GUARANTEE_SELECTION} selection_samples"
    return None
