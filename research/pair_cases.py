"""What one example teaches each of the analysis's scorers."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from certmatch.images import decode_with_mask
from certmatch_models.features.view import View
from certmatch_models.geometry import warp_points
from certmatch_models.landmarks.model import TransferModel
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_models.matchers.scene.rule import usual_rule
from certmatch_models.matchers.scene.signals import match_signals
from certmatch_models.pair.analysis import RIGHT_WITHIN, Analysis, analysis_of
from certmatch_models.pair.competition import Candidate
from certmatch_models.pair.fit import Fit, fit_warp
from certmatch_models.pair.search import FEW
from certmatch_models.registration.estimators import FEWEST, Estimator, misses
from certmatch_models.registration.register import fit_to_the_images
from certmatch_models.training.datasets.detectors import detected
from research.pair_examples import Example
from research.scorer_fit import Case

ROUGHLY_RIGHT, MOST_IF_EXACT = 0.02, 12  # of b's diagonal; and pixels, which is under any period
PLAINLY_RIGHT = 0.55  # an agreement at which a job too would search no further
POINTS, MATCHES, PLACES = 50, 50, 20  # of each, in a case
OTHER_TRANSFORMS_WEIGHT = 0.4
WRONG_PLACE = 0.06  # of b's longer side


@dataclass(frozen=True)
class Lesson:
    example: Example
    analysis: Analysis
    transfer: TransferModel
    rng: np.random.Generator

    @classmethod
    def of(cls, example: Example, transfer: TransferModel) -> "Lesson":
        a, b = map(as_sent, example.images)
        return cls(example, analysis_of(a, b, transfer.backbone), transfer, np.random.default_rng(0))

    def cases(self) -> Iterator[tuple[str, Case]]:
        """Each with its scorer's name. Errors are learnt on the hypothesis that is right, if one is."""
        yield from self._of_appearance()
        if self.example.is_one_scene is None:
            return
        right: list[Candidate] = []
        for candidates in self.analysis.competition.rounds():
            labels = np.array([self._is_right(one) for one in candidates])
            signals = [self.analysis.competition.signals(one) for one in candidates]
            if signals:
                columns = {name: np.array([one[name] for one in signals]) for name in signals[0]}
                yield "hypothesis", ({**columns}, labels, 1.0)
            right = [one for one, is_right in zip(candidates, labels, strict=True) if is_right]
            if any(one.evidence.signals["agreement_1"] > PLAINLY_RIGHT for one in right):
                break
        if right:
            fit = fit_warp(max(right, key=lambda one: one.precision), self.analysis.competition)
            yield from self._of_points(fit)
            yield from self._of_transforms(fit, right[0].is_mirrored)

    @cached_property
    def known(self) -> tuple[np.ndarray, np.ndarray]:
        """Points (k, 2) of a that b shows, and their true places."""
        if self.example.landmarks:
            return self.example.landmarks
        starts = np.random.default_rng(0).uniform(0, self.example.images[0].size, (2000, 2))
        ends = self.example.truth(starts) if self.example.truth else starts * np.nan
        return starts[np.isfinite(ends[:, 0])], ends[np.isfinite(ends[:, 0])]

    def _is_right(self, candidate: Candidate) -> bool:
        """Roughly. Where the truth is exact, it must also follow the scene rather than the camera."""
        (starts, ends), competition, example = self.known, self.analysis.competition, self.example
        if not example.is_one_scene or len(starts) < 3:
            return False
        a, b = competition.canvases

        def error(landed: np.ndarray) -> float:
            return float(
                np.quantile(np.linalg.norm(landed - ends, axis=1), 0.25 if example.has_depth else 0.5)
            )

        own, still = (
            error(b.to_image(warp_points(a.from_image(starts), plane)))
            for plane in (candidate.hypothesis.plane, competition.identity)
        )
        limit = ROUGHLY_RIGHT * np.hypot(*example.images[1].size)
        if not example.landmarks:
            return own < min(limit, MOST_IF_EXACT, max(still / 2, RIGHT_WITHIN))
        if (
            own > limit and example.has_depth and len(candidate.hypothesis.sift) >= FEW
        ):  # off the landmarks' plane
            own = error(fit_warp(candidate, competition).warp(starts))
        return bool(own < limit)

    def _of_points(self, fit: Fit) -> Iterator[tuple[str, Case]]:
        example, unit, (a, b) = self.example, self.analysis.unit, self.example.images
        corners = detected(a, "corners", 500)
        if example.truth:
            anywhere = self.rng.uniform(0, a.size, (POINTS, 2))
            starts = np.vstack([self.rng.permutation(corners)[:POINTS], anywhere[: POINTS // 2]])
            truth = example.truth(starts)
        else:
            starts, truth = self.known
        landed = fit.warp(starts)
        errors, asked = np.linalg.norm(landed - truth, axis=1) / unit, self.analysis.shows(starts, landed)
        asked &= example.is_known(starts)
        yield "point", (fit.signals(starts[asked]), np.nan_to_num(errors[asked], nan=np.inf), 1.0)

        detector = ("SIFT", "ORB", "corners")[self.rng.integers(3)]
        ends = detected(b, detector if example.truth else "corners", 1000)
        if example.truth:
            truth = example.truth(starts := detected(a, detector, 1000))
        elif not example.has_depth:  # across sensors, people's clicks are too rough to judge a pair
            return
        if len(starts) and len(ends):
            partners = usual_rule(fit.warp, unit).match(starts[None], ends[None])[0]
            if (matched := (partners != UNMATCHED) & example.is_known(starts)).any():
                starts, ends, truth = starts[matched], ends[partners[matched]], truth[matched]
                some = self.rng.permutation(len(starts))[:MATCHES]
                signals = match_signals(fit, unit, starts, ends)
                signals = {name: np.broadcast_to(one, len(starts))[some] for name, one in signals.items()}
                yield (
                    "match",
                    (signals, np.linalg.norm(ends - truth, axis=1)[some] < RIGHT_WITHIN * unit, 1.0),
                )

    def _of_transforms(self, fit: Fit, is_mirrored: bool) -> Iterator[tuple[str, Case]]:
        starts, ends = self.known
        for kind in FEWEST:
            if evidence := fit_to_the_images(Estimator(kind, is_mirrored), self.analysis, fit):
                missed = np.median(misses(evidence.matrix, starts, ends))
                error = (
                    np.sqrt(max(missed**2 - self.example.click_error**2, missed**2 / 4)) / self.analysis.unit
                )
                weight = 1 if kind == "homography" else OTHER_TRANSFORMS_WEIGHT
                yield "transform", (evidence.signals(), np.array([error]), weight)

    def _of_appearance(self) -> Iterator[tuple[str, Case]]:
        """`place` corrects a model's confidence, so it learns from the places that a model is sure of."""
        example, appearance, (a, b) = self.example, self.analysis.appearance, self.analysis.views
        if example.is_related is None:
            return
        yield "related", ({**appearance.signals}, np.array([example.is_related]), 1.0)
        if example.landmarks:
            starts, ends = example.landmarks
            yield "place", (appearance.signals_at(starts, ends), np.ones(len(starts), bool), 1.0)
            return
        corners, tolerance = detected(example.images[0], "corners", 100), WRONG_PLACE * max(b.extent)
        starts = np.vstack(
            [self.rng.permutation(corners)[: PLACES // 2], self.rng.uniform(0, a.extent, (PLACES // 2, 2))]
        )
        found, _, related = self.transfer.prepare(a, b).unchecked(self.transfer.fit([a], [starts]), tolerance)
        truth, sure = (
            example.truth(starts) if example.truth else starts * np.nan,
            found.confidence * related > 0.5,
        )
        sure &= example.is_known(starts)
        right = np.linalg.norm(truth - found.points, axis=1) < tolerance
        yield "place", (appearance.signals_at(starts[sure], found.points[sure]), right[sure], sure.mean())


def as_sent(image: Image.Image) -> View:
    image.save(file := io.BytesIO(), "PNG", compress_level=0)
    rgb, mask = decode_with_mask(file.getvalue())
    return View(rgb, (0, 0, *image.size), mask)
