"""Whether a warp follows only the background, as it does between two animals before a fixed camera."""

import numpy as np
import torch
from scipy.spatial.distance import cdist

from certmatch_models.features.backbone import Backbone
from certmatch_models.scene.fitting import Fit
from certmatch_models.scene.search import BACKBONE_CROP, cell_cosines
from certmatch_models.transfer.plan import cell_centres

ALIKE = 0.7  # a correlation
SAME_SENSOR = 0.35  # the least mean correlation
NEARLY_STILL = 0.15  # of the box
CELLS, MOVED_CELLS = BACKBONE_CROP // 14, 12  # along a side, and in all


def follows_only_background(fit: Fit, backbone: Backbone) -> bool:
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
