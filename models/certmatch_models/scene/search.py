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
from certmatch_models.scene.canvas import Canvas
from certmatch_models.scene.edges import ANY_ANGLE, UPRIGHT, patch_seeds, rough_alignments
from certmatch_models.scene.seeds import NO_SEEDS, Seeds
from certmatch_models.scene.sift import features_at, sift_seeds, tilted_seeds

QUICK_SIDE, THOROUGH_SIDE, TILTED_SIDE = 400, 900, 560  # pixels, at which SIFT looks
PLENTY, ENOUGH, BARELY_ENOUGH = 120, 40, 14  # of SIFT's seeds
BACKBONE_CROP = 336  # as otgm's, so that `auto` encodes each image once
# A patch of an unrelated image lands on a given plane this often; the plane must beat that by these odds.
CHANCE, LEAST_SURPRISE, AMPLE_SURPRISE = 0.03, 6.5, 20  # in powers of ten
ROUGHLY_ALIKE = 0.075  # of b's longer side


@dataclass(frozen=True)
class Overlap:
    sift: Seeds
    patches: Seeds = NO_SEEDS
    plane: np.ndarray | None = None  # (3, 3) on which the patches agree
    surprise: float = 0  # at their agreement, in powers of ten
    is_rough: bool = False  # only the outlines agree, as those of two objects of one kind may
    is_ambiguous: bool = False  # the images are a repeating pattern, on which other fields fit as well


def find_overlap(a: Canvas, b: Canvas, backbone: Backbone) -> Overlap | None:
    quick = features_at(a.grey, b.grey, QUICK_SIDE)
    overlap = _search(a, b, sift_seeds(*quick), backbone)
    if overlap and len(overlap.sift) < ENOUGH and all(one.is_pattern for one in quick):
        return replace(overlap, is_ambiguous=True)
    return overlap


def _search(a: Canvas, b: Canvas, sift: Seeds, backbone: Backbone) -> Overlap | None:
    if len(sift) < PLENTY and max(*a.size, *b.size) > QUICK_SIDE:
        sift = max(sift, sift_seeds(*features_at(a.grey, b.grey, THOROUGH_SIDE)), key=len)
    if len(sift) >= PLENTY:
        return Overlap(sift)

    guesses, best = Guesses(a, b, backbone), Overlap(sift)
    for guess in chain([sift.homography(3)], guesses if len(sift) < ENOUGH else []):
        best = max(best, _checked_by_patches(a, b, guess), key=lambda one: one.surprise)
        if best.surprise >= AMPLE_SURPRISE:
            return replace(best, sift=sift)
    sift += tilted_seeds(a.grey, b.grey, TILTED_SIDE)
    best = max(best, _checked_by_patches(a, b, sift.homography(3)), key=lambda one: one.surprise)
    return (
        replace(best, sift=sift) if best.surprise or len(sift) >= BARELY_ENOUGH else guesses.rough_overlap()
    )


@dataclass(frozen=True)
class Guesses:
    """Rough maps (3, 3) from a to b, each worked out only when it is asked for."""

    a: Canvas
    b: Canvas
    backbone: Backbone

    def __iter__(self) -> Iterator[np.ndarray | None]:
        yield from self._by_edges
        yield self._by_backbone
        yield from rough_alignments(self.a.rgb, self.b.rgb, ANY_ANGLE, 2)

    @cached_property
    def _by_edges(self) -> list[np.ndarray]:
        return rough_alignments(self.a.rgb, self.b.rgb, UPRIGHT, 3)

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
        seeds, pixel = patch_seeds(self.a.rgb, self.b.rgb, guess, 128, patch=32, reach=6, step=6)
        if gap > ROUGHLY_ALIKE * max(self.b.size) or (plane := seeds.affinity(2 * pixel)) is None:
            return None
        return Overlap(NO_SEEDS, seeds[seeds.errors(plane) < 2 * pixel], plane, is_rough=True)


def _backbone_alignment(a: Canvas, b: Canvas, backbone: Backbone) -> np.ndarray | None:
    """From the cells that are each other's most similar."""
    maps = [backbone.deepest(backbone.cached(one.view.crop(BACKBONE_CROP)[None])) for one in (a, b)]
    cells_a, cells_b = (functional.normalize(smoothed(one, 0.5).flatten(0, 2), dim=1) for one in maps)
    cosine, side = (cells_a @ cells_b.T).cpu().numpy(), maps[0].shape[1]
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
            seeds, pixel = patch_seeds(a.rgb, b.rgb, plane, longest, patch, reach=12, step=patch // 2)
            plane = fit(seeds, 2 * pixel)
    if plane is None:
        return Overlap(NO_SEEDS)
    seeds, pixel = patch_seeds(a.rgb, b.rgb, plane, 400, patch=32, reach=12, step=32)
    tested = seeds[seeds.errors(plane) < 2 * pixel]
    surprise = -np.log10(bdtrc(len(tested) - 1, len(seeds), CHANCE) + 1e-99) if tested else 0
    if surprise < LEAST_SURPRISE:
        return Overlap(NO_SEEDS)
    seeds, pixel = patch_seeds(a.rgb, b.rgb, plane, 800, patch=40, reach=8, step=20)
    near = seeds[seeds.errors(plane) < 4 * pixel]
    refitted = near.homography(2 * pixel)
    return Overlap(NO_SEEDS, near + tested, plane if refitted is None else refitted, float(surprise))
