"""The confidence from which a match is trusted, and whether a precision guarantee comes with it."""

from dataclasses import dataclass

from certmatch.request import Noise, Options
from certmatch.result import PrecisionGuarantee
from certmatch_models.catalogue.entries import SCENE_MODEL, shipped
from certmatch_models.catalogue.trust import (
    DEFAULT_MIN_CONFIDENCE,
    GUARANTEE_ALPHA,
    GUARANTEE_SAMPLES,
    GUARANTEE_SELECTION,
    Guarantee,
)

LAPSED = (
    "The model's precision guarantee was tested with another release's confidence. Run certmatch calibrate "
    "--precision again."
)


@dataclass(frozen=True)
class Trust:
    options: Options
    calibrated: Guarantee | None = None

    @property
    def threshold(self) -> float:
        default = self.calibrated.threshold if self.calibrated else DEFAULT_MIN_CONFIDENCE
        return default if self.options.min_confidence is None else self.options.min_confidence

    def accepts(self, confidence: float | None) -> bool:
        """A point outside its box or on a transparent pixel has 0, which no threshold makes trusted."""
        return confidence is not None and confidence >= self.threshold and confidence > 0

    def guarantee(self) -> tuple[PrecisionGuarantee | None, list[str]]:
        """With a warning instead, if the job's options or an upgrade void it."""
        if not self.calibrated or self.threshold != self.calibrated.threshold:
            return None, []
        if self.calibrated.analysis_sha256 != shipped(SCENE_MODEL).weights_hash:
            return None, [LAPSED]
        if untested := _untested(self.options):
            return None, [f"The model's precision guarantee was not tested with {untested}."]
        return PrecisionGuarantee.model_validate(self.calibrated, from_attributes=True), []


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
