"""Sets aside what two images share that is not their scene, since it would match whatever they show."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from certmatch_models.features.view import View
from certmatch_models.scene.borders import beyond_aperture, borders
from certmatch_models.scene.canvas import Canvas, grown, scaling, shrunk, stretched, warped
from certmatch_models.scene.overlays import Stillness
from certmatch_models.scene.seeds import Seeds

SIDE = 640  # pixels, at which it looks
FIXED_CAMERA, UNRELATED = 0.3, 0.05  # shares of the edges that agree
STILL = 0.008  # of the longer side
FEWEST_EDGES = 50  # pixels


@dataclass(frozen=True)
class Masked:
    """Two canvases, with such parts painted over."""

    framed: tuple[Canvas, Canvas]  # without their borders
    clean: tuple[Canvas, Canvas]  # and without what lies over both
    alignment: np.ndarray  # (3, 3) from a to b, under which an overlay was sought
    stillness: Stillness
    is_fixed_camera: bool = False  # most of what they show stands still, so nothing is set aside

    @classmethod
    def of(cls, a: Canvas, b: Canvas) -> "Masked":
        frames = borders(shrunk(a.rgb, SIDE)[0], shrunk(b.rgb, SIDE)[0])
        framed = a.without(frames[0]), b.without(frames[1])
        alignment = _in_place(a, b)
        stillness = _stillness(*framed, alignment)
        if stillness.share > FIXED_CAMERA and stillness.agreement.sum() > FEWEST_EDGES:
            return cls((a, b), (a, b), alignment, stillness, True)
        return cls(framed, _without(stillness.still, *framed, alignment), alignment, stillness)

    @property
    def of_objects(self) -> tuple[Canvas, Canvas]:
        """Specimens that were photographed alike share outlines too, but then their shading also agrees."""
        return self.clean if self.stillness.share_elsewhere < UNRELATED else self.framed

    def moves_with_the_overlay(self, seeds: Seeds) -> bool:
        """Then the overlay is part of the scene, or else the seeds are on what is left of it."""
        a, b = self.clean
        places = np.argwhere((a.hidden & ~self.framed[0].hidden)[::8, ::8])[:, ::-1] * 8
        if not len(places):
            return False
        moves = seeds.errors(self.alignment)[KDTree(seeds.a).query(places)[1]]
        return bool(np.quantile(moves, 0.75) < STILL * max(b.size))

    def without_a_moved_overlay(self, seeds: Seeds) -> "Masked | None":
        """An overlay lies elsewhere on an image of another size. Then the seeds are on an upright patch
        around which nothing agrees. None if they are not."""
        alignment = None if self.is_fixed_camera else seeds.upright(1.5)
        if alignment is None or np.mean(seeds.errors(alignment) < 3) < 1 / 3:
            return None
        stillness = _stillness(*self.clean, alignment)
        if stillness.share > FIXED_CAMERA:  # the whole scene moved so
            return None
        near = grown(stillness.still, 12)
        x, y = (seeds.a[seeds.errors(alignment) < 3] / self.clean[0].size * near.shape[::-1]).astype(int).T
        if (
            near[y.clip(0, len(near) - 1), x.clip(0, near.shape[1] - 1)].mean() < 1 / 3
            or stillness.share_elsewhere > UNRELATED
        ):
            return None
        return Masked(self.framed, _without(stillness.still, *self.clean, alignment), alignment, stillness)


def has_aperture(view: View) -> bool:
    return bool(beyond_aperture(Canvas.of(view, SIDE).grey).any())


def _in_place(a: Canvas, b: Canvas) -> np.ndarray:
    """(3, 3) from a's canvas to the same place on b's, whatever their boxes."""
    scale = np.divide(b.view.image.size, a.view.image.size)
    x, y = b.from_image(a.to_image(np.zeros(2)) * scale)
    wide, tall = a.pixel * scale / b.pixel
    return np.array([[wide, 0, x], [0, tall, y], [0, 0, 1]])


def _stillness(a: Canvas, b: Canvas, alignment: np.ndarray) -> Stillness:
    """In a's frame."""
    grey, to_small = shrunk(a.grey, SIDE)
    size, source = (grey.shape[1], grey.shape[0]), alignment @ np.linalg.inv(to_small)
    other, within = warped(b.grey, source, size)
    hidden = stretched(a.hidden, size) | _moved(b.hidden, source, size)
    return Stillness.of(grey, other, (within > 0) & ~hidden)


def _without(still: np.ndarray, a: Canvas, b: Canvas, alignment: np.ndarray) -> tuple[Canvas, Canvas]:
    source = scaling(a.size, (still.shape[1], still.shape[0])) @ np.linalg.inv(alignment)
    return (a.without(still), b.without(_moved(still, source, b.size))) if still.any() else (a, b)


def _moved(mask: np.ndarray, source: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
    return cv2.warpAffine(mask.view(np.uint8), source[:2], size, flags=flags) > 0
