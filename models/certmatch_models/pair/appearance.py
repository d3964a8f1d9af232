"""What can be said of two images without a search for their warp, as is all that two objects allow.

Places may look alike for a reason that says nothing of the objects: they are fixed to the camera, or they
look like many others. These are the signals by which the scorers `related` and `place` tell that.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from certmatch_models.calibration.scorer import Signals
from certmatch_models.features.view import View
from certmatch_models.geometry import warp_points
from certmatch_models.pair.canvas import Canvas, Canvases, shrunk, warped
from certmatch_models.pair.cells import Cells
from certmatch_models.pair.scorers import shipped_scorers
from certmatch_models.pair.search import FEW, matches_both_ways
from certmatch_models.pair.still import in_place, still_parts

SIDE, SIFT_SIDE, COARSE_SIDE = 448, 300, 112  # pixels, at which each part looks
FAR = 0.25  # of the box
# Among the cells far from one, the most similar first.
RANKS = {"twins": 0.01, "few_alike": 0.05, "many_alike": 0.2}
SAME_THING = 0.85  # the cosine of the best cells, below which b is no mirror image of a
LEAST_REFLECTED = 0.03  # likewise. The mirror image of a face or a bottle reaches twice this
MIRROR_LEAD = 1.1  # times the matches of b as it is, since a symmetric thing has nearly as many
# A convolutional backbone's cosines have another scale, so those of an ordinary object stand in.
USUAL_ACROSS, USUAL_WITHIN = 0.85, 0.4


@dataclass(frozen=True)
class Appearance:
    cells: Cells

    @cached_property
    def is_mirror_image(self) -> bool:
        """b shows the very same thing as a, mirrored."""
        if self.cells.best_cosine < SAME_THING or self.cells.reflected_share < LEAST_REFLECTED:
            return False
        (a, b), (on_a, on_b) = self.canvases, self._still
        plain, mirrored = matches_both_ways((a.without(on_a), b.without(on_b)), SIFT_SIDE)
        return len(mirrored) > MIRROR_LEAD * len(plain) + FEW and mirrored.homography(3) is not None

    @cached_property
    def related(self) -> float:
        return float(shipped_scorers().related({**self.signals}))

    @cached_property
    def signals(self) -> dict[str, float]:
        """Of the images as wholes. Cells that stand still count for little."""
        free = [1.01 - self._on_cells(one).ravel() for one in self._still]
        cosines = (
            self.cells.cosines * 0 + USUAL_ACROSS if self.cells.backbone.spec.is_cnn else self.cells.cosines
        )
        best = np.concatenate(
            [(cosines - (1 - free[1])).max(axis=1), (cosines.T - (1 - free[0])).max(axis=1)]
        )
        weights = np.concatenate(free) ** 4
        middle = np.tile(np.exp(-np.square(self.cells.centres - 0.5).sum(axis=1) / (2 * 0.2**2)), 2)
        distinct = np.concatenate([1.01 - one["few_alike"].ravel() for one in self._self_similarity]) ** 2
        found = {
            "best_cells": np.quantile(best, 0.8, weights=weights, method="inverted_cdf"),
            "best_in_middle": np.average(best, weights=weights * middle),
            "best_if_distinct": np.average(best, weights=weights * distinct),
            "best_with_still": np.quantile(np.concatenate([cosines.max(axis=1), cosines.max(axis=0)]), 0.8),
            "still": np.log(self._still[0].mean() + 0.005),
            **self._agreement_in_place(),
        }
        for name in RANKS:
            for label, share in (("least", 0.03), ("usual", 0.5)):
                sides = zip(self._self_similarity, free, strict=True)
                found[f"{label}_{name}"] = max(
                    np.quantile(one[name].ravel(), share, weights=own**4, method="inverted_cdf")
                    for one, own in sides
                )
        return {name: float(one) for name, one in found.items()}

    def signals_at(self, starts: np.ndarray, ends: np.ndarray) -> Signals:
        """Of points on a and b, each (..., 2) in pixels. They broadcast, and a start may be NaN."""
        (a, b), ours, theirs = self.canvases, self._look_up(0, starts), self._look_up(1, ends)
        in_place_on_b = b.to_image(warp_points(a.from_image(starts).reshape(-1, 2), self._identity))
        moves = np.linalg.norm(in_place_on_b.reshape(starts.shape) - ends, axis=-1) / max(b.view.extent)
        found: Signals = {name: np.fmax(ours[name], theirs[name]) for name in ours}
        return found | {"moves": np.log(np.fmin(moves, 0.2) + 0.01)} | self.signals

    def _look_up(self, side: int, points: np.ndarray) -> dict[str, np.ndarray]:
        view, still, alike = (
            self.cells.views[side],
            self._still[side].astype(np.float32),
            self._self_similarity[side],
        )
        maps = {
            "still_here": cv2.blur(still, (7, 7)),
            "still_around": self._on_cells(self._still[side]),
            **alike,
        }
        # A landmark on an outline may fall just beside its object, on a plain background.
        maps |= {f"{name}_around": cv2.erode(one, np.ones((3, 3))) for name, one in alike.items()}
        x, y = np.moveaxis(np.nan_to_num((points - view.box[:2]) / view.extent).clip(0, 1 - 1e-6), -1, 0)
        return {
            name: one[(y * one.shape[0]).astype(int), (x * one.shape[1]).astype(int)] + 0 * points[..., 0]
            for name, one in maps.items()
        }

    def _agreement_in_place(self) -> dict[str, float]:
        """The gradients' correlation under the identity. Before a fixed camera it is high everywhere."""
        a, b = self.canvases
        grey, to_small = shrunk(a.grey, COARSE_SIDE)
        other = warped(b.grey, self._identity @ np.linalg.inv(to_small), (grey.shape[1], grey.shape[0]))[0]
        slopes = np.array([np.gradient(one.astype(np.float32)) for one in (grey, other)])
        ours, theirs = slopes / np.sqrt(np.square(slopes).sum(axis=1, keepdims=True) + 1)
        agreement, detail = (ours * theirs).sum(axis=0), (ours**2 + theirs**2).sum(axis=0) / 2
        away = shrunk(self._still[0] * np.uint8(255), COARSE_SIDE)[0]
        away = cv2.resize(away, grey.shape[::-1]) == 0
        return {
            "in_place": agreement.sum() / (detail.sum() + 1),
            "in_place_elsewhere": agreement[away].sum() / (detail[away].sum() + 1),
            "detail": np.log(detail.mean() + 0.01),
        }

    def _on_cells(self, mask: np.ndarray) -> np.ndarray:
        return cv2.resize(mask.astype(np.float32), (self.cells.side,) * 2, interpolation=cv2.INTER_AREA)

    @cached_property
    def _self_similarity(self) -> list[dict[str, np.ndarray]]:
        """For each image and rank (side, side): the cosine of a cell with the far one of that rank."""
        features = torch.stack(self.cells.features)
        far, ranks = _far_cells(self.cells.side, features.device)
        descending = (
            torch.baddbmm(far, features, features.mT).topk(int(max(RANKS.values()) * len(far))).values
        )
        found = (
            descending.gather(2, ranks.expand(2, -1, -1)).unflatten(1, (self.cells.side, -1)).cpu().numpy()
        )
        found = found * 0 + USUAL_WITHIN if self.cells.backbone.spec.is_cnn else found
        return [dict(zip(RANKS, np.moveaxis(one, 2, 0).copy(), strict=True)) for one in found]

    @cached_property
    def canvases(self) -> Canvases:
        # Transparency is left white, since a landmark may lie on the outline of a cut-out.
        a, b = (View(one.image, one.box) for one in self.cells.views)
        return Canvas.of_both(a, b, self.cells.backbone.device, SIDE)

    @cached_property
    def _identity(self) -> np.ndarray:
        return in_place(*self.canvases)

    @cached_property
    def _still(self) -> tuple[np.ndarray, np.ndarray]:
        return still_parts(*self.canvases, self._identity)


@cache
def _far_cells(side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """What puts near cells last when added to cosines (cells, cells), and each cell's RANKS (cells, 3)."""
    centres = (np.mgrid[:side, :side].reshape(2, -1).T + 0.5) / side
    is_far = cdist(centres, centres) > FAR
    ranks = np.outer(is_far.sum(axis=1), [*RANKS.values()]).astype(int)
    return torch.tensor(np.where(is_far, 0, -2), device=device).float(), torch.tensor(ranks, device=device)
