"""What frames one picture and is no part of it: a bar along an edge, or the surround of a round aperture."""

import cv2
import numpy as np

FLAT = 8  # grey levels, within which noise and JPEG leave one colour
WIDEST_BAR = 0.35  # of the picture
RIM = 0.02  # of an aperture's radius: how far its rim may stray from an ellipse


def borders(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    """For each picture (height, width, 3), a mask that is true on them. A bar counts if both have one."""
    found = [beyond_aperture(cv2.cvtColor(one, cv2.COLOR_RGB2GRAY)) for one in (a, b)]
    for quarters in range(4):
        heights = [max(map(_bar_height, np.rot90(one, quarters).transpose(2, 0, 1))) for one in (a, b)]
        for mask, height in zip(found, heights, strict=True):
            np.rot90(mask, quarters)[: height * all(heights)] = True
    return found


def _bar_height(channel: np.ndarray) -> int:
    """A bar at the top is mostly one colour, which ends all along one row. 0 if there is none."""
    top = channel[: int(WIDEST_BAR * len(channel)), ::3].astype(np.int16)
    apart = np.abs(top - np.median(top[:6]))
    flat = (apart <= FLAT).mean(axis=1)
    if flat[:6].mean() < 0.4:
        return 0
    # A sky fades, or ends at different heights.
    steps = (np.abs(top[3:] - top[:-3]) > FLAT).mean(axis=1)
    is_mostly_flat = np.cumsum(flat) > 0.5 * np.arange(1, len(flat) + 1)
    ends = np.flatnonzero((flat[:-3] > 0.7) & is_mostly_flat[:-3] & (steps > 0.7) & (flat[3:] < 0.3))
    # A line of text also ends a flat row, but then the bar goes on.
    ends = ends[[flat[end + 3 :].max() < 0.7 for end in ends]]
    return int(ends[0]) + 4 if len(ends) else 0


def beyond_aperture(grey: np.ndarray) -> np.ndarray:
    """What lies outside an upright ellipse, if the corners' colour ends on one."""
    nothing, smooth = np.zeros(grey.shape, bool), cv2.blur(grey, (5, 5))
    corners = smooth[np.ix_([4, -5], [4, -5])].astype(int)
    level = float(np.median(corners))
    if (np.abs(corners - level) <= FLAT / 2).sum() < 3:
        return nothing
    differs = 1 - cv2.inRange(smooth, level - FLAT / 2, level + FLAT / 2) // 255
    outlines = cv2.findContours(differs, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not outlines:
        return nothing
    outline, size = max(outlines, key=cv2.contourArea), np.array(grey.shape[::-1])
    # Dark parts of the picture make long bays in the outline, so only what lies on its hull counts.
    hull, (x, y) = cv2.polylines(np.zeros_like(grey), [cv2.convexHull(outline)], True, 1, 9), outline[:, 0].T
    rim = outline[hull[y, x] > 0, 0].astype(float)
    rim = rim[((rim > 3) & (rim < size - 4)).all(axis=1)]
    if len(rim) < 0.6 * size.min() or (ellipse := _ellipse_through(rim)) is None:
        return nothing
    centre, radii = ellipse
    if radii.min() < 0.3 * size.min() or radii.max() > 1.25 * radii.min():
        return nothing
    inner = (radii * (1 - 1.5 * RIM) - 2).astype(int).tolist()
    picture = np.ones(grey.shape, np.uint8)
    return cv2.ellipse(picture, centre.astype(int).tolist(), inner, 0, 0, 360, 0, cv2.FILLED) > 0


def _ellipse_through(rim: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The centre and radii of one that most of the points (k, 2) lie on."""
    middle = rim.mean(axis=0)
    terms, kept = np.hstack([np.square(rim - middle), rim - middle]), np.ones(len(rim), bool)
    for _ in range(8):
        squares, slopes = np.linalg.lstsq(terms[kept], np.ones(kept.sum()), None)[0].reshape(2, 2)
        if squares.min() <= 0:
            return None
        centre = -slopes / (2 * squares)
        radii = np.sqrt((1 + squares @ centre**2) / squares)
        strays = np.abs(np.linalg.norm((rim - middle - centre) / radii, axis=1) - 1)
        kept = strays <= np.quantile(strays, 0.6)
    return (middle + centre, radii) if np.quantile(strays, 0.6) < RIM / 3 else None
