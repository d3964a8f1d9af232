"""Alignment by the directions of edges, which survive a change of sensor where brightness does not."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.geometry import inside, warp_points
from certmatch_models.pair import filters
from certmatch_models.pair.canvas import Canvas, zoom_at
from certmatch_models.pair.filters import blurred, box_mean, slopes
from certmatch_models.pair.matches import NO_MATCHES, Matches, reflects
from certmatch_models.pair.peaks import peaks
from certmatch_models.yielding import yield_point

LEAST_ENERGY = 0.01  # of a patch that is worth seeking
AT_ONCE = 48  # correlations, which then stay in a CPU's cache


def edge_directions(rgb: Tensor, seen: Tensor) -> Tensor:
    """(3, height, width) to (2, height, width) with twice the edge's angle, so that dark on light equals
    light on dark. Faint edges weigh nearly as much as strong ones. It is 0 near what is not `seen`."""
    x, y = slopes(rgb, 0.7)
    xx, yy, xy = ((one * other).sum(dim=0) for one, other in ((x, x), (y, y), (x, y)))
    directions, energy = blurred(torch.stack([xx - yy, 2 * xy, xx + yy]), 1.0).split(2)
    directions = directions / (energy + 0.25 * box_mean(energy, 15) + 10)
    # Without its local mean, a street of upright edges does not match every other.
    return (directions - box_mean(directions, 21)) * (box_mean(seen[None].float(), 7) > 0.999)


def correlations(spectra: Tensor, others: Tensor) -> Tensor:
    """The real spectra (..., 2, height, width / 2 + 1) of two images' directions, the second conjugated, to
    their correlation at each shift (..., height, width). They broadcast."""
    products = spectra[..., 0, :, :] * others[..., 0, :, :]
    return torch.fft.irfft2(products.addcmul_(spectra[..., 1, :, :], others[..., 1, :, :]))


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
    yield_point()
    frame = _shared_frame(first.size, second.size, homography, longest)
    if frame is None or min(frame[1]) < patch:
        return NO_MATCHES, 1.0
    to_a, size = frame
    a, b = _warped_directions(first, to_a, size), _warped_directions(second, homography @ to_a, size)
    shifts, wide = 2 * search_radius + 1, patch + 2 * search_radius
    fields = (a, patch), (functional.pad(b, (search_radius,) * 4), wide)
    patches, windows = (one.unfold(1, side, step).unfold(2, side, step).movedim(0, 2) for one, side in fields)
    energies = (
        one.square().sum(dim=0).unfold(0, side, step).mean(dim=2).unfold(1, side, step).mean(dim=2)
        for one, side in fields
    )
    places = (torch.minimum(*energies) > LEAST_ENERGY).nonzero()
    if not len(places):
        return NO_MATCHES, 1.0
    scores = []
    for rows, columns in (some.T for some in places.split(AT_ONCE)):
        ours, theirs = (torch.fft.rfft2(one[rows, columns], (wide, wide)) for one in (patches, windows))
        scores.append(correlations(theirs, ours.conj_physical_())[:, :shifts, :shifts])
    centres = places.cpu().numpy()[:, ::-1] * step + (patch - 1) / 2
    moved = centres + peaks(torch.cat(scores)).cpu().numpy() - search_radius
    starts, ends = warp_points(centres, to_a), warp_points(moved, homography @ to_a)
    pixel = float(np.median(zoom_at(homography @ to_a, centres)))
    return Matches(starts, ends, reflects(homography, starts[0])), pixel


def _warped_directions(canvas: Canvas, source: np.ndarray, size: tuple[int, int]) -> Tensor:
    layers, to_layers = canvas.layers(np.nan_to_num(zoom_at(source, np.array([size]) / 2)[0]))
    picture, seen = filters.warped(layers, to_layers @ source, size)
    return edge_directions(picture[:3], seen) * (picture[3] < 0.25)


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
