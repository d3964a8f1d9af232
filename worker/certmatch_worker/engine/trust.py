"""The confidence from which a match is trusted, and whether a precision guarantee comes with it."""

from dataclasses import dataclass
from typing import Any

from certmatch.notices import Notice, notice
from certmatch.request import Noise, Options
from certmatch.result import PrecisionGuarantee, distrust_of
from certmatch_models.catalogue.entries import SCENE_MODEL, shipped
from certmatch_models.catalogue.trust import (
    DEFAULT_MIN_CONFIDENCE,
    GUARANTEE_ALPHA,
    GUARANTEE_SAMPLES,
    GUARANTEE_SELECTION,
    Guarantee,
)


@dataclass(frozen=True)
class Trust:
    options: Options
    calibrated: Guarantee | None = None

    @property
    def threshold(self) -> float:
        default = self.calibrated.threshold if self.calibrated else DEFAULT_MIN_CONFIDENCE
        return default if self.options.min_confidence is None else self.options.min_confidence

    def verdict(
        self, confidence: float | None, is_certified: bool = True, is_proved: bool | None = None
    ) -> dict[str, Any]:
        """The fields of a match, a transferred point or a transform."""
        distrust = distrust_of(confidence, self.threshold, is_certified, is_proved)
        return {"confidence": confidence, "trusted": distrust is None, "distrust": distrust}

    def guarantee(self) -> tuple[PrecisionGuarantee | None, list[Notice]]:
        """With a warning instead, if the job's options or an upgrade void it."""
        if not self.calibrated or self.threshold != self.calibrated.threshold:
            return None, []
        if self.calibrated.analysis_sha256 != shipped(SCENE_MODEL).weights_hash:
            return None, [notice("guarantee_lapsed")]
        if untested := _untested(self.options):
            return None, [notice("guarantee_untested", untested, option=untested)]
        return PrecisionGuarantee.model_validate(self.calibrated, from_attributes=True), []


def _untested(options: Options) -> str | None:
    """These choose other matches, or drop more of the right ones, than the test allowed for."""
    is_untested = {"allow_unmatched": options.allow_unmatched}
    if options.samples:
        is_untested |= {
            "noise": options.noise != Noise(),
            "target_radius": options.target_radius is not None,
            "samples": options.samples < GUARANTEE_SAMPLES,
            "alpha": options.alpha < GUARANTEE_ALPHA,
            "selection_samples": options.selection < GUARANTEE_SELECTION,
        }
    return next((option for option in is_untested if is_untested[option]), None)
