"""Whether two images show one scene, and seeds that say how. The cheapest means is tried first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.special import bdtrc
from torch.nn import functional

from certmatch_models.datasets.warps import warp_points
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.smoothing import smoothed
from certmatch_models.features.view import View
from certmatch_models.scene.canvas import Canvas
from certmatch_models.scene.edges import (
    ANY_ANGLE,
    NEARLY_UPRIGHT,
    UPRIGHT,
    patch_seeds,
    rough_alignments,
    strongest_period,
)
from certmatch_models.scene.seeds import NO_SEEDS, Seeds
from certmatch_models.scene.sift import clear_matches, features_at, sift_seeds, tilted_seeds

QUICK_SIDE, THOROUGH_SIDE, TILTED_SIDE = 400, 900, 560  # pixels, at which SIFT looks
PLENTY, ENOUGH, BARELY_ENOUGH = 120, 40, 14  # of SIFT's seeds
CLEARLY_MORE = 2  # times the seeds of the mirror image, or the other way round
BACKBONE_CROP = 336  # as otgm's, so that `auto` encodes each image once
# A patch of an unrelated image lands on a given plane this often; the plane must beat that by these odds.
CHANCE, LEAST_SURPRISE, SURE_SURPRISE, AMPLE_SURPRISE = 0.03, 6.5, 9, 20  # in powers of ten
ROUGHLY_ALIKE = 0.075  # of b's longer side


@dataclass(frozen=True)
class Overlap:
    sift: Seeds
    patches: Seeds = NO_SEEDS
    plane: np.ndarray | None = None  # (3, 3) on which the patches agree
    surprise: float = 0  # at their agreement, in powers of ten
    is_rough: bool = False  # only the outlines agree, as those of two objects of one kind may
    fits_a_period_away: bool = False  # the patches agree nearly as well there
    is_mirrored: bool = False  # then all of this is on b's mirror image

    @property
    def seeds(self) -> Seeds:
        return self.sift + self.patches

    @property
    def is_ample(self) -> bool:
        return len(self.sift) >= ENOUGH or self.surprise >= AMPLE_SURPRISE

    @property
    def is_weak(self) -> bool:
        """Straight edges make the patches agree more often than CHANCE has it."""
        return len(self.sift) < BARELY_ENOUGH and 0 < self.surprise < SURE_SURPRISE


def find_overlaps(a: Canvas, b: Canvas, backbone: Backbone) -> list[Overlap]:
    """With b as it is, and with its mirror image: both, if the seeds do not settle which."""
    plain, mirrored = seeds_both_ways(a, b, QUICK_SIDE)
    if max(len(plain), len(mirrored)) < PLENTY and max(*a.size, *b.size) > QUICK_SIDE:
        more = seeds_both_ways(a, b, THOROUGH_SIDE)
        plain, mirrored = max(plain, more[0], key=len), max(mirrored, more[1], key=len)
    may_be_mirrored = len(mirrored) >= max(BARELY_ENOUGH, len(plain) / CLEARLY_MORE)
    rival = _search(a, b.mirrored(), mirrored) if may_be_mirrored else None
    is_settled = rival and len(plain) < BARELY_ENOUGH and len(mirrored) > ENOUGH
    found = None if is_settled else _search(a, b, plain, Guesses(a, b, backbone))
    if found and found.plane is not None and not found.is_rough and len(plain) < ENOUGH:
        # Patches tell less apart than SIFT does, so they must prefer this plane to those of a's symmetries.
        least = found.surprise / CLEARLY_MORE
        shifted = _tested(a, b, found.plane @ strongest_period(a))[1]
        rival = rival or _by_symmetry(a, b, found.plane, least)
        found = replace(found, fits_a_period_away=shifted > least)
    return [one for one in (found, rival and replace(rival, is_mirrored=True)) if one]


def seeds_both_ways(a: Canvas, b: Canvas, longest: int) -> tuple[Seeds, Seeds]:
    first, second = features_at(a.grey, b.grey, longest)
    plain, mirrored = _seen(sift_seeds(first, second), a, b), second.mirrored(b.mirroring)
    if clear_matches(first, second) > 2 * CLEARLY_MORE * clear_matches(first, mirrored) + BARELY_ENOUGH:
        return plain, NO_SEEDS
    return plain, _seen(sift_seeds(first, mirrored), a, b.mirrored())


def _seen(seeds: Seeds, a: Canvas, b: Canvas) -> Seeds:
    return seeds[~(a.hides(seeds.a) | b.hides(seeds.b))]


def _search(a: Canvas, b: Canvas, sift: Seeds, guesses: "Guesses | None" = None) -> Overlap | None:
    if len(sift) >= PLENTY:
        return Overlap(sift)
    best = Overlap(sift)
    for guess in chain([sift.homography(3)], guesses if guesses and len(sift) < ENOUGH else []):
        best = max(best, _checked_by_patches(a, b, guess), key=lambda one: one.surprise)
        if best.surprise >= AMPLE_SURPRISE:
            return replace(best, sift=sift)
    sift += _seen(tilted_seeds(a.grey, b.grey, TILTED_SIDE), a, b)
    best = max(best, _checked_by_patches(a, b, sift.homography(3)), key=lambda one: one.surprise)
    if best.surprise or len(sift) >= BARELY_ENOUGH:
        return replace(best, sift=sift)
    return guesses.rough_overlap() if guesses else None


def _by_symmetry(a: Canvas, b: Canvas, plane: np.ndarray, least: float) -> Overlap | None:
    symmetries = (a.mirroring @ one for one in rough_alignments(a, a.mirrored(), NEARLY_UPRIGHT, 1))
    rivals = (_checked_by_patches(a, b.mirrored(), b.mirroring @ plane @ one) for one in symmetries)
    return next((one for one in rivals if one.surprise > least), None)


@dataclass(frozen=True)
class Guesses:
    """Rough maps (3, 3) from a to b, each worked out only when it is asked for."""

    a: Canvas
    b: Canvas
    backbone: Backbone

    def __iter__(self) -> Iterator[np.ndarray | None]:
        yield from self._by_edges
        yield self._by_backbone
        yield from rough_alignments(self.a, self.b, ANY_ANGLE, 2)

    @cached_property
    def _by_edges(self) -> list[np.ndarray]:
        return rough_alignments(self.a, self.b, UPRIGHT, 3)

    @cached_property
    def _by_backbone(self) -> np.ndarray | None:
        return _backbone_alignment(self.a, self.b, self.backbone)

    def rough_overlap(self) -> Overlap | None:
        """For images with no detail in common, such as an MR and a PET slice: the edges and the backbone
        must each come to the same answer."""
        guess, middle = self._by_edges[0], np.mgrid[0.3:0.7:3j, 0.3:0.7:3j].reshape(2, -1).T * self.a.size
        if self._by_backbone is None:
            return None
        gap = Seeds(middle, warp_points(middle, guess)).errors(self._by_backbone).mean()
        seeds, pixel = patch_seeds(self.a, self.b, guess, 128, patch=32, reach=6, step=6)
        if gap > ROUGHLY_ALIKE * max(self.b.size) or (plane := seeds.affinity(2 * pixel)) is None:
            return None
        return Overlap(NO_SEEDS, seeds[seeds.errors(plane) < 2 * pixel], plane, is_rough=True)


def cell_cosines(a: View, b: View, backbone: Backbone) -> np.ndarray:
    """(cells, cells), between the backbone's features of the two boxes, row by row."""
    maps = [backbone.deepest(backbone.cached(one.crop(BACKBONE_CROP)[None])) for one in (a, b)]
    cells_a, cells_b = (functional.normalize(smoothed(one, 0.5).flatten(0, 2), dim=1) for one in maps)
    return (cells_a @ cells_b.T).cpu().numpy()


