"""What two pictures show in the same place. It is painted over for a search, since it would drown a scene
that moved beneath it. Whether it is the scene itself is for the verdict to say."""

import cv2
import numpy as np
import torch
from torch import Tensor

from certmatch_models.pair.canvas import Canvas, grown, on_device, scaling, shrunk, stretched, warped
from certmatch_models.pair.filters import blurred, box_mean, halved, slopes

SIDE = 640  # pixels, at which it looks
FAINT_EDGE = 1.2  # grey levels per pixel; noise stays below it
FLAT = 3  # grey levels
MOST_FLAT = 0.75  # of the picture; beyond that it is a drawing, whose outlines are its scene
CROP_PEAK = 0.06  # of the phase correlation; chance stays below it
RIM = 4  # pixels around a flat region


def in_place(a: Canvas, b: Canvas) -> np.ndarray:
    """The map (3, 3) between the canvases that a camera's own marks follow: the identity between the images,
    allowing for one having been resized or cropped."""
    sizes, to_b = np.array([a.view.image.size, b.view.image.size]), np.linalg.inv(b.matrix)
    if (cut := sizes[1] - sizes[0]).any():
        grey, to_small = shrunk(a.grey, SIDE / 2)
        to_image = a.matrix @ np.linalg.inv(to_small)
        other = warped(b.grey, to_b @ to_image, (grey.shape[1], grey.shape[0]))[0]
        window = cv2.createHanningWindow(grey.shape[::-1], cv2.CV_32F) ** 0.25
        found, peak = cv2.phaseCorrelate(grey.astype(np.float32), other.astype(np.float32), window)
        shift = np.rint(found * to_image.diagonal()[:2])
        if peak > CROP_PEAK and (np.abs(shift - cut / 2) <= np.abs(cut) / 2 + 1).all():
            return np.asarray(to_b @ np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]]) @ a.matrix)
    return np.asarray(to_b @ np.diag([*sizes[1] / sizes[0], 1]) @ a.matrix)


def still_parts(a: Canvas, b: Canvas, plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the two agree under an affine map (3, 3): a mask for each, of any size."""
    grey, to_small = shrunk(a.grey, SIDE)
    size, source = (grey.shape[1], grey.shape[0]), plane @ np.linalg.inv(to_small)
    other, within = warped(b.grey, source, size)
    counted = (within > 0) & ~stretched(a.hidden, size) & ~_moved(b.hidden, source, size)
    flat = _shared_flat_regions(grey, other) & counted
    still = _shared_detail(on_device(np.stack([grey, other, counted]), a.device)) | (
        flat & (flat.mean() < MOST_FLAT)
    )
    return still, _moved(still, scaling(a.size, size) @ np.linalg.inv(plane), b.size)


def _moved(mask: np.ndarray, source: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
    return cv2.warpPerspective(mask.view(np.uint8), source, size, flags=flags) > 0


def _shared_detail(layers: Tensor) -> np.ndarray:
    """Long outlines; fine print, once the shading is taken out; and small marks that agree exactly. The
    layers (3, height, width) are the two pictures, and 1 where they count."""
    x, y = slopes(layers[:2], 1)
    units = torch.cat([x, y]) * (x * x + y * y + (8 * FAINT_EDGE) ** 2).rsqrt().repeat(2, 1, 1)
    whole, fine = (_products(one, layers[2]) for one in (units, units - box_mean(units, 7)))
    found = _joined_edges(whole, 0.6, 0.7, 1, 30) | _joined_edges(fine, 1, 0.3, 2, 15)
    found |= _joined_edges(whole, 0.7, 0.45, 0, 2.5) & _are_equal(units)
    return stretched(grown(found, 1), layers.shape[:0:-1])


def _products(units: Tensor, counted: Tensor) -> Tensor:
    """Slopes (4, height, width), across in a and b and then down, to xx, yy and xy at half the size."""
    ax, bx, ay, by = units
    return halved(torch.stack([ax * bx, ay * by, (ax * by).addcmul_(ay, bx)]) * counted).contiguous()


def _are_equal(units: Tensor) -> np.ndarray:
    """At half the size."""
    excess = ((units[::2] - units[1::2]).square() - 0.4 * units[::2].square()).sum(dim=0, keepdim=True)
    return (box_mean(halved(excess), 3)[0] < 0).cpu().numpy()


def _joined_edges(products: Tensor, blur: float, agreeing: float, gap: int, least: float) -> np.ndarray:
    """At half the size: groups of agreeing edges. An edge along the motion agrees too, so a group needs
    the `least` agreement in its weaker direction, which chance seldom reaches."""
    edges = (blurred(products[:1] + products[1], blur)[0] > agreeing).cpu().numpy()
    count, labels = cv2.connectedComponents(grown(edges, gap).view(np.uint8))
    xx, yy, xy = (np.bincount(labels[edges], one[edges], count) for one in products.cpu().numpy())
    return np.take(xx + yy - np.hypot(xx - yy, xy) > 2 * least, np.asarray(labels, int))


def _shared_flat_regions(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Those of one colour that end at the same outline in both pictures, with their rims."""
    darkest, lightest, window = cv2.min(a, b), cv2.max(a, b), np.ones((5, 5), np.uint8)
    flat = cv2.dilate(lightest, window) - cv2.erode(darkest, window) <= FLAT
    flat |= (lightest <= 2 * FLAT) | (darkest >= 255 - 2 * FLAT)  # however thin
    if not flat.any():
        return flat
    wide = grown(flat, RIM)
    count, labels = cv2.connectedComponents(wide.view(np.uint8))
    areas, rim = np.bincount(labels[flat], minlength=count), wide & grown(~wide, 1)
    levels = (np.bincount(labels[flat], a[flat], count) / areas.clip(min=1))[labels[rim]]
    both_end = np.minimum(np.abs(a[rim] - levels), np.abs(b[rim] - levels)) > 4 * FLAT
    is_shared = np.bincount(labels[rim], both_end, count) > 0.5 * np.bincount(labels[rim], minlength=count)
    return np.take(is_shared & (areas >= 12), np.asarray(labels, int))
