"""A job with keypoints on both images: they are matched, and the match is certified and judged."""

import numpy as np
import torch

from certmatch.errors import CodedError
from certmatch.notices import Notice, notice
from certmatch.result import Certificate, Detected, Match, Result, Unmatched, distrust_of
from certmatch_models.certify.smoothing import Evidence
from certmatch_models.landmarks.protocol import DetectedPoints
from certmatch_models.matchers.prepared import prepared_by
from certmatch_worker.engine.advice import Adviser
from certmatch_worker.engine.causes import cause_first, cause_in
from certmatch_worker.engine.certificate import Claims
from certmatch_worker.engine.choice import Choice
from certmatch_worker.engine.confidence import Confidence, confidence_of
from certmatch_worker.engine.decoding import Decoded
from certmatch_worker.engine.exact import Exact
from certmatch_worker.engine.findings import Findings
from certmatch_worker.engine.provenance import provenance_of
from certmatch_worker.engine.report import MoreNotices, no_notices, report
from certmatch_worker.engine.resolve import Inputs, on_pixels, resolve
from certmatch_worker.engine.sampling import Sampling
from certmatch_worker.engine.stability import STEADY_SHARE, crowding, no_majority, unstable_points
from certmatch_worker.engine.tally import Tally
from certmatch_worker.engine.transform import Registered
from certmatch_worker.engine.trust import Trust