def _backbone_alignment(a: Canvas, b: Canvas, backbone: Backbone) -> np.ndarray | None:
    """From the cells that are each other's most similar."""
    cosine = cell_cosines(a.view, b.view, backbone)
    side = round(len(cosine) ** 0.5)
    rows = np.flatnonzero(cosine.argmax(axis=0)[cosine.argmax(axis=1)] == np.arange(len(cosine)))
    at_a, at_b = (
        (np.column_stack([cells % side, cells // side]) + 0.5) / side * canvas.size - 0.5
        for cells, canvas in ((rows, a), (cosine.argmax(axis=1)[rows], b))
    )
    return Seeds(at_a, at_b).affinity(max(b.size) / side)


def _checked_by_patches(a: Canvas, b: Canvas, plane: np.ndarray | None) -> Overlap:
    """Patches correct the guess from coarse to fine. Then patches that do not overlap put it to the test."""
    for longest, patch, fit in ((200, 32, Seeds.affinity), (400, 40, Seeds.homography)):
        if plane is not None:
            seeds, pixel = patch_seeds(a, b, plane, longest, patch, reach=12, step=patch // 2)
            plane = fit(seeds, 2 * pixel)
    if plane is None:
        return Overlap(NO_SEEDS)
    tested, surprise = _tested(a, b, plane)
    if surprise < LEAST_SURPRISE:
        return Overlap(NO_SEEDS)
    seeds, pixel = patch_seeds(a, b, plane, 800, patch=40, reach=8, step=20)
    near = seeds[seeds.errors(plane) < 4 * pixel]
    refitted = near.homography(2 * pixel)
    return Overlap(NO_SEEDS, near + tested, plane if refitted is None else refitted, surprise)


def _tested(a: Canvas, b: Canvas, plane: np.ndarray) -> tuple[Seeds, float]:
    """The patches that land on the plane, and the surprise at so many."""
    seeds, pixel = patch_seeds(a, b, plane, 400, patch=32, reach=12, step=32)
    landed = seeds[seeds.errors(plane) < 2 * pixel]
    return landed, float(-np.log10(bdtrc(len(landed) - 1, len(seeds), CHANCE) + 1e-99)) if landed else 0
