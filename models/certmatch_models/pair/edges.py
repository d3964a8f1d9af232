"""Alignment by the directions of edges, which survive a change of sensor where brightness does not."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from certmatch_models.geometry import inside, warp_points
from certmatch_models.pair.canvas import Canvas, shrunk, stretched, warped, within_frame, zoom_at
from certmatch_models.pair.matches import NO_MATCHES, Matches, reflects


@dataclass(frozen=True)
class Sweep:
    side: int  # pixels, to which both images are shrunk
    scales: np.ndarray
    angles: range  # degrees


UPRIGHT = Sweep(128, 1.09 ** np.arange(-4, 5), range(-20, 21, 5))
ANY_ANGLE = Sweep(84, 1.13 ** np.arange(-3, 4), range(0, 360, 6))


def edge_directions(rgb: np.ndarray, seen: np.ndarray | None = None) -> np.ndarray:
    """Complex (height, width) with twice the edge's angle, so that dark on light equals light on dark. Faint
    edges weigh nearly as much as strong ones. It is 0 near pixels that are not `seen`."""
    smooth = cv2.GaussianBlur(rgb.astype(np.float32), (0, 0), 0.7)
    x, y = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    parts = (cv2.transform(one, np.ones((1, 3))) for one in (x * x - y * y, 2 * x * y, x * x + y * y))
    across, along, energy = (cv2.GaussianBlur(one, (0, 0), 1.0) for one in parts)
    weight = 1 / (energy + 0.25 * cv2.blur(energy, (15, 15)) + 10)
    # Without its local mean, a street of upright edges does not match every other.
    across, along = (one - cv2.blur(one, (21, 21)) for one in (across * weight, along * weight))
    directions = across + 1j * along
    return directions if seen is None else directions * cv2.erode(seen.astype(np.uint8), np.ones((7, 7)))


def rough_alignments(first: Canvas, second: Canvas, sweep: Sweep, count: int) -> list[np.ndarray]:
    """The best maps (3, 3) from a to b, among all shifts and some scales and rotations."""
    (small_a, to_a), (small_b, to_b) = shrunk(first.rgb, sweep.side), shrunk(second.rgb, sweep.side)
    side = fft.next_fast_len(sweep.side * 3 // 2)
    a, b = (
        edge_directions(small, within_frame(small)) * ~stretched(canvas.hidden, small.shape[1::-1])
        for small, canvas in ((small_a, first), (small_b, second))
    )
    spectrum, centre = fft.fft2(b, (side, side)), np.array(a.shape[::-1]) / 2
    found = []
    for scale, angle in product(sweep.scales, sweep.angles):
        rotation = cv2.getRotationMatrix2D(centre.tolist(), float(angle), scale)
        rotation[:, 2] += side / 2 - centre
        moved = cv2.warpAffine(a.view(np.float32).reshape(*a.shape, 2), rotation, (side, side))
        rotated = moved.view(np.complex64)[..., 0] * np.complex64(np.exp(-2j * np.radians(angle)))
        scores = fft.ifft2(spectrum * fft.fft2(rotated).conj()).real
        peak = np.array(np.unravel_index(scores.argmax(), scores.shape))[::-1]
        # The correlation wraps round, so take the shift that leaves a's middle nearest to b's.
        middle = np.array(b.shape[::-1]) / 2 - side / 2
        rotation[:, 2] += (peak - middle + side / 2) % side - side / 2 + middle
        found.append((scores.max() / (scores.std() + 1e-9), np.vstack([rotation, [0, 0, 1]])))
    chosen: list[np.ndarray] = []
    for _, one in sorted(found, key=lambda item: -item[0]):
        if all(np.linalg.norm((one - other) @ [*centre, 1]) > 5 for other in chosen):
            chosen.append(one)
        if len(chosen) == count:
            break
    return [np.linalg.inv(to_b) @ one @ to_a for one in chosen]


def patch_matches(
    first: Canvas,
    second: Canvas,
    homography: np.ndarray,
    longest: int,
    patch: int,
    search_radius: int,
    step: int,
) -> tuple[Matches, float]:
    """Each patch of a, every `step` pixels, is sought within `search_radius` of where the homography puts it,
    in a frame of at most `longest` pixels around what both show. Also gives that frame's pixel, in b's."""
    frame = _shared_frame(first.size, second.size, homography, longest)
    if frame is None or min(frame[1]) < patch:
        return NO_MATCHES, 1.0
    to_a, size = frame
    a, b = _warped_directions(first, to_a, size), _warped_directions(second, homography @ to_a, size)
    wide = patch + 2 * search_radius
    patches = sliding_window_view(a, (patch, patch))[::step, ::step]
    windows = sliding_window_view(np.pad(b, search_radius), (wide, wide))[::step, ::step]
    energies = (np.square(np.abs(one)).mean(axis=(2, 3)) for one in (patches, windows))
    rows, columns = np.nonzero(np.minimum(*energies) > 0.01)
    if not len(rows):
        return NO_MATCHES, 1.0
    spectra = fft.fft2(windows[rows, columns]) * fft.fft2(patches[rows, columns], (wide, wide)).conj()
    shifts = (
        peaks(fft.ifft2(spectra).real[:, : 2 * search_radius + 1, : 2 * search_radius + 1]) - search_radius
    )
    centres = np.column_stack([columns, rows]) * step + (patch - 1) / 2
    starts, ends = warp_points(centres, to_a), warp_points(centres + shifts, homography @ to_a)
    return Matches(starts, ends, reflects(homography, starts[0])), float(
        np.median(zoom_at(homography @ to_a, centres))
    )


def _warped_directions(canvas: Canvas, source: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    directions = edge_directions(*warped(canvas.rgb, source, size))
    if canvas.hidden.any():
        directions *= warped(canvas.hidden * np.uint8(255), source, size)[0] < 64
    return directions


def _shared_frame(
    size_a: tuple[int, ...], size_b: tuple[int, ...], homography: np.ndarray, longest: int
) -> tuple[np.ndarray, tuple[int, int]] | None:
    """The map (3, 3) from the frame to a, and the frame's size."""
    points = np.mgrid[0:1:48j, 0:1:48j].reshape(2, -1).T * size_a
    shared = points[inside(warp_points(points, homography), (size_b[0], size_b[1]))]
    if len(shared) < 9 or not np.ptp(shared, axis=0).all():
        return None
    extent = np.ptp(shared, axis=0)
    pixel = max(extent.max() / longest, 1, 1 / np.median(zoom_at(homography, shared)))
    (x, y), (width, height) = shared.min(axis=0), (extent / pixel).astype(int).tolist()
    return np.array([[pixel, 0, x], [0, pixel, y], [0, 0, 1]]), (width, height)


def peaks(scores: np.ndarray) -> np.ndarray:
    """Scores (k, side, side) to where each is greatest (k, 2), between pixels by a parabola."""
    each = np.arange(len(scores))
    y, x = np.unravel_index(scores.reshape(len(scores), -1).argmax(axis=1), scores.shape[1:])
    padded = np.pad(scores, ((0, 0), (1, 1), (1, 1)), "reflect")

    def offset(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return (after - before) / (4 * scores[each, y, x] - 2 * before - 2 * after + 1e-9)

    across = offset(padded[each, y + 1, x], padded[each, y + 1, x + 2])
    return np.column_stack([x + across, y + offset(padded[each, y, x + 1], padded[each, y + 2, x + 1])])
