"""Two views of one scene: a photo against a warped copy, with exact correspondences."""

import numpy as np
from PIL import Image
from skimage import feature, transform  # which import their parts only as they are used

from certmatch_models.features.view import View
from certmatch_models.geometry import inside, warp_points
from certmatch_models.training.datasets.instances import Pair, shuffled_pair, to_frame


def random_homography(size: tuple[int, int], rng: np.random.Generator, strength: float = 1.0) -> np.ndarray:
    """(3, 3), on pixels. Strength 1: up to 45 degrees, a scale of 0.7 to 1.4, corners moved by a tenth."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size
    centre = corners.mean(axis=0)
    angle = np.radians(rng.uniform(-45, 45)) * strength
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    moved = (corners - centre) @ rotation.T * rng.uniform(0.7, 1.4) ** strength + centre
    moved += rng.uniform(-0.1, 0.1, (4, 2)) * size * strength
    return transform.estimate_transform("projective", corners, moved).params


def rotating(side: int, angle: float) -> np.ndarray:
    """(3, 3), on the pixels of a square: a rotation about its middle, shrunk to keep its corners inside."""
    cos, sin = np.array([np.cos(angle), np.sin(angle)]) / (abs(np.cos(angle)) + abs(np.sin(angle)))
    return np.array(
        [[cos, -sin, (1 - cos + sin) * side / 2], [sin, cos, (1 - cos - sin) * side / 2], [0, 0, 1]]
    )


def warp_image(image: Image.Image, homography: np.ndarray) -> Image.Image:
    inverse = np.linalg.inv(homography)
    coefficients = (inverse / inverse[2, 2]).ravel()[:8].tolist()
    return image.transform(image.size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BICUBIC)


def rotated_view(view: View, points: np.ndarray, angle: float) -> tuple[View, np.ndarray]:
    """The whole image and its points (k, 2), rotated onto a larger canvas. The new box holds the old one."""
    image = view.image.rotate(
        np.degrees(angle), Image.Resampling.BICUBIC, True, fillcolor=view.image.getpixel((0, 0))
    )
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    corners, points = (
        (one - np.divide(view.image.size, 2)) @ turn + np.divide(image.size, 2)
        for one in (np.take(view.box, [[0, 1], [2, 1], [0, 3], [2, 3]]), points)
    )
    return View(image, (*corners.min(axis=0).clip(min=0), *corners.max(axis=0).clip(max=image.size))), points


def corners_by_strength(image: Image.Image) -> np.ndarray:
    """Harris corners (k, 2), each the strongest within a hundredth of the longer side."""
    response = feature.corner_harris(np.asarray(image.convert("L")) / 255)
    peaks = feature.corner_peaks(response, min_distance=max(round(max(image.size) / 100), 1), threshold_rel=0)
    return peaks[np.argsort(-response[*peaks.T], kind="stable"), ::-1] + 0.5


def warp_pair(photo: Image.Image, rng: np.random.Generator, corners: int | None = None) -> Pair:
    """With 20 random points a twentieth of the longer side apart, or else the strongest `corners`."""
    homography = random_homography(photo.size, rng)
    scattered = rng.uniform((0, 0), photo.size, (400, 2))
    points = corners_by_strength(photo) if corners else scattered
    points = points[inside(warp_points(points, homography), photo.size)]
    points = points[:corners] if corners else _spread_out(points, max(photo.size) / 20)[:20]
    sides = to_frame(photo, points), to_frame(warp_image(photo, homography), warp_points(points, homography))
    return shuffled_pair("warp", sides, len(points), rng)


def _spread_out(points: np.ndarray, gap: float) -> np.ndarray:
    kept = points[:1]
    for point in points[1:]:
        if np.linalg.norm(kept - point, axis=1).min() >= gap:
            kept = np.vstack([kept, point])
    return kept
