"""A job with keypoints on a alone: each is transferred to b. Nothing is sampled or certified."""

import numpy as np

from certmatch.result import Result, Transferred, Unmatched
from certmatch_models.transfer.model import PreparedTransfer
from certmatch_worker.engine.choice import Choice
from certmatch_worker.engine.decoding import Decoded
from certmatch_worker.engine.findings import Findings
from certmatch_worker.engine.provenance import provenance_of
from certmatch_worker.engine.report import MoreWarnings, no_warnings, report
from certmatch_worker.engine.rounding import rounded_down, rounded_up
from certmatch_worker.engine.templates import Fitted, LatestFits
from certmatch_worker.engine.trust import Trust
from certmatch_worker.seeds import seed_for


class TransferJob:
    sampling = None

    def __init__(self, decoded: Decoded, choice: Choice, fits: LatestFits) -> None:
        self.prepared = choice.prepared or choice.loaded.prepare_transfer(decoded.views)
        self.decoded, self.choice = decoded.as_taken_by(self.prepared), choice
        self.fitted: Fitted | None = None
        a, tolerance = decoded.sides[0], decoded.request.tolerance
        if isinstance(self.prepared, PreparedTransfer):
            self.fitted = fits.of(decoded, self.prepared.model)
            self.found = self.prepared.from_templates(self.fitted.templates, tolerance)
            self.indices = np.flatnonzero(self.fitted.templates.has).tolist()
        else:
            self.found, self.indices = self.prepared.transfer(a.points, tolerance), a.indices

    def fingerprint(self) -> list[float]:
        return []

    def result(self, tally: None = None, more_warnings: MoreWarnings = no_warnings) -> Result:
        request, a, found, fitted = self.decoded.request, self.decoded.sides[0], self.found, self.fitted
        trust, records = Trust(request), fitted.records if fitted else []
        transferred = self._transferred(trust)
        findings = Findings(
            provenance_of(
                self.decoded, self.choice.loaded, seed_for(request), found.transfer_weights_hash, records
            ),
            Unmatched(a=[] if transferred else a.indices, b=[]),
            transferred=transferred,
            leave_one_out=fitted.leave_one_out() if fitted else None,
            related=rounded_down(np.array([found.related]))[0],
            tolerance=found.tolerance,
            doubts=[one for one in (found.doubt, self.prepared.doubt) if one],
            warnings=a.warnings + (fitted.warnings if fitted else []),
            is_scene=self.prepared.is_scene,
        )
        return report(findings, trust, self.choice.same_scene, more_warnings)

    def _transferred(self, trust: Trust) -> list[Transferred]:
        a, found = self.decoded.request.a, self.found
        confidences, radii = rounded_down(found.confidence), rounded_up(found.error_radius)
        drifts = None if found.drift is None else rounded_up(found.drift)
        return [
            Transferred(
                a=index,
                point_a=(a.keypoints or [])[index],
                point_b=found.points[place].tolist(),
                label_a=a.labels[index] if a.labels else None,
                confidence=confidences[place],
                trusted=trust.accepts(confidences[place]),
                drift=drifts[place] if drifts else None,
                error_radius=radii[place],
            )
            for place, index in enumerate(self.indices[: len(found.points)])
        ]
