"""Matches from RootSIFT."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree

from certmatch_models.geometry import warp_points
from certmatch_models.pair.canvas import scaling, shrunk
from certmatch_models.pair.matches import NO_MATCHES, Matches

FEATURES, CONTRAST, RATIO = 4000, 0.015, 0.9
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
    descriptors: torch.Tensor  # (k, 128) of unit length
    to_canvas: np.ndarray  # (3, 3), which reflects if the copy is mirrored

    @classmethod
    def of(cls, grey: np.ndarray, to_copy: np.ndarray) -> "Features":
        detector = cv2.SIFT.create(FEATURES, contrastThreshold=CONTRAST, enable_precise_upscale=True)
        found, words = detector.detectAndCompute(cv2.createCLAHE(2.0, (4, 4)).apply(grey), None)
        x, y, size, angle = np.array([(*one.pt, one.size, one.angle) for one in found]).reshape(-1, 4).T
        roots = np.sqrt(words / (words.sum(axis=1, keepdims=True) + 1e-6)) if found else np.zeros((0, 128))
        frames = size * np.exp(1j * np.radians(angle))
        return cls(np.column_stack([x, y]), frames, torch.from_numpy(roots), np.linalg.inv(to_copy))

    def mirrored(self) -> "Features":
        """As they would be found on the copy's mirror image."""
        cells = self.descriptors.reshape(-1, 4, 4, 8).flip(1)[..., -torch.arange(8)]
        to_canvas = self.to_canvas @ np.diag([-1, 1, 1])
        return Features(self.points * (-1, 1), -self.frames.conj(), cells.reshape(-1, 128), to_canvas)

    def have_twins(self, chosen: np.ndarray) -> np.ndarray:
        """For each index: the same image looks just like that somewhere else, as a chessboard does."""
        alike = np.flatnonzero((self.descriptors[chosen] @ self.descriptors.T).numpy() > TWIN)
        rows, columns = np.divmod(alike, len(self.points))
        elsewhere = np.abs(self.points[chosen[rows]] - self.points[columns]).max(axis=1, initial=0) > 4
        return np.bincount(rows[elsewhere], minlength=len(chosen)) > 0


def features_at(grey_a: np.ndarray, grey_b: np.ndarray, longest: int) -> list[Features]:
    return side_by_side([shrunk(grey_a, longest), shrunk(grey_b, longest)])


def tilted_matches(grey_a: np.ndarray, grey_b: np.ndarray, longest: int) -> Matches:
    """For views far apart: each image is squeezed as if seen at a slant (ASIFT; Morel and Yu, 2009)."""
    small = shrunk(grey_a, longest), shrunk(grey_b, longest)
    a, b, *tilted = side_by_side([*small, *(_tilted(*one, way) for way in TILT_DIRECTIONS for one in small)])
    matches = NO_MATCHES
    for tilted_a, tilted_b in zip(tilted[::2], tilted[1::2], strict=True):
        matches += sift_matches(tilted_a, b) + sift_matches(a, tilted_b)
    return matches[np.unique((matches.a / 2).round(), axis=0, return_index=True)[1]]


def side_by_side(copies: list[tuple[np.ndarray, np.ndarray]]) -> list[Features]:
    """OpenCV's SIFT keeps only one core busy for much of its time."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(lambda copy: Features.of(*copy), copies))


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
    return _on_the_canvases(matches[_agree_locally(matches, changes)], a, b)


def clear_matches(a: Features, b: Features) -> Matches:
    """Those that pass Lowe's test, whatever their neighbours say. Many are wrong."""
    matches, ratios, _ = _mutual_nearest(a, b)
    return _on_the_canvases(matches[ratios < LOWES_RATIO], a, b)


def _mutual_nearest(a: Features, b: Features) -> tuple[Matches, np.ndarray, np.ndarray]:
    """With each one's ratio of distances (k,), and its change of size and angle (k,)."""
    if min(len(a.points), len(b.points)) <= LEAST_AGREEING:
        return NO_MATCHES, np.empty(0), np.empty(0)
    cosine = a.descriptors @ b.descriptors.T
    best_of_b = cosine.amax(dim=0).numpy()
    partners, best, ratios = _nearest(cosine.numpy())
    rows = np.flatnonzero((best_of_b[partners] == best) & (ratios < RATIO))
    rows = rows[~a.have_twins(rows) | ~b.have_twins(partners[rows])]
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
    cosine = a.descriptors[:: len(a.points) // SAMPLED + 1] @ b.descriptors.T
    return int((_nearest(cosine.numpy())[2] < CLEAR_RATIO).sum())


def _nearest(cosine: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: its best column, that cosine, and Lowe's ratio of distances. It overwrites the best."""
    rows, columns = np.arange(len(cosine)), cosine.argmax(axis=1)
    best = cosine[rows, columns]
    cosine[rows, columns] = -1
    return columns, best, np.sqrt((1 - best).clip(min=1e-9) / (1 - cosine.max(axis=1)).clip(min=1e-9))


def _agree_locally(matches: Matches, rotations: np.ndarray) -> np.ndarray:
    """Which matches (k,) lie with enough neighbours on one affine map, which also fits their own change of
    size and angle, `rotations` (k,). Each match tries the maps through itself and two neighbours."""
    count = min(NEIGHBOURS, len(matches) - 1)
    if count < LEAST_AGREEING:
        return np.zeros(len(matches), bool)
    near = KDTree(matches.a).query(matches.a, count + 1)[1][:, 1:]
    # As complex numbers, an affine map about a match is b = p a + q conj(a).
    a, b = (((side[near] - side[:, None]) @ [1, 1j]).astype(np.complex64) for side in (matches.a, matches.b))
    unlike = np.abs(np.log(rotations[near] / rotations[:, None]))
    likeliest = np.argsort(unlike, axis=1, kind="stable")
    a, b, unlike = (np.take_along_axis(one, likeliest, 1) for one in (a, b, unlike))
    second, first = (index[:TRIALS] for index in np.tril_indices(count, -1))
    with np.errstate(all="ignore"):
        area = a[:, first] * a[:, second].conj() - a[:, second] * a[:, first].conj()
        p = (b[:, first] * a[:, second].conj() - b[:, second] * a[:, first].conj()) / area
        q = (a[:, first] * b[:, second] - a[:, second] * b[:, first]) / area
        off = np.log(p / rotations[:, None])
        fits = np.abs(q) < np.abs(p) * (MOST_STRETCH - 1) / (MOST_STRETCH + 1)
        fits &= (np.abs(off.real) < MOST_SCALE_ERROR) & (np.abs(off.imag) < MOST_ANGLE_ERROR)
        stray = np.abs(p[..., None] * a[:, None] + q[..., None] * a[:, None].conj() - b[:, None])
    agrees = (stray < (STRAY[0] + STRAY[1] * np.abs(b))[:, None]) & (unlike < 0.9)[:, None]
    return (agrees.sum(axis=2) * fits).max(axis=1) >= LEAST_AGREEING
