"""From two views to their warp, step by step: mask, search, fit, and choose between rivals."""

from dataclasses import replace

import numpy as np

from certmatch_models.features.backbone import Backbone
from certmatch_models.features.view import View
from certmatch_models.scene.canvas import Canvas
from certmatch_models.scene.fitting import Fit, fit_warp
from certmatch_models.scene.masking import Masked
from certmatch_models.scene.mosaic import around, is_far_larger
from certmatch_models.scene.search import Overlap, find_overlaps

LEAD, LEAST_LEAD = 0.3, 0.003  # a correlation, and a share of the nodes
THROUGHOUT = 0.6  # of the detail in the overlap


def find_fit(a: View, b: View, backbone: Backbone) -> Fit | None:
    """A crop is first sought in its mosaic, since it would vanish if all of that were shrunk."""
    if is_far_larger(b, a):
        b = around(b, a) or b
    elif is_far_larger(a, b):
        a = around(a, b) or a
    masked = Masked.of(Canvas.of(a), Canvas.of(b))
    overlaps = find_overlaps(*masked.clean, backbone)
    if overlaps and (again := masked.without_a_moved_overlay(overlaps[0].seeds)):
        masked, overlaps = again, find_overlaps(*again.clean, backbone)
    fits = [_fitted(masked, overlap) for overlap in overlaps]
    best = _better_of(*fits) if len(fits) == 2 else next(iter(fits), None)
    # The two wings of a building are mirror images too, but not throughout.
    if best and best.is_mirrored and best.overall["agreeing"] < THROUGHOUT:
        return replace(best, is_ambiguous=True)
    return best


def _better_of(plain: Fit, mirrored: Fit) -> Fit:
    """What counts is the share of a warp's nodes at which the images agree along it, and far less along
    the other. Few images are mirrored, so that must be the better fit as a whole too."""
    first, second = (np.maximum(one.signals["likeness"], one.signals["edges"]) for one in (plain, mirrored))
    for_plain, for_mirrored = (
        np.mean((x > LEAD) & (x > y + LEAD)) for x, y in ((first, second), (second, first))
    )
    gain = mirrored.overall["agreeing"] - plain.overall["agreeing"]
    if for_plain > 2 * for_mirrored + LEAST_LEAD or gain < -0.2:
        return plain
    if for_mirrored > 2 * for_plain + LEAST_LEAD and gain > -0.02:
        return mirrored
    return replace(plain, is_ambiguous=True)


def _fitted(masked: Masked, overlap: Overlap) -> Fit:
    if overlap.is_mirrored or not masked.moves_with_the_overlay(overlap.seeds):
        return fit_warp(masked, overlap)
    if overlap.is_ample:
        return fit_warp(replace(masked, clean=masked.framed), overlap)
    return replace(fit_warp(masked, overlap), is_weak=True)