class MatchJob:
    def __init__(
        self, decoded: Decoded, choice: Choice, adviser: Adviser, detected: DetectedPoints | None = None
    ) -> None:
        """`detected` are the points, where they are not the caller's own."""
        self.choice, self.adviser, self.detected = choice, adviser, detected
        loaded, asked, settings = choice.loaded, decoded.request, adviser.settings
        self.prepared = choice.scene or prepared_by(
            loaded.matcher, decoded.views, asked.allow_unmatched, on_pixels(asked)
        )
        if errors := decoded.max_errors:
            self.prepared = self.prepared.allowing_for(errors, asked.allow_unmatched)
        self.decoded = decoded.allowing_unmatched() if self.prepared.is_always_partial else decoded
        a, b = (torch.tensor(side.points, device=loaded.device) for side in decoded.sides)
        self.inputs, limits = Inputs(decoded.views, (a, b)), (settings.batch_size, settings.memory_budget)
        self.plan = resolve(
            self.decoded.request,
            self.inputs,
            loaded.matcher,
            loaded.model.description.noise,
            *limits,
            self.prepared,
        )
        self.sampling = Sampling(self.plan)

    def fingerprint(self) -> list[float]:
        """Of the matcher on these images, and of any points that were detected. Another kind of processor
        may find others, and its samples must not be added to ours."""
        sums = [figure for one in self.decoded.sides for figure in (len(one.points), float(one.points.sum()))]
        return [*sums, *self.prepared.fingerprint()]

    def result(self, tally: Tally, more_notices: MoreNotices = no_notices) -> Result:
        request, (a, b), choice, detected = (
            self.decoded.request,
            self.decoded.sides,
            self.choice,
            self.detected,
        )
        evidence = tally.evidence(self.plan.smoothing)
        failed, drawn = tally.failed_selecting + tally.failed, tally.selected + evidence.samples
        failure = notice("invalid_answers", failed=failed, samples=drawn) if failed else None
        if failure and failed == drawn:
            raise CodedError(failure)
        confidence = self._confidence(evidence.core)
        claims = Claims(evidence, self.plan.units) if self.plan.units else None
        trust = Trust(request, None if detected else choice.loaded.model.description.guarantee)
        matches = self._matches(evidence, claims, confidence, trust)
        analysis = choice.analysis if request.transform else None
        registered = Registered.of(self.decoded, analysis, matches, bool(detected)) if analysis else None
        noticed = [*self.decoded.notices, *crowding((a, b), self.plan.units), failure, confidence.doubt]
        if request.tolerance and not registered:
            noticed.append(notice("tolerance_unused", "tolerance"))
        if not detected and choice.may_have_misjudged(len(matches), self.decoded.counts):
            noticed.append(notice("points_inexact", "model"))
        notices = cause_first(noticed, request, confidence.related, trust.threshold, bool(choice.scene))
        # Where many samples failed, or the images are at fault, advice about the noise would mislead.
        may_be_right = any(_may_be_right(one, trust) for one in matches)
        cause = None if may_be_right else cause_in(notices)
        if failed > (1 - STEADY_SHARE) * drawn:
            cause = failure
        usual_tolerance = choice.scene.analysis.tolerance if choice.scene else None
        findings = Findings(
            provenance_of(
                self.decoded, choice.loaded, self.plan.seed, (detected or self.prepared).transfer_weights_hash
            ),
            Unmatched(
                a=sorted({*a.indices} - {one.a for one in matches}),
                b=sorted({*b.indices} - {one.b for one in matches}),
            ),
            matches,
            detected=Detected(a=detected.a.tolist(), b=detected.b.tolist()) if detected else None,
            certificate=self._certificate(claims, tally.failed, cause, may_be_right) if claims else None,
            subspaces=claims.subspaces() if claims else [],
            noise=claims.units.noise() if claims else None,
            related=confidence.related,
            registered=registered,
            tolerance=registered.tolerance if registered else usual_tolerance,
            notices=notices,
        )
        return report(findings, trust, choice, self.adviser, more_notices)

    def _certificate(
        self, claims: Claims, failed: int, cause: Notice | None, may_be_right: bool
    ) -> Certificate:
        """`may_be_right` is whether any match may be, so that certifying it would be of use."""
        evidence, request = claims.evidence, self.decoded.request
        unstable = [self.decoded.sides[0].indices[point] for point in unstable_points(evidence)]
        if evidence.headline().radius:
            return claims.certificate(request, unstable, failed, None)
        if cause is None and evidence.matched:
            cause = no_majority(
                evidence, [] if self.detected else unstable, request.target_radius, may_be_right
            )
        elif cause is None or cause.code == "no_confidence":
            can_be_whole = request.allow_unmatched and not self.choice.scene
            cause = notice("empty_core", retry_with={"allow_unmatched": None} if can_be_whole else None)
        return claims.certificate(request, unstable, failed, self.adviser.advised(cause))

    def _confidence(self, core: np.ndarray) -> Confidence:
        if min(self.decoded.counts) < 2:
            return Confidence(doubt=notice("too_little_detail"))
        limits = self.detected.most_confidence if self.detected else None
        return confidence_of(self.prepared, self.inputs.points, core, self.choice.loaded.model, limits)

    def _matches(
        self, evidence: Evidence, claims: Claims | None, confidence: Confidence, trust: Trust
    ) -> list[Match]:
        """In the caller's own indices."""
        request, (a, b), core = self.decoded.request, self.decoded.sides, evidence.core
        exact = Exact.of(self.prepared, self.inputs.points, core, self.decoded.max_errors)

        def match(point: int) -> Match:
            i, j = a.indices[point], b.indices[core[point]]
            claim, radius = claims.of_match(point) if claims else (None, None)
            return Match(
                a=i,
                b=j,
                point_a=a.points[point].tolist(),
                point_b=b.points[core[point]].tolist(),
                label_a=request.a.labels[i] if request.a.labels else None,
                label_b=request.b.labels[j] if request.b.labels else None,
                **vars(claim) if claim else {},
                certified=radius is not None,
                radius=radius,
                **trust.verdict(
                    confidence.by_point.get(point), bool(radius or not claims), exact.proved[point]
                ),
                exact_radius=exact.radii[point],
                proved=exact.proved[point],
            )

        return [match(point) for point in evidence.matched]


def _may_be_right(match: Match, trust: Trust) -> bool:
    return distrust_of(match.confidence, trust.threshold) != "low_confidence"
