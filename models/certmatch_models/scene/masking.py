"""Sets aside what two images share that is not their scene, since it would match whatever they show."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from certmatch_models.scene.borders import borders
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
    stillness: Stillness
    is_fixed_camera: bool = False  # most of what they show stands still, so nothing is set aside

    @classmethod
    def of(cls, a: Canvas, b: Canvas) -> "Masked":
        frames = borders(shrunk(a.grey, SIDE)[0], shrunk(b.grey, SIDE)[0])
        framed = a.without(frames[0]), b.without(frames[1])
        alignment = in_place(a, b)
        stillness = _stillness(*framed, alignment)
        if stillness.share > FIXED_CAMERA and stillness.agreement.sum() > FEWEST_EDGES:
            return cls((a, b), (a, b), stillness, True)
        return cls(framed, _without(stillness.still, *framed, alignment), stillness)

    @property
    def of_objects(self) -> tuple[Canvas, Canvas]:
        """Specimens that were photographed alike share outlines too, but then their shading also agrees."""
        return self.clean if self.stillness.share_elsewhere < UNRELATED else self.framed

    def spared_by(self, seeds: Seeds) -> "Masked":
        """Where the scene around it stands still too, what was set aside is part of the scene."""
        a, b = self.clean
        places = np.argwhere((a.hidden & ~self.framed[0].hidden)[::8, ::8])[:, ::-1] * 8
        if not len(places):
            return self
        moves = seeds.errors(in_place(a, b))[KDTree(seeds.a).query(places)[1]]
        return replace(self, clean=self.framed) if np.quantile(moves, 0.75) < STILL * max(b.size) else self

    def without_a_moved_overlay(self, seeds: Seeds) -> "Masked | None":
        """An overlay lies elsewhere on an image of another size. Then the seeds are on an upright patch
        around which nothing agrees. None if they are not."""
        if self.is_fixed_camera or (alignment := seeds.affinity(1)) is None:
            return None
        (wide, slant), (lean, tall) = alignment[:2, :2]
        if (
            max(abs(slant), abs(lean), abs(wide - tall)) > 0.03 * wide
            or np.median(seeds.errors(alignment)) > 3
        ):
            return None
        stillness = _stillness(*self.clean, alignment)
        near = grown(stillness.still, 12)
        x, y = (seeds.a / self.clean[0].size * near.shape[::-1]).astype(int).T
        if near[y, x].mean() < 0.5 or stillness.share_elsewhere > UNRELATED:
            return None
        return Masked(self.framed, _without(stillness.still, *self.clean, alignment), stillness)


def in_place(a: Canvas, b: Canvas) -> np.ndarray:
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
