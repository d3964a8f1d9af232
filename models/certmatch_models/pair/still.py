"""What two pictures show in the same place. It is painted over for a search, since it would drown a scene
that moved beneath it. Whether it is the scene itself is for the verdict to say."""

import cv2
import numpy as np

from certmatch_models.pair.canvas import Canvas, grown, scaling, shrunk, stretched, warped

SIDE = 640  # pixels, at which it looks
FAINT_EDGE = 1.2  # grey levels per pixel; noise stays below it
FLAT = 3  # grey levels
MOST_FLAT = 0.75  # of the picture; beyond that it is a drawing, whose outlines are its scene
CROP_PEAK = 0.06  # of the phase correlation; chance stays below it
RIM = 4  # pixels around a flat region
Slopes = tuple[tuple[np.ndarray, np.ndarray], ...]  # of each picture, across and down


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
    still = _shared_detail((_unit_slopes(grey), _unit_slopes(other)), counted) | (
        flat & (flat.mean() < MOST_FLAT)
    )
    return still, _moved(still, scaling(a.size, size) @ np.linalg.inv(plane), b.size)


def _moved(mask: np.ndarray, source: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
    return cv2.warpPerspective(mask.view(np.uint8), source, size, flags=flags) > 0


def _unit_slopes(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    x, y = cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8), cv2.Sobel(smooth, -1, 0, 1, scale=1 / 8)
    length = cv2.sqrt(x * x + y * y + FAINT_EDGE**2)
    return x / length, y / length


def _shared_detail(units: Slopes, counted: np.ndarray) -> np.ndarray:
    """Long outlines; fine print, once the shading is taken out; and small marks that agree exactly."""
    fine = tuple((x - cv2.blur(x, (7, 7)), y - cv2.blur(y, (7, 7))) for x, y in units)
    found = _joined_edges(units, counted, 0.6, 0.7, 1, 30) | _joined_edges(fine, counted, 1, 0.3, 2, 15)
    found |= _joined_edges(units, counted, 0.7, 0.45, 0, 2.5) & _are_equal(units)
    return stretched(grown(found, 1), counted.shape[::-1])


def _are_equal(slopes: Slopes) -> np.ndarray:
    """At half the size."""
    (ax, ay), (bx, by) = slopes
    apart, total = (
        cv2.blur(cv2.pyrDown(one), (3, 3)) for one in ((ax - bx) ** 2 + (ay - by) ** 2, ax**2 + ay**2)
    )
    return np.asarray(apart < 0.4 * total)


def _joined_edges(
    slopes: Slopes, counted: np.ndarray, blur: float, agreeing: float, gap: int, least: float
) -> np.ndarray:
    """At half the size: groups of agreeing edges. An edge along the motion agrees too, so a group needs
    the `least` agreement in its weaker direction, which chance seldom reaches."""
    (ax, ay), (bx, by) = slopes
    products = [cv2.pyrDown(one * counted) for one in (ax * bx, ay * by, ax * by + ay * bx)]
    edges = cv2.GaussianBlur(products[0] + products[1], (0, 0), blur) > agreeing
    count, labels = cv2.connectedComponents(grown(edges, gap).view(np.uint8))
    xx, yy, xy = (np.bincount(labels[edges], one[edges], count) for one in products)
    return np.asarray((xx + yy - np.hypot(xx - yy, xy) > 2 * least)[labels])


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
