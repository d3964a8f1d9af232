"""A job with the caller's own matches: they are judged as they are. Nothing is sampled or certified."""

from dataclasses import replace

import numpy as np
import torch

from certmatch.notices import notice
from certmatch.result import Match, Result, Unmatched
from certmatch_models.matchers.prepared import prepared_by
from certmatch_models.matchers.scene.given import judged
from certmatch_worker.engine.advice import Adviser
from certmatch_worker.engine.causes import cause_first
from certmatch_worker.engine.choice import Choice
from certmatch_worker.engine.confidence import Confidence, confidence_of
from certmatch_worker.engine.decoding import Decoded
from certmatch_worker.engine.findings import Findings
from certmatch_worker.engine.provenance import provenance_of
from certmatch_worker.engine.report import MoreNotices, no_notices, report
from certmatch_worker.engine.rounding import rounded_down
from certmatch_worker.engine.transform import Registered
from certmatch_worker.engine.trust import Trust
from certmatch_worker.seeds import seed_for


class GivenMatchesJob:
    sampling = None

    def __init__(self, decoded: Decoded, choice: Choice, adviser: Adviser) -> None:
        self.decoded, self.choice, self.adviser = (
            decoded.allowing_unmatched() if choice.scene else decoded,
            choice,
            adviser,
        )
        self.pairs, request = np.reshape(decoded.request.matches or [], (-1, 2)).astype(int), decoded.request
        self.starts, self.ends = (
            side.points[np.searchsorted(side.indices, self.pairs[:, i])]
            for i, side in enumerate(decoded.sides)
        )
        self.tolerance = (request.tolerance or choice.scene.analysis.tolerance) if choice.scene else None
        self.confidence = self._in_a_scene() if choice.scene else self._between_objects()

    def fingerprint(self) -> list[float]:
        return []

    def result(self, tally: None = None, more_notices: MoreNotices = no_notices) -> Result:
        request, (a, b), choice, confidence = (
            self.decoded.request,
            self.decoded.sides,
            self.choice,
            self.confidence,
        )
        trust = Trust(request)
        matches = [
            Match(
                a=i,
                b=j,
                point_a=self.starts[place].tolist(),
                point_b=self.ends[place].tolist(),
                label_a=request.a.labels[i] if request.a.labels else None,
                label_b=request.b.labels[j] if request.b.labels else None,
                **trust.verdict(confidence.by_point.get(place)),
            )
            for place, (i, j) in enumerate(self.pairs.tolist())
        ]
        analysis = choice.analysis if request.transform else None
        registered = Registered.of(self.decoded, analysis, matches, False) if analysis else None
        noticed = [*(one for one in self.decoded.notices if one.code != "duplicate_points"), confidence.doubt]
        if request.tolerance and not (registered or self.tolerance):
            noticed.append(notice("tolerance_unused", "tolerance"))
        findings = Findings(
            provenance_of(self.decoded, choice.loaded, seed_for(request), None),
            Unmatched(
                a=np.setdiff1d(a.indices, self.pairs[:, 0]).tolist(),
                b=np.setdiff1d(b.indices, self.pairs[:, 1]).tolist(),
            ),
            matches,
            registered=registered,
            related=confidence.related,
            tolerance=registered.tolerance if registered else self.tolerance,
            notices=cause_first(noticed, request, confidence.related, trust.threshold, bool(choice.scene)),
        )
        return report(findings, trust, choice, self.adviser, more_notices)

    def _in_a_scene(self) -> Confidence:
        assert self.choice.scene and self.tolerance
        found = judged(self.choice.scene.analysis, self.starts, self.ends, self.tolerance)
        *figures, related = rounded_down(np.append(found.confidence, found.related or 0))
        return Confidence(dict(enumerate(figures)), related, found.doubt)  # type: ignore[arg-type]

    def _between_objects(self) -> Confidence:
        """A model's confidence was fitted to its own matches, so it speaks only for pairs that it makes."""
        loaded, asked = self.choice.loaded, self.decoded.request
        prepared = prepared_by(loaded.matcher, self.decoded.views, asked.allow_unmatched, False)
        points = [_distinct(side.points) for side in self.decoded.sides]
        if min(map(len, points)) < 2:
            return Confidence(doubt=notice("too_little_detail"))
        a, b = (torch.tensor(one, device=loaded.device) for one in points)
        own = confidence_of(prepared, (a, b), partners := prepared.match_once(a, b), loaded.model, None)
        if not own.by_point and own.related is None:
            return own
        by_pair = {(*points[0][i], *points[1][partners[i]]): one for i, one in own.by_point.items()}
        given = np.hstack([self.starts, self.ends])
        return replace(own, by_point={place: by_pair.get(tuple(one), 0) for place, one in enumerate(given)})


def _distinct(points: np.ndarray) -> np.ndarray:
    """In their order."""
    return points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
