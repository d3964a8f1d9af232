"""The analysis of two images, where the scene may have bent between them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from certmatch_models.calibration.errors import Errors
from certmatch_models.pair.analysis import PLAUSIBLE, Analysis, Verdict
from certmatch_models.pair.appearance import Appearance
from certmatch_models.pair.competition import Competition
from certmatch_models.pair.deformable.deformation import Deformation, deformable_scorers
from certmatch_models.pair.fit import Fit
from certmatch_models.pair.warp import Warp

TORN = 0.02  # of the overlap, which the fitted warp must place better if it is to serve instead
MOST_ADDED = 2  # to the log odds of one scene, for each pixel by which it typically bends
CAUTION = 2.5  # log odds against an implausible plane, since a warp can also follow fringes or a swarm


@dataclass(frozen=True)
class BentAnalysis(Analysis):
    plain: Analysis
    may_tear: bool  # as it does at the outlines in a scene with depth; a transform may not

    @property
    def competition(self) -> Competition:
        return self.plain.competition

    @property
    def appearance(self) -> Appearance:
        return self.plain.appearance

    @property
    def fit(self) -> Fit | None:
        return self.plain.fit

    @cached_property
    def deformation(self) -> Deformation | None:
        candidate = self.plain.verdict.candidate
        return Deformation.of(candidate, self.fit) if candidate and self.fit else None

    @cached_property
    def verdict(self) -> Verdict:
        """No plane fits a bent scene well, so what agrees along the deformable warp counts too. That
        excuses a plane only as far as the scene does bend."""
        verdict = self.plain.verdict
        if self.deformation is None:
            return verdict
        signals = self.deformation.signals_of_the_scene(verdict.probability, verdict.signals)
        odds = logit(verdict.probability)
        claimed = deformable_scorers().scene.log_odds(signals) - CAUTION * (verdict.probability < PLAUSIBLE)
        most = odds + MOST_ADDED * self.deformation.usual_bend
        return replace(verdict, probability=float(expit(np.clip(claimed, odds, most))))

    @property
    def warp(self) -> Warp:
        return self._serving.warp if self._serving else super().warp

    def errors_if_shown(self, points: np.ndarray) -> Errors:
        return self._serving.errors_at(points) if self._serving else super().errors_if_shown(points)

    @cached_property
    def _serving(self) -> Deformation | None:
        if (own := self.deformation) is None or not self.may_tear:
            return own
        both = own.errors_at(own.overlap), self.plain.errors_if_shown(own.overlap)
        ours, theirs = (one.within(self.tolerance).mean() for one in both)
        return own if theirs < ours + TORN else None
