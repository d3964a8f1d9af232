"""What two pictures show in one place though the scene differs: text, a watermark, holes in the data."""

from dataclasses import dataclass

import cv2
import numpy as np

from certmatch_models.scene.canvas import grown, stretched

FAINT_EDGE = 1.2  # grey levels per pixel; noise stays below it
FLAT = 3  # grey levels
MOST_FLAT = 0.75  # of the picture; beyond that it is a drawing, whose outlines are its scene
RIM = 4  # pixels around a flat region
Slopes = tuple[tuple[np.ndarray, np.ndarray], ...]  # of each picture, across and down


@dataclass(frozen=True)
class Stillness:
    """Of two grey pictures of one size. Each map is (height, width)."""

    still: np.ndarray  # where both show the same
    agreement: np.ndarray  # of their edges, apart from those of flat regions: at most `detail`
    detail: np.ndarray

    @classmethod
    def of(cls, a: np.ndarray, b: np.ndarray, counted: np.ndarray) -> "Stillness":
        (ax, ay), (bx, by) = units = _unit_slopes(a), _unit_slopes(b)
        flat = _shared_flat_regions(a, b)
        flat &= flat.mean() < MOST_FLAT
        voting = counted & ~flat
        agreement, detail = ax * bx + ay * by, (ax * ax + ay * ay + bx * bx + by * by) / 2
        return cls(flat | _shared_detail(units, counted), agreement * voting, detail * voting)

    @property
    def share(self) -> float:
        """Of the edges, how many agree."""
        return float(self.agreement.sum() / (self.detail.sum() + 1))

    @property
    def share_elsewhere(self) -> float:
        """Likewise, away from what is `still`."""
        away = ~grown(self.still, RIM)
        return float(self.agreement[away].sum() / (self.detail[away].sum() + 1))


def _unit_slopes(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    x, y = cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8), cv2.Sobel(smooth, -1, 0, 1, scale=1 / 8)
    length = cv2.sqrt(x * x + y * y + FAINT_EDGE**2)
    return x / length, y / length


def _shared_detail(units: Slopes, counted: np.ndarray) -> np.ndarray:
    """Long outlines, as of a watermark, and fine print, which shows once the shading is taken out."""
    fine = tuple((x - cv2.blur(x, (7, 7)), y - cv2.blur(y, (7, 7))) for x, y in units)
    found = _joined_edges(units, counted, 0.6, 0.7, 1, 30) | _joined_edges(fine, counted, 1, 0.3, 2, 15)
    return stretched(grown(found, 1), counted.shape[::-1])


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
