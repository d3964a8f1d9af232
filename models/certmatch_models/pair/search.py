"""Proposes how a might map onto b. The cheapest means come first, and none of them decides anything."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc

from certmatch_models.pair.canvas import Canvases
from certmatch_models.pair.cells import Cells
from certmatch_models.pair.edges import patch_matches
from certmatch_models.pair.matches import NO_MATCHES, Matches
from certmatch_models.pair.sift_matching import count_clear, features_at, sift_matches, tilted_matches
from certmatch_models.pair.sweeps import ANY_ANGLE, UPRIGHT, rough_alignments

QUICK_SIDE, THOROUGH_SIDE, TILTED_SIDE = 400, 900, 560  # pixels, at which SIFT looks
PLENTY, SEVERAL, FEW = 120, 40, 14  # of SIFT's matches
ON_PLANE = 3.0  # pixels, on a canvas of 800
CHANCE = 0.03  # that a patch of an unrelated image lands on a given plane
COARSE_CHANCE = 0.15  # so many of its large patches agree on some map, since they overlap
SIGNIFICANT = 6.5  # in powers of ten; below it, only coarse patches are believed


@dataclass(frozen=True)
class Hypothesis:
    plane: np.ndarray  # (3, 3) from a's canvas to b's
    canvases: Canvases  # on which it was found, without whatever was painted over for that
    sift: Matches = NO_MATCHES  # those off the plane too, since the scene may have depth
    patches: Matches = NO_MATCHES  # on the plane, if it was fitted to them
    significance: float = 0  # of their agreement, in powers of ten

    @property
    def tolerance(self) -> float:
        return ON_PLANE * max(max(self.canvases[1].size) / 800, 1)

    @property
    def rests_on_patches(self) -> bool:
        return len(self.patches) > 0 and len(self.sift) < PLENTY

    def refined(self) -> "Hypothesis":
        """Patches correct the plane from coarse to fine. Then patches that do not overlap test it."""
        plane, agreeing = coarsely_refined(self.canvases, self.plane)
        if plane is not None and (agreeing > COARSE_CHANCE or len(self.sift)):
            found, pixel = patch_matches(*self.canvases, plane, 400, 40, 12, 20)
            plane = found.homography(2 * pixel)
        else:
            plane = None
        if plane is None or (tested := replace(self, plane=plane).tested()).significance < SIGNIFICANT:
            return self if len(self.sift) >= FEW else self._roughly_refined()
        return tested

    def polished(self) -> "Hypothesis":
        """Refitted to many small patches, if it rests on such."""
        if self.significance < SIGNIFICANT or len(self.sift) >= PLENTY:
            return self
        found, pixel = patch_matches(*self.canvases, self.plane, 800, 40, 8, 20)
        near = found[found.errors(self.plane) < 4 * pixel]
        refitted = near.homography(2 * pixel)
        return replace(self, plane=self.plane if refitted is None else refitted, patches=near + self.patches)

    def tested(self) -> "Hypothesis":
        found, pixel = patch_matches(*self.canvases, self.plane, 400, 32, 12, 32)
        landed = found[found.errors(self.plane) < 2 * pixel]
        chance = bdtrc(len(landed) - 1, len(found), CHANCE) if landed else 1
        return replace(self, patches=landed, significance=float(-np.log10(chance + 1e-99)))

    def _roughly_refined(self) -> "Hypothesis":
        """For images with no fine detail in common, such as an MR and a PET slice."""
        found, pixel = patch_matches(*self.canvases, self.plane, 128, 32, 6, 6)
        if (plane := found.affinity(2 * pixel)) is None:
            return self
        return replace(self, plane=plane, patches=found[found.errors(plane) < 2 * pixel])


def coarsely_refined(canvases: Canvases, plane: np.ndarray) -> tuple[np.ndarray | None, float]:
    """The affine map (3, 3) that large patches near the plane agree on, and the share of them that do."""
    found, pixel = patch_matches(*canvases, plane, 200, 32, 12, 16)
    fitted = found.affinity(2 * pixel)
    return fitted, 0 if fitted is None else float(np.mean(found.errors(fitted) < 2 * pixel))


def by_sift(canvases: Canvases, still: np.ndarray) -> list[Hypothesis]:
    """The largest plane among the matches that do not follow `still` (3, 3), the next, and a mirror's."""
    plain, mirrored = matches_both_ways(canvases, QUICK_SIDE)
    if max(len(plain), len(mirrored)) < PLENTY and max(*canvases[0].size, *canvases[1].size) > QUICK_SIDE:
        more = matches_both_ways(canvases, THOROUGH_SIDE)
        plain, mirrored = max(plain, more[0], key=len), max(mirrored, more[1], key=len)
    moving = plain[plain.errors(still) > ON_PLANE / 2]
    found = _on(moving, canvases)
    for first in found[:1]:
        rest = moving[moving.errors(first.plane) > 4 * first.tolerance]
        found += _on(rest, canvases) if len(rest) >= max(FEW, len(moving) / 5) else []
    if len(mirrored) >= max(FEW, len(moving) / 4):
        found += _on(mirrored, canvases)
    return [one if len(one.sift) >= PLENTY else one.refined() for one in found]


def by_sweeps(canvases: Canvases, cells: Cells, sift_found: int) -> Iterator[Hypothesis]:
    """For what SIFT cannot match: another sensor, or a steep slant. Each is worked out when asked for.

    Where SIFT has found a plane with many matches, only the sweeps are needed, to seek its rivals.
    """
    a, b = canvases
    for plane in rough_alignments(a, b, UPRIGHT, 3):
        yield Hypothesis(plane, canvases).refined()
    if sift_found < SEVERAL and (guess := cells.alignment(a, b)) is not None:
        yield Hypothesis(guess, canvases).refined()
    for plane in rough_alignments(a, b, ANY_ANGLE, 2):
        yield Hypothesis(plane, canvases).refined()
    if sift_found < PLENTY:
        tilted = _shown(tilted_matches(a, b, TILTED_SIDE), canvases)
        yield from (one.refined() for one in _on(tilted, canvases))


def matches_both_ways(canvases: Canvases, longest: int) -> tuple[Matches, Matches]:
    """With b as it is, and mirrored."""
    first, second = (features_at(one, longest) for one in canvases)
    plain, mirrored = _shown(sift_matches(first, second), canvases), second.mirrored()
    if count_clear(first, second) > 4 * count_clear(first, mirrored) + FEW:
        return plain, NO_MATCHES
    return plain, _shown(sift_matches(first, mirrored), canvases)


def _on(matches: Matches, canvases: Canvases) -> list[Hypothesis]:
    """The hypothesis of their largest plane, if there is one."""
    unplaced = Hypothesis(np.eye(3), canvases, matches)
    plane = matches.homography(unplaced.tolerance)
    return [] if plane is None else [replace(unplaced, plane=plane)]


def _shown(matches: Matches, canvases: Canvases) -> Matches:
    return matches[~(canvases[0].hides(matches.a) | canvases[1].hides(matches.b))]
