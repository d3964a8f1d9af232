"""Matches between SIFT's features."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from certmatch_models.geometry import warp_points
from certmatch_models.pair import sift
from certmatch_models.pair.canvas import Canvas, on_device, scaling, shrunk
from certmatch_models.pair.matches import NO_MATCHES, Matches
from certmatch_models.pair.peaks import two_greatest
from certmatch_models.yielding import yield_point

FEATURES_A_PIXEL, FEWEST_FEATURES, MOST_FEATURES = 1 / 100, 1024, 3584  # that are asked for
RATIO, AT_ONCE = 0.9, 256
SAMPLED, CLEAR_RATIO, LOWES_RATIO = 300, 0.75, 0.85
NEIGHBOURS, TRIALS, LEAST_AGREEING = 24, 24, 5
STRAY = 2.0, 0.04  # from a local affine fit: so many pixels, plus this share of the distance to its centre
MOST_STRETCH = 4  # between a fit's two axes
MOST_SCALE_ERROR, MOST_ANGLE_ERROR = np.log(1.8), np.radians(40)  # of a fit, against SIFT's own frames
TWIN = 0.97  # the cosine of two descriptors
TILT, TILT_DIRECTIONS = 2.5, (0, 45, 90, 135)


@dataclass(frozen=True)
class Features:
    """Of a shrunk or tilted copy of a canvas."""

    points: np.ndarray  # (k, 2) on the copy
    frames: np.ndarray  # (k,) complex: size and angle
    descriptors: Tensor  # (k, 128) of unit length
    to_canvas: np.ndarray  # (3, 3), which reflects if the copy is mirrored

    @classmethod
    def of(cls, grey: np.ndarray, to_copy: np.ndarray, device: torch.device) -> "Features":
        yield_point()
        most = np.clip(round(grey.size * FEATURES_A_PIXEL / 128) * 128, FEWEST_FEATURES, MOST_FEATURES)
        found, descriptors = sift.described(
            on_device(cv2.createCLAHE(2.0, (4, 4)).apply(grey), device) / 255, most
        )
        x, y, size, angle = found.double().cpu().numpy().T
        return cls(np.column_stack([x, y]), size * np.exp(1j * angle), descriptors, np.linalg.inv(to_copy))

    def mirrored(self) -> "Features":
        """As they would be found on the copy's mirror image."""
        to_canvas = self.to_canvas @ np.diag([-1, 1, 1])
        return Features(
            self.points * (-1, 1), -self.frames.conj(), sift.mirrored(self.descriptors), to_canvas
        )

    def have_twins(self, chosen: np.ndarray) -> np.ndarray:
        """For each index: the same image looks just like that somewhere else, as a chessboard does."""
        cosines = self.descriptors[chosen] @ self.descriptors.T
        (suspects,) = (two_greatest(cosines)[2] > TWIN).nonzero().T  # the greatest is its own
        rows, columns = (cosines[suspects] > TWIN).nonzero().cpu().numpy().T
        rows = suspects.cpu().numpy()[rows]
        elsewhere = np.abs(self.points[chosen[rows]] - self.points[columns]).max(axis=1, initial=0) > 4
        return np.bincount(rows[elsewhere], minlength=len(chosen)) > 0


def features_at(canvas: Canvas, longest: int) -> Features:
    if (side := min(longest, max(canvas.size))) not in canvas.sift_features:
        canvas.sift_features[side] = Features.of(*shrunk(canvas.grey, longest), canvas.device)
    return canvas.sift_features[side]


def tilted_matches(first: Canvas, second: Canvas, longest: int) -> Matches:
    """For views far apart: each image is squeezed as if seen at a slant (ASIFT; Morel and Yu, 2009)."""

    def tilted(canvas: Canvas) -> Iterator[Features]:
        small = shrunk(canvas.grey, longest)
        return (Features.of(*_tilted(*small, way), canvas.device) for way in TILT_DIRECTIONS)

    a, b, matches = features_at(first, longest), features_at(second, longest), NO_MATCHES
    for tilted_a, tilted_b in zip(tilted(first), tilted(second), strict=True):
        matches += sift_matches(tilted_a, b) + sift_matches(a, tilted_b)
    return matches[np.unique((matches.a / 2).round(), axis=0, return_index=True)[1]]


