"""A job with keypoints on both images: they are matched, and the match is certified and judged."""

import numpy as np
import torch

from certmatch.result import Detected, Match, Result, Unmatched
from certmatch_models.certify.smoothing import Evidence
from certmatch_models.matchers.prepared import DetectedPoints, prepared_by
from certmatch_models.matchers.protocol import Doubt
from certmatch_worker.engine.advice import STEADY_SHARE, crowding_warnings, failure_notice
from certmatch_worker.engine.certificate import Claims
from certmatch_worker.engine.choice import Choice
from certmatch_worker.engine.confidence import Confidence, confidence_of
from certmatch_worker.engine.decoding import Decoded
from certmatch_worker.engine.exact import Exact
from certmatch_worker.engine.findings import Findings
from certmatch_worker.engine.provenance import provenance_of
from certmatch_worker.engine.report import MoreWarnings, no_warnings, report
from certmatch_worker.engine.resolve import Inputs, on_pixels, resolve
from certmatch_worker.engine.sampling import Sampling
from certmatch_worker.engine.tally import Tally
from certmatch_worker.engine.transform import Registered
from certmatch_worker.engine.trust import Trust
from certmatch_worker.settings import Settings

TOO_FEW_POINTS = Doubt(
    "Too few points were found to match: an image is blank, or has hardly any detail.", explains_no_match=True
)
TOLERANCE_UNUSED = "The request's tolerance was not used: it is for transferred points and transforms."


class MatchJob:
    def __init__(
        self, decoded: Decoded, choice: Choice, settings: Settings, detected: DetectedPoints | None = None
    ) -> None:
        """`detected` are the points, where they are not the caller's own."""
        self.choice, self.detected, loaded, asked = choice, detected, choice.loaded, decoded.request
        self.prepared = choice.prepared or prepared_by(
            loaded.matcher, decoded.views, asked.allow_unmatched, on_pixels(asked)
        )
        if errors := decoded.max_errors:
            self.prepared = self.prepared.allowing_for(errors, asked.allow_unmatched)
        self.decoded = decoded.as_taken_by(self.prepared)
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

    def result(self, tally: Tally, more_warnings: MoreWarnings = no_warnings) -> Result:
        request, (a, b), loaded, detected = (
            self.decoded.request,
            self.decoded.sides,
            self.choice.loaded,
            self.detected,
        )
        evidence = tally.evidence(self.plan.smoothing)
        failed, drawn = tally.failed_selecting + tally.failed, tally.selected + evidence.samples
        notices = [failure_notice(failed, drawn)] if failed else []
        if failed and failed == drawn:
            raise ValueError(notices[0])

        confidence, claims = self._confidence(evidence.core), None
        doubts = [one for one in (confidence.doubt, self.prepared.doubt) if one]
        # Where many samples failed, or the images are at fault, advice about the noise would mislead.
        causes = notices * (failed > (1 - STEADY_SHARE) * drawn)
        causes += [one.warning for one in doubts if one.explains_no_match and not evidence.matched]
        if self.plan.units:
            claims = Claims(evidence, self.plan.units)
        trust = Trust(request, None if detected else loaded.model.description.guarantee)
        matches = self._matches(evidence, claims, confidence, trust)
        analysis = self.choice.analysis if request.transform else None
        registered = Registered.of(self.decoded, analysis, matches, bool(detected)) if analysis else None
        findings = Findings(
            provenance_of(
                self.decoded, loaded, self.plan.seed, (detected or self.prepared).transfer_weights_hash
            ),
            Unmatched(
                a=sorted({*a.indices} - {one.a for one in matches}),
                b=sorted({*b.indices} - {one.b for one in matches}),
            ),
            matches,
            detected=Detected(a=detected.a.tolist(), b=detected.b.tolist()) if detected else None,
            certificate=claims.certificate(request, a.indices, tally.failed, causes, not detected)
            if claims
            else None,
            subspaces=claims.subspaces() if claims else [],
            noise=claims.units.noise() if claims else None,
            related=confidence.related,
            registered=registered,
            tolerance=registered.tolerance if registered else self.prepared.tolerance,
            doubts=doubts,
            warnings=[
                *a.warnings,
                *b.warnings,
                *crowding_warnings((a, b), self.plan.units),
                *notices,
                *confidence.warnings,
                *[TOLERANCE_UNUSED] * bool(request.tolerance and not registered),
                *([] if detected else self.choice.advice(len(matches), self.decoded.counts)),
            ],
            is_scene=self.prepared.is_scene,
        )
        return report(findings, trust, self.choice.same_scene, more_warnings)

    def _confidence(self, core: np.ndarray) -> Confidence:
        if min(self.decoded.counts) < 2:
            return Confidence(doubt=TOO_FEW_POINTS)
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
            sureness = confidence.by_point.get(point)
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
                confidence=sureness,
                trusted=trust.accepts(sureness)
                and (radius is not None or not claims)
                and exact.proved[point] is not False,
                exact_radius=exact.radii[point],
                proved=exact.proved[point],
            )

        return [match(point) for point in evidence.matched]
