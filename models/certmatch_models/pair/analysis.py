"""All that is known of two images, worked out when it is first asked for. Every model reads it."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np

from certmatch.notices import Notice, notice
from certmatch_models.calibration.errors import Errors
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.view import View
from certmatch_models.pair.appearance import Appearance
from certmatch_models.pair.canvas import GRID, Canvas
from certmatch_models.pair.cells import Cells
from certmatch_models.pair.competition import Candidate, Competition
from certmatch_models.pair.fit import Fit, fit_warp
from certmatch_models.pair.mosaic import narrowed
from certmatch_models.pair.scorers import Scorers, shipped_scorers
from certmatch_models.pair.warp import Warp
from certmatch_models.yielding import ON_YIELD

CROP_SIZE = 336  # as otgm's, so that `auto` encodes each image once
# Probabilities of one scene: at which the search stops, no doubt is told, and no warp is given.
SETTLED, SURE, HOPELESS = 0.97, 0.9, 0.03
PLAUSIBLE = 0.5
HIGH_RIVAL, SOME_AGREEMENT, STILL = 0.6, 0.3, 1.0  # of the signals `rival`, `agreement` and `moves`
FULL_AGREEMENT = 0.85
RIGHT_WITHIN = 3.0  # pixels of b's canvas
MIDDLE_FOLLOWED = 0.6  # of its detail
SAME_PLACE, SAME_PART = 0.012, 0.03  # of b's longer side

_in_use: WeakValueDictionary[tuple[int, ...], "Analysis"] = WeakValueDictionary()


def analysis_of(a: View, b: View, backbone: Backbone, crop_size: int = CROP_SIZE) -> "Analysis":
    """The same one for as long as anything holds it, so that a job's models share it. Two jobs share
    none, since one may be paused in the middle of it."""
    key = id(a), id(b), id(backbone), crop_size, id(ON_YIELD.get())
    return _in_use.setdefault(key, Analysis(Cells((a, b), backbone, crop_size)))


@dataclass(frozen=True)
class Verdict:
    candidate: Candidate | None
    probability: float  # that it follows a scene which both images show
    signals: dict[str, float]


@dataclass(frozen=True)
class Analysis:
    cells: Cells

    @property
    def views(self) -> tuple[View, View]:
        return self.cells.views

    @property
    def scorers(self) -> Scorers:
        return shipped_scorers()

    @cached_property
    def competition(self) -> Competition:
        device = self.cells.backbone.device
        a, b = narrowed(*self.views, device)
        return Competition(Canvas.of_both(a, b, device), replace(self.cells, views=(a, b)))

    @cached_property
    def verdict(self) -> Verdict:
        """Of the hypotheses that are about as probable as the best, the most precise."""
        verdict, scored = Verdict(None, 0.0, {}), []
        for candidates in self.competition.rounds():
            signals = [self.competition.signals(one) for one in candidates]
            scored = [
                Verdict(one, float(self.scorers.hypothesis({**own})), own)
                for one, own in zip(candidates, signals, strict=True)
            ]
            best = max((one.probability for one in scored), default=0)
            likely = [one for one in scored if one.probability >= SETTLED * best]
            verdict = max(
                likely, key=lambda one: one.candidate.precision if one.candidate else 0, default=verdict
            )
            if verdict.probability >= SETTLED:
                break
        if verdict.candidate is None or verdict.probability < HOPELESS:
            return replace(verdict, candidate=None)
        plausible = [one.candidate for one in scored if one.candidate and one.probability >= PLAUSIBLE]
        return replace(verdict, candidate=verdict.candidate.with_matches_of(plausible))

    @property
    def same_scene(self) -> float:
        return self.verdict.probability

    @property
    def is_ambiguous(self) -> bool:
        """Two warps each explain nearly everything, as on a gear. It is one scene, whichever is right."""
        best = self.verdict.candidate
        explaining = [
            one.evidence.signals["agreement_1"] > FULL_AGREEMENT and len(one.overlap) > GRID**2 / 4
            for one in ([best, *self.competition.rivals_of(best)] if best else [])
        ]
        return sum(explaining) > 1

    @cached_property
    def fit(self) -> Fit | None:
        return fit_warp(self.verdict.candidate, self.competition) if self.verdict.candidate else None

    @property
    def unit(self) -> float:
        """A pixel of b's canvas, in b's own: 1 unless b is very large."""
        return max(float(self.competition.canvases[1].pixel.max()), 1)

    @property
    def tolerance(self) -> float:
        """Within so many of b's pixels, two points count as one place."""
        return RIGHT_WITHIN * self.unit

    def shows(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Which pairs of points (k, 2) lie in the boxes, and on no transparent pixel."""
        a, b = self.competition.canvases
        return np.asarray(a.shows(starts) & b.shows(ends))

    @property
    def warp(self) -> Warp:
        """By which points are transferred."""
        assert self.fit
        return self.fit.warp

    def errors_if_shown(self, points: np.ndarray) -> Errors:
        assert self.fit
        return self.scorers.point(self.fit.signals(points)).times(self.unit)

    def errors_at(self, points: np.ndarray) -> Errors:
        """Of the warp at points (k, 2) of a, in b's pixels."""
        return self.errors_if_shown(points).provided(self.same_scene * self.shows(points, self.warp(points)))

    @property
    def follows_the_middle(self) -> bool:
        """Not so between two animals before a fixed camera, where the warp follows only the background."""
        if self.fit is None:
            return False
        a = self.competition.canvases[0]
        points = a.to_image(a.grid)
        nearness = np.exp(-np.square(a.grid / a.size - 0.5).sum(axis=1) / (2 * 0.2**2))
        weights = nearness * self.fit.signals(points)["texture"] * self.shows(points, self.fit.warp(points))
        right = self.errors_at(points).within(SAME_PART * max(self.views[1].extent))
        return bool(right @ weights > MIDDLE_FOLLOWED * self.same_scene * weights.sum())

    @property
    def scene_doubt(self) -> Notice | None:
        """It explains the verdict, and changes nothing."""
        candidate, signals = self.verdict.candidate, self.verdict.signals
        if candidate is None:
            return notice("no_warp")
        if self.same_scene >= SURE:
            return notice("mirror_image", "b.image") if candidate.is_mirrored else None
        if self.is_ambiguous or (signals["rival_1"] > HIGH_RIVAL and signals["agreement_1"] > SOME_AGREEMENT):
            return notice("ambiguous_scene")
        return notice("fixed_to_camera" if signals["moves"] < STILL else "scene_unconfirmed")

    @cached_property
    def appearance(self) -> Appearance:
        return Appearance(self.cells)

    def related(self, by_model: float) -> float:
        """A model's own estimate knows only ordinary objects, and takes any similarity for a relation."""
        return min(
            by_model, max(self.appearance.related, self.same_scene if self._is_in_doubt(by_model) else 0)
        )

    def checked(self, right: np.ndarray, starts: np.ndarray, ends: np.ndarray, by_model: float) -> np.ndarray:
        """A model's probability that pairs are right if the images are related, to their confidence. Points
        are (..., 2) in pixels of a and b, and all broadcast. A start is NaN for a landmark that a lacks.

        `place` is how often such a pair is right when a model is sure of it. That counts the model's own
        errors too, so the lesser of the two stands, and not their product."""
        place = self.scorers.place(self.appearance.signals_at(starts, ends))
        trust = np.minimum(place, self.appearance.related)
        is_absent, starts = np.isnan(starts[..., 0]), np.nan_to_num(starts, nan=-1)
        if self._is_in_doubt(by_model) and self.fit:
            # In two views of one scene, a place is told by its surroundings, whatever it looks like.
            radius = SAME_PLACE * max(self.views[1].extent)
            follows = self.errors_at(starts.reshape(-1, 2)).within(radius).reshape(starts.shape[:-1])
            is_near = np.linalg.norm(self.fit.warp(starts) - ends, axis=-1) < radius
            trust = np.maximum(trust, follows * is_near)
        a, b = (
            view.shows(at.reshape(-1, 2)).reshape(at.shape[:-1])
            for view, at in zip(self.views, (starts, ends), strict=True)
        )
        return np.asarray(np.minimum(right * by_model, trust) * (a | is_absent) * b)

    def object_doubt(self, by_model: float) -> Notice | None:
        if self.related(by_model) < 0.5 <= by_model:
            return notice("nothing_distinct")
        return notice("mirror_image", "b.image") if self.appearance.is_mirror_image else None

    def _is_in_doubt(self, by_model: float) -> bool:
        """Only then can the search for a warp, which may take seconds, change what is trusted."""
        return self.appearance.related < SURE <= by_model
