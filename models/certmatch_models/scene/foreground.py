"""Whether a field follows only the background, as it does between two animals before a fixed camera."""

import numpy as np
import torch
from scipy.spatial.distance import cdist

from certmatch_models.features.backbone import Backbone
from certmatch_models.scene.fitting import Fit
from certmatch_models.scene.search import cell_cosines
from certmatch_models.transfer.plan import cell_centres

ALIKE = 0.7  # a correlation
SAME_SENSOR = 0.35  # the least mean correlation
NEARLY_STILL = 0.12  # of the box
MOVED_CELLS = 12


def follows_only_background(fit: Fit, backbone: Backbone) -> bool:
    if (fit.is_ambiguous or fit.is_weak) and fit.overall["all_likeness"] > SAME_SENSOR / 2:
        return True
    likeness = fit.signals["wide_likeness"]
    shown = fit.canvases[1].view.holds(fit.field.targets)
    x, y = np.meshgrid(*(np.linspace(-0.5, 0.5, side) for side in likeness.shape[::-1]))
    if shown[is_middle := np.hypot(x, y) < 0.3].mean() < 0.5:  # b overlaps only a's edge
        return False
    weight = fit.signals["texture"] * shown + 1e-6
    middle, edge = (
        np.average(likeness[part] > ALIKE, weights=weight[part]) for part in (is_middle, ~is_middle)
    )
    if edge > 0.15 and middle < 0.4 * edge:
        return True
    return bool(middle < 0.55 and fit.overall["all_likeness"] > SAME_SENSOR and _parts_moved(fit, backbone))


def _parts_moved(fit: Fit, backbone: Backbone) -> bool:
    """The camera stood still, but the backbone finds many parts well away from where the field puts them."""
    a, b = (one.view for one in fit.canvases)
    cosine = cell_cosines(a, b, backbone)
    cells = cell_centres(side := round(len(cosine) ** 0.5), torch.device("cpu")).double().numpy()
    landed = (fit.field(cells * a.extent + a.box[:2]) - b.box[:2]) / b.extent
    there = np.where(cdist(landed, cells) < 1.2 / side, cosine, -np.inf).max(axis=1)
    best, is_mutual = (
        cosine.max(axis=1),
        cosine.argmax(axis=0)[cosine.argmax(axis=1)] == np.arange(len(cells)),
    )
    moved = is_mutual & np.isfinite(there) & (best > 0.8) & (best > there + 0.15)
    return bool(moved.sum() >= MOVED_CELLS and np.median(np.hypot(*(landed - cells).T)) < NEARLY_STILL)
