"""Whether the images show two objects of a kind, although a warp was found between them."""

import numpy as np
import torch
from scipy.spatial.distance import cdist

from certmatch_models.confidence.scorer import Scorer
from certmatch_models.features.backbone import Backbone
from certmatch_models.scene.fitting import Fit
from certmatch_models.scene.search import BACKBONE_CROP, cell_cosines
from certmatch_models.scene.signals import warp_signals
from certmatch_models.transfer.plan import cell_centres

ALIKE = 0.7  # a correlation
SAME_SENSOR = 0.35  # the least mean correlation
NEARLY_STILL = 0.15  # of the box
CELLS, MOVED_CELLS = BACKBONE_CROP // 14, 12  # along a side, and in all
OTHER_DETAIL = 0.3  # a mean correlation. Below 0, it is rather another sensor
SAME_KIND = 0.87  # a cosine of the backbone's features
UNSURE = 0.65  # the probability that the warp is right at a point


def shows_two_specimens(fit: Fit, backbone: Backbone, scorer: Scorer) -> bool:
    """Two shells or two wings have the same parts in the same order, but differ in their fine detail."""
    if not 0 <= fit.overall["all_likeness"] < OTHER_DETAIL:
        return False
    a, b = (one.view for one in fit.canvases)
    cells = cell_centres(CELLS, torch.device("cpu")).double().numpy() * a.extent + a.box[:2]
    shared = cells[b.holds(fit.warp(cells))]
    if not len(shared) or np.median(scorer(warp_signals(fit, shared))) >= UNSURE:
        return False
    return bool(np.median(cell_cosines(a, b, backbone).max(axis=1)) > SAME_KIND)


def follows_only_background(fit: Fit, backbone: Backbone) -> bool:
    """As between two animals before a fixed camera."""
    if fit.is_ambiguous and fit.overall["all_likeness"] > SAME_SENSOR / 2:
        return True
    a, b = (one.view for one in fit.canvases)
    cells = cell_centres(CELLS, torch.device("cpu")).double().numpy()
    landed = (fit.warp(cells * a.extent + a.box[:2]) - b.box[:2]) / b.extent
    if np.median(np.linalg.norm(landed - cells, axis=1)) > NEARLY_STILL:
        return False
    likeness, weight = (
        fit.signals["wide_likeness"],
        fit.signals["texture"] * b.holds(fit.warp.targets) + 1e-6,
    )
    x, y = np.meshgrid(*(np.linspace(-0.5, 0.5, side) for side in likeness.shape[::-1]))
    middle, edge = (
        np.average(likeness[part] > ALIKE, weights=weight[part])
        for part in (np.hypot(x, y) < 0.3, np.hypot(x, y) >= 0.3)
    )
    if edge > 0.15 and middle < 0.4 * edge:
        return True
    if middle > 0.55 or fit.overall["all_likeness"] < SAME_SENSOR or a.mask or b.mask:
        return False
    return _moved_cells(cell_cosines(a, b, backbone), cdist(landed, cells) < 1.2 / CELLS) >= MOVED_CELLS


def _moved_cells(cosine: np.ndarray, is_near: np.ndarray) -> int:
    """How many of a's cells the backbone finds again, but not near where the warp puts them. Both arguments
    are (cells, cells)."""
    there, best = np.where(is_near, cosine, -np.inf).max(axis=1), cosine.max(axis=1)
    is_mutual = cosine.argmax(axis=0)[cosine.argmax(axis=1)] == np.arange(len(cosine))
    return int((is_mutual & np.isfinite(there) & (best > 0.8) & (best > there + 0.15)).sum())