def _tilted(grey: np.ndarray, to_grey: np.ndarray, direction: float) -> tuple[np.ndarray, np.ndarray]:
    rotation = np.vstack([cv2.getRotationMatrix2D((0, 0), direction, 1), [0, 0, 1]])
    corners = warp_points(np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * grey.shape[::-1], rotation)
    rotation[:2, 2], size = -corners.min(axis=0), np.ptp(corners, axis=0).astype(int)
    rotated = cv2.warpAffine(grey, rotation[:2], size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    narrow = round(size[0] / TILT), int(size[1])
    return cv2.resize(rotated, narrow, interpolation=cv2.INTER_AREA), scaling(
        size, narrow
    ) @ rotation @ to_grey


def sift_matches(a: Features, b: Features) -> Matches:
    """Mutual nearest descriptors, less those that disagree with their neighbours."""
    matches, _, changes = _mutual_nearest(a, b)
    return _on_the_canvases(matches[_agree_locally(matches, changes, a.descriptors.device)], a, b)


def clear_matches(a: Features, b: Features) -> Matches:
    """Those that pass Lowe's test, whatever their neighbours say. Many are wrong."""
    matches, ratios, _ = _mutual_nearest(a, b)
    return _on_the_canvases(matches[ratios < LOWES_RATIO], a, b)


def _mutual_nearest(a: Features, b: Features) -> tuple[Matches, np.ndarray, np.ndarray]:
    """With each one's ratio of distances (k,), and its change of size and angle (k,)."""
    if min(len(a.points), len(b.points)) <= LEAST_AGREEING:
        return NO_MATCHES, np.empty(0), np.empty(0)
    partners, ratios, is_mutual = _nearest(a.descriptors, b.descriptors)
    rows = np.flatnonzero(is_mutual & (ratios < RATIO))
    twins = rows[a.have_twins(rows)]
    rows = np.setdiff1d(rows, twins[b.have_twins(partners[twins])])
    rows = rows[np.unique(a.points[rows].round(), axis=0, return_index=True)[1]]
    columns = partners[rows]
    return Matches(a.points[rows], b.points[columns]), ratios[rows], b.frames[columns] / a.frames[rows]


def _on_the_canvases(matches: Matches, a: Features, b: Features) -> Matches:
    is_mirrored = bool(np.linalg.det(b.to_canvas) < 0)
    return Matches(warp_points(matches.a, a.to_canvas), warp_points(matches.b, b.to_canvas), is_mirrored)


def count_clear(a: Features, b: Features) -> int:
    """Among a few of a's features: a quick measure of how many matches there would be."""
    if min(len(a.points), len(b.points)) <= LEAST_AGREEING:
        return 0
    ratios = _nearest(a.descriptors[:: len(a.points) // SAMPLED + 1], b.descriptors)[1]
    return int((ratios < CLEAR_RATIO).sum())


def _nearest(ours: Tensor, theirs: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of our descriptors: the nearest of theirs, Lowe's ratio of distances, and if it is mutual."""
    blocks = (some @ theirs.T for some in ours.split(AT_ONCE))
    *found, of_theirs = zip(*((*two_greatest(one), one.amax(dim=0)) for one in blocks), strict=True)
    partners, best, second = map(torch.cat, found)
    ratios = ((1 - best).clamp(min=1e-9) / (1 - second).clamp(min=1e-9)).sqrt()
    is_mutual = torch.stack(of_theirs).amax(dim=0)[partners] == best
    return partners.cpu().numpy(), ratios.cpu().numpy(), is_mutual.cpu().numpy()


def _agree_locally(matches: Matches, rotations: np.ndarray, device: torch.device) -> np.ndarray:
    """Which matches (k,) lie with enough neighbours on one affine map, which also fits their own change of
    size and angle, `rotations` (k,). Each match tries the maps through itself and two neighbours."""
    count = min(NEIGHBOURS, len(matches) - 1)
    if count < LEAST_AGREEING:
        return np.zeros(len(matches), bool)
    near = KDTree(matches.a).query(matches.a, count + 1)[1][:, 1:]
    own = np.column_stack([matches.a @ [1, 1j], matches.b @ [1, 1j], rotations]).astype(np.complex64)
    unlike = np.abs(np.log(own[near, 2] / own[:, 2:]))
    likeliest = np.argsort(unlike, axis=1, kind="stable")
    near, unlike = (np.take_along_axis(one, likeliest, 1) for one in (near, unlike))
    # As complex numbers, an affine map about a match is b = p a + q conj(a).
    a, b = (torch.from_numpy(own[near, side] - own[:, side, None]).to(device) for side in (0, 1))
    second, first = (index[:TRIALS] for index in np.tril_indices(count, -1))
    flipped = a.conj_physical()
    area = a[:, first] * flipped[:, second] - a[:, second] * flipped[:, first]
    p = (b[:, first] * flipped[:, second] - b[:, second] * flipped[:, first]) / area
    q = (a[:, first] * b[:, second] - a[:, second] * b[:, first]) / area
    off = p / torch.from_numpy(own[:, 2:]).to(device)
    fits = q.abs() < p.abs() * ((MOST_STRETCH - 1) / (MOST_STRETCH + 1))
    fits &= (off.abs().log().abs() < MOST_SCALE_ERROR) & (off.angle().abs() < MOST_ANGLE_ERROR)
    stray = torch.baddbmm(-b[:, None], torch.stack([p, q], dim=2), torch.stack([a, flipped], dim=1))
    allowed = (STRAY[0] + STRAY[1] * b.abs()).square() * torch.from_numpy(unlike < 0.9).to(device)
    agrees = stray.real.square().addcmul_(stray.imag, stray.imag) < allowed[:, None]
    return ((agrees.sum(dim=2) * fits).amax(dim=1) >= LEAST_AGREEING).cpu().numpy()
