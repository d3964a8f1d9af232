"""The hypotheses for two canvases, each with its evidence and with how it fares against the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from certmatch_models.geometry import inside, warp_points
from certmatch_models.pair.canvas import Canvases
from certmatch_models.pair.cells import Cells
from certmatch_models.pair.evidence import SCALES, TILES, Evidence, Frame
from certmatch_models.pair.matches import reflects
from certmatch_models.pair.search import SIGNIFICANT, Hypothesis, by_sift, by_sweeps
from certmatch_models.pair.still import in_place, still_parts
from certmatch_models.yielding import yield_point

SAME, APART = 1.0, 3.0  # pixels of the frame: closer planes are one hypothesis, and further ones are rivals
WORTH_TRYING = 0.6  # a rival peak's height, as a share of the hypothesis's own
FEWEST_PLACES = 4  # of the canvas's grid, in an overlap


@dataclass(frozen=True, eq=False)
class Candidate:
    hypothesis: Hypothesis
    evidence: Evidence
    overlap: np.ndarray  # (k, 2) on a's canvas

    def gap_to(self, plane: np.ndarray) -> float:
        """How far that lies from its own plane over most of the overlap, in the frame's pixels."""
        back = warp_points(warp_points(self.overlap, plane), np.linalg.inv(self.hypothesis.plane))
        return float(np.median(np.linalg.norm(back - self.overlap, axis=1)) * self.evidence.to_frame[0, 0])

    def with_matches_of(self, others: list["Candidate"]) -> "Candidate":
        """With the most SIFT matches that any has. In a scene with depth, several planes are right."""
        alike = [one.hypothesis.sift for one in (self, *others) if one.is_mirrored == self.is_mirrored]
        return replace(self, hypothesis=replace(self.hypothesis, sift=max(alike, key=len)))

    @property
    def is_mirrored(self) -> bool:
        return reflects(self.hypothesis.plane, self.overlap[0])

    @property
    def precision(self) -> float:
        """A rank among hypotheses that are all roughly right."""
        own = self.hypothesis.sift.errors(self.hypothesis.plane) < self.hypothesis.tolerance
        return sum(self.evidence.signals[f"agreement_{i}"] for i in range(SCALES)) + np.log1p(own.sum()) / 10

    @property
    def off_a_crop(self) -> float:
        """How far it is from any mere shift and zoom, as of a picture that was cropped and resized."""
        ours, theirs = (
            one - one.mean(axis=0) for one in (self.overlap, warp_points(self.overlap, self.evidence.plane))
        )
        zoom = max((ours * theirs).sum() / (ours * ours).sum(), 1e-3)
        return float(np.median(np.linalg.norm(theirs / zoom - ours, axis=1)) * self.evidence.to_frame[0, 0])


