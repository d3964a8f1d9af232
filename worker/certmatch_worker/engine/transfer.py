"""A job with keypoints on a alone: each is transferred to b. Nothing is sampled or certified."""

import numpy as np

from certmatch.result import Result, Transferred, Unmatched
from certmatch_worker.engine.choice import Choice
from certmatch_worker.engine.decoding import Decoded
from certmatch_worker.engine.findings import Findings
from certmatch_worker.engine.provenance import provenance_of
from certmatch_worker.engine.report import MoreWarnings, no_warnings, report
from certmatch_worker.engine.rounding import rounded_down, rounded_up
from certmatch_worker.engine.trust import Trust
from certmatch_worker.seeds import seed_for


class TransferJob:
    sampling = None

    def __init__(self, decoded: Decoded, choice: Choice) -> None:
        self.prepared = choice.prepared or choice.loaded.prepare_transfer(decoded.views)
        self.decoded, self.choice = decoded.as_taken_by(self.prepared), choice

    def fingerprint(self) -> list[float]:
        return []

    def result(self, tally: None = None, more_warnings: MoreWarnings = no_warnings) -> Result:
        request, a = self.decoded.request, self.decoded.sides[0]
        found, trust = self.prepared.transfer(a.points), Trust(request)
        *confidences, related = rounded_down(np.append(found.confidence, found.related))
        transferred = [
            Transferred(
                a=a.indices[place],
                point_a=a.points[place].tolist(),
                point_b=found.points[place].tolist(),
                label_a=request.a.labels[a.indices[place]] if request.a.labels else None,
                confidence=confidence,
                trusted=trust.accepts(confidence),
                drift=drift,
            )
            for place, (confidence, drift) in enumerate(
                zip(confidences, rounded_up(found.drift), strict=True)
            )
        ]
        findings = Findings(
            provenance_of(self.decoded, self.choice.loaded, seed_for(request), found.transfer_weights_hash),
            Unmatched(a=[] if transferred else a.indices, b=[]),
            transferred=transferred,
            related=related,
            doubts=[one for one in (found.doubt, self.prepared.doubt) if one],
            warnings=a.warnings,
            is_scene=self.prepared.is_scene,
        )
        return report(findings, trust, self.choice.same_scene, more_warnings)
