"""Pictures drawn at random, as (height, width, 3) of grey levels unless they say otherwise."""

import cv2
import numpy as np
from PIL import Image

Rng = np.random.Generator
Size = tuple[int, int]


def image_of(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))


def smooth_noise(size: Size, sigma: float, rng: Rng) -> np.ndarray:
    """(height, width) with a spread of 1, smooth over `sigma` pixels."""
    step = max(int(sigma / 2), 1)
    coarse = cv2.GaussianBlur(
        rng.normal(size=(size[1] // step + 2, size[0] // step + 2)), (0, 0), sigma / step
    )
    return cv2.resize((coarse - coarse.mean()) / coarse.std(), size, interpolation=cv2.INTER_CUBIC)


def spots(size: Size, count: int, radius: float, rng: Rng) -> np.ndarray:
    """(height, width) from 0 to 1: soft ellipses of about that radius."""
    drawn = np.zeros(size[::-1], np.uint8)
    for centre in rng.uniform(0, size, (count, 2)):
        axes = 2 * radius * rng.lognormal(0, 0.3) * rng.uniform(0.8, 1.25, 2)
        cv2.ellipse(
            drawn,
            (centre.tolist(), axes.tolist(), rng.uniform(0, 180)),
            rng.uniform(90, 255),
            -1,
            cv2.LINE_AA,
        )
    return cv2.GaussianBlur(drawn / 255, (0, 0), 0.4 + radius * rng.uniform(0.05, 0.4))


def sparse_field(size: Size, rng: Rng) -> np.ndarray:
    """Cells or stars, light on dark or dark on light."""
    count = int(size[0] * size[1] / np.exp(rng.uniform(7, 8.7)))
    things = spots(size, count, np.exp(rng.uniform(0, 2.1)), rng) * rng.uniform(35, 190)
    grey = rng.uniform(5, 50) + things if rng.random() < 0.6 else rng.uniform(170, 235) - things
    return np.dstack([grey] * 3)


def sky(size: Size, rng: Rng) -> np.ndarray:
    zenith, horizon = rng.uniform((70, 120, 190), (140, 170, 240)), rng.uniform(190, 240, 3)
    return np.linspace(zenith, horizon, size[1])[:, None].repeat(size[0], axis=1)


def gravel(size: Size, rng: Rng, radius: float = 9) -> np.ndarray:
    stones = np.full((*size[::-1], 3), 50, np.uint8)
    for centre in rng.uniform(0, size, (int(size[0] * size[1] / radius**2), 2)):
        corners = centre + rng.normal(0, 0.7 * radius, (8, 2))
        outline = cv2.convexHull(corners.astype(np.int32))
        cv2.fillConvexPoly(stones, outline, [rng.uniform(80, 200)] * 3, cv2.LINE_AA)
        cv2.polylines(stones, [outline], True, (50, 50, 50), 1, cv2.LINE_AA)
    return stones + 8 * smooth_noise(size, 1.5, rng)[..., None]