class Competition:
    def __init__(self, canvases: Canvases, cells: Cells) -> None:
        self.canvases, self.cells = canvases, cells
        self.frame, self.identity = Frame(*canvases), in_place(*canvases)
        self.candidates: list[Candidate] = []

    def rounds(self) -> Iterator[list[Candidate]]:
        """The candidates so far, whenever a verdict on them might save a costlier search."""
        self.candidates = []
        (a, b), (on_a, on_b) = self.canvases, still_parts(*self.canvases, self.identity)
        still, painted = (
            self._add(Hypothesis(self.identity, (a, b)).tested()),
            (a.without(on_a), b.without(on_b)),
        )
        found = [self._add(one) for one in by_sift(painted, self.identity)]
        self._add_shifts(next(filter(None, found), None) or self._add_shifts(still))
        yield self.candidates
        moving = [one for one in found if one and one.gap_to(self.identity) > APART]
        most = max((len(one.hypothesis.sift) for one in moving), default=0)
        for hypothesis in by_sweeps(painted, self.cells, most):
            if (added := self._add(hypothesis)) and hypothesis.significance > 2 * SIGNIFICANT:
                self._add_shifts(added)
                yield self.candidates
        yield self.candidates

    def signals(self, one: Candidate) -> dict[str, float]:
        yield_point()
        sift, plane = one.hypothesis.sift, one.hypothesis.plane
        others = [other for other in self.candidates if other is not one]
        rivals = self.rivals_of(one)
        moved = [other for other in rivals if other.gap_to(self.identity) > APART]
        on_plane = int((sift.errors(plane) < one.hypothesis.tolerance).sum())
        tiles = np.unique((sift.a / self.canvases[0].size * TILES).astype(int), axis=0)
        linear = np.linalg.lstsq(
            np.c_[one.overlap, np.ones(len(one.overlap))], warp_points(one.overlap, plane)
        )[0]
        stretches = np.log(np.linalg.svd(linear[:2], compute_uv=False) + 1e-3)
        found = one.evidence.signals | {
            "moves": np.log1p(min(one.gap_to(self.identity), 8)),
            "off_a_crop": np.log(min(one.off_a_crop, 4) + 0.1),
            "mirrored": float(one.is_mirrored),
            "squeeze": min(stretches[0] - stretches[1], 2),
            "zoom": np.clip(stretches.mean(), -2, 2),
            "sift": np.log1p(len(sift)),
            "sift_on_plane": np.log1p(on_plane),
            "sift_tiles": np.log1p(len(tiles)),
            "significance": np.log1p(one.hypothesis.significance),
            "confirmed": float(any(one.gap_to(other.hypothesis.plane) < 4 * APART for other in others[1:])),
        }
        for i, own in enumerate(one.evidence.scales[: SCALES - 1]):
            lead = min((own.lead_over(other.evidence.scales[i]) for other in rivals), default=(1, 1))
            deficit = max((other.evidence.scales[i].lead_over(own) for other in moved), default=(0, 0))
            still = max(
                (other.evidence.scales[i].lead_over(own) for other in rivals if other not in moved),
                default=(0, 0),
            )
            best = max((other.evidence.signals[f"peak_{i}"] for other in moved), default=0)
            agreement, residual = (
                [other.evidence.signals[name] - found[name] for other in rivals]
                for name in (f"agreement_{i}", f"residual_share_{i}")
            )
            found |= {
                f"margin_of_agreement_{i}": -max([*agreement, -found[f"agreement_{i}"]]),
                f"margin_of_residual_{i}": np.clip(
                    min([*residual, -1 - found[f"residual_share_{i}"]]), -3, 3
                ),
                f"lead_{i}": np.log(min(lead[0], found[f"explained_{i}"]) + 0.005),
                f"lead_spread_{i}": lead[1],
                f"still_{i}": np.log(still[0] + 0.02),
                f"still_spread_{i}": still[1],
                f"deficit_{i}": np.log(deficit[0] + 0.02),
                f"deficit_spread_{i}": deficit[1],
                f"margin_{i}": min(found[f"peak_{i}"] - best, 1),
            }
        return found

    def rivals_of(self, one: Candidate) -> list[Candidate]:
        return [other for other in self.candidates if one.gap_to(other.hypothesis.plane) > APART]

    def _add(self, hypothesis: Hypothesis) -> Candidate | None:
        """None if it leaves no overlap, or is known already."""
        a, b = self.canvases
        with np.errstate(all="ignore"):
            overlap = a.grid[inside(warp_points(a.grid, hypothesis.plane), b.size)]
        if len(overlap) < FEWEST_PLACES:
            return None
        for known in self.candidates:
            is_as_good = len(known.hypothesis.sift) >= len(hypothesis.sift) / 2
            if is_as_good and known.gap_to(hypothesis.plane) < SAME:
                return None
        self.candidates.append(Candidate(hypothesis, self.frame.evidence(hypothesis.plane), overlap))
        return self.candidates[-1]

    def _add_shifts(self, one: Candidate | None) -> Candidate | None:
        """Its correlation may peak elsewhere too: a period away, or on a layer beneath. Gives the first."""
        added = None
        for scale in (1, 2):
            if one and one.evidence.signals[f"rival_{scale}"] > WORTH_TRYING:
                plane = one.evidence.shifted(one.evidence.scales[scale].rival[1], scale)
                if all(known.gap_to(plane) > APART for known in self.candidates):
                    new = self._add(replace(one.hypothesis, plane=plane).tested())
                    added = added or new
        return added
