"""What light, optics or a sensor does to a picture, drawn at random. Nothing in the picture moves."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

from research.synthetic.textures import Rng, image_of, smooth_noise

Views = tuple[np.ndarray, np.ndarray]
"""Each (height, width, 3) of grey levels."""


def motion_blur(views: Views, rng: Rng) -> Views:
    """The streak is centred on the true place."""

    def blurred(pixels: np.ndarray) -> np.ndarray:
        end = rng.uniform(3, 14) * np.exp(1j * rng.uniform(0, np.pi))
        x, y = round(end.real), round(end.imag)
        streak = cv2.line(np.zeros((31, 31)), (15 - x, 15 - y), (15 + x, 15 + y), 1)
        streak = np.add(streak, streak[::-1, ::-1])
        return cv2.filter2D(pixels, -1, streak / streak.sum())

    return blurred(views[0]) if rng.random() < 0.2 else views[0], blurred(views[1])


def defocus(views: Views, rng: Rng) -> Views:
    radius = int(rng.integers(2, 10))
    disc = cv2.circle(np.zeros((21, 21)), (10, 10), radius, 1, -1)
    return views[0], cv2.filter2D(views[1], -1, disc / disc.sum())


def low_light(views: Views, rng: Rng) -> Views:
    gain, grain = rng.uniform(0.08, 0.4), rng.uniform(3, 12)
    a, b = (15 + gain * one + rng.normal(0, grain, one.shape) for one in views)
    return a if rng.random() < 0.6 else views[0], b


def compression(views: Views, rng: Rng) -> Views:
    """The blocks lie in the same place on both."""
    quality = int(rng.integers(4, 20))
    a, b = (np.asarray(through_jpeg(image_of(one), quality), float) for one in views)
    return a, b


def shadows(views: Views, rng: Rng) -> Views:
    """Of leaves or clouds. They move by a shift of their own, or are new."""
    (height, width), sigma, depth = views[0].shape[:2], rng.uniform(5, 35), rng.uniform(0.25, 0.65)
    shade = (
        (smooth_noise((width + 400, height + 400), sigma, rng) - rng.uniform(0, 0.9)) * rng.uniform(2, 12)
    ).clip(0, 1)
    corners = np.array([(0, 0), rng.integers(0, rng.choice([30, 400]), 2)])
    a, b = (
        one * (1 - depth * shade[y : y + height, x : x + width, None])
        for one, (x, y) in zip(views, corners, strict=True)
    )
    return a, b


def clouds(views: Views, rng: Rng) -> Views:
    """Or smoke, which drifts over the scene."""
    (height, width), sigma = views[0].shape[:2], rng.uniform(8, 40)
    size = width + 60, height + 60
    density = smooth_noise(size, sigma, rng) + rng.uniform(0.1, 0.4) * smooth_noise(size, sigma / 6, rng)
    opacity = ((density - rng.uniform(0, 0.8)) * rng.uniform(0.4, 2)).clip(0, rng.uniform(0.5, 0.9))[
        ..., None
    ]
    covers = (opacity[y : y + height, x : x + width] for x, y in rng.integers(0, 60, (2, 2)))
    a, b = (one + (240 - one) * cover for one, cover in zip(views, covers, strict=True))
    return a, b


def rain(views: Views, rng: Rng) -> Views:
    """The streaks are parallel, and new on each picture."""
    streak, count = rng.uniform((-10, 4), (10, 35)), int(rng.integers(100, 900))

    def wet(pixels: np.ndarray) -> np.ndarray:
        starts = rng.uniform(0, pixels.shape[1::-1], (count, 2))
        lines = np.stack([starts, starts + streak], axis=1).astype(np.int32)
        drawn = cv2.polylines(np.zeros(pixels.shape[:2], np.uint8), [*lines], False, 150, 1, cv2.LINE_AA)
        return np.asarray(pixels + (230 - pixels) * drawn[..., None] / 255)

    return wet(views[0]), wet(views[1])


def glare(views: Views, rng: Rng) -> Views:
    """Another exposure, and highlights that burn out."""

    def lit(pixels: np.ndarray) -> np.ndarray:
        highlights = smooth_noise((pixels.shape[1], pixels.shape[0]), rng.uniform(8, 60), rng) - rng.uniform(
            0.5, 1.8
        )
        return np.asarray(pixels * np.exp(rng.uniform(-0.7, 0.8)) + 300 * highlights.clip(min=0)[..., None])

    return lit(views[0]), lit(views[1])


def ghosting(views: Views, rng: Rng) -> Views:
    """A fainter copy lies beside the picture, as through double glazing."""
    share, (x, y) = rng.uniform(0.15, 0.42), rng.integers(3, 25, 2) * rng.choice([-1, 1], 2)
    return views[0], (1 - share) * views[1] + share * np.roll(views[1], (y, x), (0, 1))


def other_sensor(views: Views, rng: Rng) -> Views:
    """Each material gets another brightness, and the picture has less detail and a texture of its own."""
    size = views[1].shape[1], views[1].shape[0]
    material = cv2.GaussianBlur(views[1], (0, 0), rng.uniform(0.5, 3)) @ rng.dirichlet([1, 1, 1])
    material += rng.uniform(0, 25) * smooth_noise(size, 40, rng)
    knots = np.linspace(material.min(), material.max(), rng.integers(3, 7))
    grey = np.interp(material, knots, rng.permutation(np.linspace(20, 235, len(knots))))
    grey *= 1 + rng.uniform(0, 0.25) * smooth_noise(size, rng.uniform(0.7, 4), rng)
    return views[0], np.dstack([grey] * 3)


def through_jpeg(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file).convert("RGB")


DEGRADATIONS: dict[str, Callable[[Views, Rng], Views]] = {
    change.__name__.replace("_", " "): change
    for change in (
        motion_blur,
        defocus,
        low_light,
        compression,
        shadows,
        clouds,
        rain,
        glare,
        ghosting,
        other_sensor,
    )
}
