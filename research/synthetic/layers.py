"""Two synthetic views with depth: cut-outs that move over a background, and hide parts of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw

from certmatch_models.geometry import inside, warp_points
from certmatch_models.training.datasets.warps import random_homography, warp_image

MOST_CUT_OUTS = 4


@dataclass(frozen=True)
class LayeredViews:
    images: tuple[Image.Image, Image.Image]
    layers: tuple[np.ndarray, np.ndarray]  # each (height, width): which layer shows at each pixel
    homographies: np.ndarray  # (layers, 3, 3) from a to b

    def truth(self, points: np.ndarray) -> np.ndarray:
        """Points (k, 2) of a, on b; NaN where they are hidden or outside it."""
        own = _at(self.layers[0], points)
        ends = np.stack([warp_points(points, one) for one in self.homographies])[own, np.arange(len(points))]
        ends[~inside(ends, self.images[1].size) | (_at(self.layers[1], ends) != own)] = np.nan
        return ends


def layered_views(photos: Sequence[Image.Image], rng: np.random.Generator) -> LayeredViews:
    """The first photo is the background, and cut-outs come from the others. Some show in one view only."""
    a, size = photos[0].copy(), photos[0].size
    homographies = [random_homography(size, rng, rng.uniform(0.1, 1.8))]
    b = warp_image(a, homographies[0])
    layers = Image.new("L", size), Image.new("L", size)
    for layer in range(1, rng.integers(MOST_CUT_OUTS + 1) + 1):
        photo, mask = photos[int(rng.integers(1, len(photos)))].resize(size), Image.new("L", size)
        outline = rng.uniform(0.1, 0.35, 7) * min(size) * np.exp(1j * np.sort(rng.uniform(0, 2 * np.pi, 7)))
        corners = np.column_stack([outline.real, outline.imag]) + rng.uniform(0, size)
        ImageDraw.Draw(mask).polygon(corners.ravel().tolist(), 255)
        parallax = random_homography(size, rng, 0.05)
        parallax[:2, 2] += rng.normal(0, rng.choice([4, 12, 40]), 2)
        homographies.append(homographies[0] @ parallax)
        moved = [warp_image(one, homographies[-1]) for one in (photo, mask)]
        for view, shown, (picture, where) in zip((a, b), layers, ((photo, mask), moved), strict=True):
            if rng.random() < 0.75:
                view.paste(picture, mask=where)
                shown.paste(layer, mask=where.point(lambda level: 255 * (level > 127)))
    views = _as_another_camera(a, rng), _as_another_camera(b, rng)
    return LayeredViews(views, (np.asarray(layers[0]), np.asarray(layers[1])), np.array(homographies))


def _as_another_camera(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    pixels = (np.asarray(image, np.float32) / 255) ** np.float32(rng.lognormal(0, 0.3)) * rng.uniform(
        0.5, 1.2
    )
    if rng.random() < 0.08:
        pixels = np.abs(pixels - rng.uniform(0.4, 1))  # another sensor, which need not keep dark and light
    blurred = cv2.GaussianBlur(pixels, (0, 0), 0.3 + rng.exponential(0.4))
    pixels = blurred + rng.normal(0, rng.exponential(0.01), pixels.shape)
    return Image.fromarray((pixels.clip(0, 1) * 255).astype(np.uint8))


def _at(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    x, y = points.clip(0, np.array(pixels.shape[::-1]) - 1).astype(int).T
    return pixels[y, x]
