"""Places on two objects that look alike for a reason that says nothing about the objects.

They are found from the images alone. The points only say which pairs lose their confidence.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from certmatch_models.datasets.warps import warp_points
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.rotation import faces_the_other_way
from certmatch_models.features.smoothing import smoothed
from certmatch_models.features.view import View
from certmatch_models.matchers.protocol import MIRRORED, Doubt
from certmatch_models.scene.canvas import Canvas, grown
from certmatch_models.scene.masking import Masked
from certmatch_models.scene.pipeline import find_fit
from certmatch_models.scene.repeats import is_pattern
from certmatch_models.scene.search import BARELY_ENOUGH, seeds_both_ways
from certmatch_models.scene.warp import Warp
from certmatch_models.transfer.plan import cell_centres

SIDE, MIRROR_SIDE = 512, 300  # pixels, at which each test looks
SMALL_OVERLAY = 0.04  # of the box
FAR = 0.25  # of the box
# DINOv2's cosines between a cell and those far from it.
TEXTURE = 0.7  # which a fifth of them reach
PATTERN = 0.85  # which a twentieth of them reach
NO_OBJECT, MAY_REPEAT, TWINS = 0.8, 0.65, 4  # which more than so many reach, for nearly every cell
SAME_THING = 0.85  # the cosine of the best cells, below which b is no mirror image of a
MIRROR_LEAD = 1.1  # times the seeds of b as it is, since a symmetric thing has nearly as many
OFF_THE_MIRROR, SAME_PLACE = 0.04, 0.012  # of b's longer side
NOTHING_DISTINCT = Doubt(
    "Every place in an image looks like many others, as in noise, sky, gravel or a pattern, so the "
    "confidence is 0."
)


@dataclass(frozen=True)
class Vetoes:
    views: tuple[View, View]
    backbone: Backbone
    crop_size: int  # that of the model, whose features are then at hand

    def allow(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Which pairs of points on a and b may be trusted. Each is (..., 2) in pixels, and they broadcast."""
        (seen_a, distinct_a), (seen_b, distinct_b) = self._look_at(0, starts), self._look_at(1, ends)
        allowed = seen_a & seen_b & ((distinct_a & distinct_b) | self._are_one_place(starts, ends))
        if self.mirror is not None:
            a, b = self._canvases
            landed = b.mirrored().to_image(warp_points(a.from_image(starts).reshape(-1, 2), self.mirror))
            misses = np.linalg.norm(landed.reshape(starts.shape) - ends, axis=-1)
            allowed &= misses < OFF_THE_MIRROR * max(b.view.extent)
        return np.asarray(allowed)

    def allow_on_b(self, ends: np.ndarray) -> np.ndarray:
        """Likewise for points (k, 2) that have no place on a."""
        return np.asarray(np.logical_and(*self._look_at(1, ends)))

    @property
    def doubt(self) -> Doubt | None:
        """For the caller, where it holds of the images as a whole."""
        if self._has_nothing_distinct and self._warp is None:
            return NOTHING_DISTINCT
        return None if self.mirror is None else MIRRORED

    @cached_property
    def mirror(self) -> np.ndarray | None:
        """(3, 3) from a's canvas to the mirror image of b's, if b shows the very same thing mirrored."""
        a, b = map(self._cells, self.views)
        if (a @ b.T).amax(dim=1).quantile(0.8) < SAME_THING:
            return None
        plain, mirrored = seeds_both_ways(*self._canvases, MIRROR_SIDE)
        return mirrored.homography(3) if len(mirrored) > MIRROR_LEAD * len(plain) + BARELY_ENOUGH else None

    @cached_property
    def face_apart(self) -> bool:
        """Two things of a kind face opposite ways. Then left and right are a guess."""
        a, b = self.views
        return self.mirror is None and faces_the_other_way(
            self._map(a), self._map(b), lambda: self._map(replace(b, is_mirrored=True))
        )

    @property
    def has_overlay(self) -> bool:
        return any(one.hidden.any() for one in self._canvases)

    @cached_property
    def cleaned(self) -> tuple[View, View] | None:
        """The boxes with a shared overlay painted over, on which to ask whether they are related. None if
        it is too small to be worth encoding them."""
        if max(one.hidden.mean() for one in self._canvases) < SMALL_OVERLAY:
            return None
        a, b = (View.whole(Image.fromarray(one.rgb)) for one in self._canvases)
        return a, b

    def on_cleaned(self, side: int, points: Tensor) -> Tensor:
        """Of that image's points (k, 2), those that were not painted over, in any `cleaned` view's pixels."""
        canvas = self._canvases[side]
        moved = canvas.from_image(points.cpu().numpy())
        return points.new_tensor(
            (moved + 0.5 if self.cleaned else points.cpu().numpy())[~canvas.hides(moved)]
        )

    def _look_at(self, side: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which points (..., 2) lie on the picture, and which on a place that is unlike the rest of it."""
        view, canvas, cells = self.views[side], self._canvases[side], self._distinct_cells[side]
        shape, points = points.shape[:-1], points.reshape(-1, 2)
        x, y = ((points - view.box[:2]) / view.extent * len(cells)).clip(0, len(cells) - 1).astype(int).T
        is_seen = view.shows(points) & ~canvas.hides(canvas.from_image(points))
        return is_seen.reshape(shape), cells[y, x].reshape(shape)

    def _are_one_place(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray | bool:
        """In two views of one scene, a place is told by its surroundings, whatever it looks like."""
        if self._has_nothing_distinct:
            landed = self._warp(starts) if self._warp else None
        else:
            a, b = (np.array(one.image.size) for one in self.views)
            landed = starts * b / a if self._masked.is_fixed_camera else None
        reach = SAME_PLACE * max(self.views[1].extent)
        return landed is not None and np.linalg.norm(landed - ends, axis=-1) < reach

    @property
    def _has_nothing_distinct(self) -> bool:
        return not all(one.any() for one in self._distinct_cells)

    @cached_property
    def _warp(self) -> Warp | None:
        """The search takes seconds, so it is kept for images on which nothing else could be trusted."""
        fit = find_fit(*self.views, self.backbone)
        return fit.warp if fit and not (fit.is_rough or fit.is_weak or fit.is_ambiguous) else None

    @cached_property
    def _masked(self) -> Masked:
        # Transparency is left white, since a landmark may lie on the outline of a cut-out.
        return Masked.of(*(Canvas.of(View(one.image, one.box), SIDE) for one in self.views))

    @cached_property
    def _canvases(self) -> tuple[Canvas, Canvas]:
        return self._masked.of_objects

    def _cells(self, view: View) -> Tensor:
        """Unit features (cells, width)."""
        return functional.normalize(smoothed(self._map(view), 0.5).flatten(0, 2), dim=1).cpu()

    def _map(self, view: View) -> Tensor:
        return self.backbone.deepest(self.backbone.cached(view.crop(self.crop_size)[None]))

    @cached_property
    def _distinct_cells(self) -> list[np.ndarray]:
        """Of each image (side, side). A convolutional backbone has another scale of cosines, and no test."""
        if self.backbone.spec.is_cnn:
            return [np.ones((1, 1), bool)] * 2
        return [
            _distinct(self._cells(view), canvas)
            for view, canvas in zip(self.cleaned or self.views, self._canvases, strict=True)
        ]


def _distinct(cells: Tensor, canvas: Canvas) -> np.ndarray:
    side = round(len(cells) ** 0.5)
    centres = cell_centres(side, cells.device)
    is_far = (torch.cdist(centres, centres) > FAR).numpy()
    likest = np.sort(np.where(is_far, (cells @ cells.T).numpy(), -1), axis=1)[:, ::-1]
    many, few = (
        likest[np.arange(len(cells)), (share * is_far.sum(axis=1)).astype(int)] for share in (0.2, 0.05)
    )
    # What was painted over is unlike the rest, and must not pass for an object.
    hidden = cv2.resize(canvas.hidden.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA) > 0.5
    is_seen = ~grown(hidden, 1).ravel()
    least = np.quantile(likest[is_seen, TWINS], 0.03) if is_seen.any() else 0
    if least > NO_OBJECT or (least > MAY_REPEAT and is_pattern(canvas)):
        return np.zeros((side, side), bool)
    is_distinct = (many < TEXTURE) & (few < PATTERN) & ~hidden.ravel()
    # A landmark on an outline may fall just beside its object, on a plain background.
    return np.asarray(grown(is_distinct.reshape(side, side), 1))
