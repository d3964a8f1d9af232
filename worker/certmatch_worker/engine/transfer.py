"""A job with keypoints on a alone: each is transferred to b. Nothing is sampled or certified."""

import numpy as np

from certmatch.result import Result, Transferred, Unmatched
from certmatch_models.landmarks.model import PreparedTransfer
from certmatch_worker.engine.advice import Adviser
from certmatch_worker.engine.causes import cause_first
from certmatch_worker.engine.choice import Choice
from certmatch_worker.engine.decoding import Decoded
from certmatch_worker.engine.findings import Findings
from certmatch_worker.engine.provenance import provenance_of
from certmatch_worker.engine.report import MoreNotices, no_notices, report
from certmatch_worker.engine.rounding import rounded_down, rounded_up
from certmatch_worker.engine.templates import Fitted, LatestFits
from certmatch_worker.engine.transform import Registered
from certmatch_worker.engine.trust import Trust
from certmatch_worker.seeds import seed_for


class TransferJob:
    sampling = None

    def __init__(self, decoded: Decoded, choice: Choice, adviser: Adviser, fits: LatestFits) -> None:
        self.prepared = choice.scene or choice.loaded.prepare_transfer(decoded.views)
        self.decoded = decoded.allowing_unmatched() if choice.scene else decoded
        self.choice, self.adviser = choice, adviser
        self.fitted: Fitted | None = None
        a, tolerance = decoded.sides[0], decoded.request.tolerance
        if isinstance(self.prepared, PreparedTransfer):
            self.fitted = fits.of(decoded, self.prepared.model)
            self.found = self.prepared.from_templates(self.fitted.templates, tolerance)
            self.indices = np.flatnonzero(self.fitted.templates.labelled.has).tolist()
        else:
            self.found, self.indices = self.prepared.transfer(a.points, tolerance), a.indices

    def fingerprint(self) -> list[float]:
        return []

    def result(self, tally: None = None, more_notices: MoreNotices = no_notices) -> Result:
        request, a, found, fitted = self.decoded.request, self.decoded.sides[0], self.found, self.fitted
        trust, records = Trust(request), fitted.records if fitted else []
        transferred, (related,) = self._transferred(trust), rounded_down(np.array([found.related]))
        noticed = [*self.decoded.notices, *(fitted.notices if fitted else []), found.doubt]
        analysis = self.choice.analysis if request.transform else None
        findings = Findings(
            provenance_of(
                self.decoded, self.choice.loaded, seed_for(request), found.transfer_weights_hash, records
            ),
            Unmatched(a=[] if transferred else a.indices, b=[]),
            transferred=transferred,
            leave_one_out=fitted.leave_one_out() if fitted else None,
            self_trained_on=fitted.templates.estimates if fitted else 0,
            registered=Registered.of(self.decoded, analysis, [], True) if analysis else None,
            related=related,
            tolerance=found.tolerance,
            notices=cause_first(noticed, request, related, trust.threshold, bool(self.choice.scene)),
        )
        return report(findings, trust, self.choice, self.adviser, more_notices)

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
                **trust.verdict(confidences[place]),
                drift=drifts[place] if drifts else None,
                error_radius=radii[place],
            )
            for place, index in enumerate(self.indices[: len(found.points)])
        ]
