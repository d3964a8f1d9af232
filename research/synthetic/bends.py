"""Two views that no homography relates, with their exact truth: bent photos, and sections of drawn tissue."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from PIL import Image, ImageOps
from scipy.ndimage import map_coordinates
from scipy.special import expit

from certmatch_models.geometry import inside, warp_points
from certmatch_models.training.datasets.warps import random_homography, warp_image
from research.synthetic.degradations import DEGRADATIONS, through_jpeg
from research.synthetic.textures import Rng, Size, image_of, smooth_noise

AMPLITUDE = 0.03  # of the longer side: the greatest displacement


@dataclass(frozen=True)
class BentViews:
    images: tuple[Image.Image, Image.Image]
    bend: np.ndarray  # (height, width, 2) on a, which is added before the homography. NaN on damage
    homography: np.ndarray
    distinct: np.ndarray | None = None  # (height, width) on a: where a person would put a landmark

    def truth(self, points: np.ndarray) -> np.ndarray:
        """Points (k, 2) of a, on b; NaN where b does not show them."""
        bent = points + at(self.bend, points)
        ends = warp_points(bent, self.homography)
        ends[~(inside(bent, self.images[0].size) & inside(ends, self.images[1].size))] = np.nan
        return ends


def at(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Of (height, width, 2), at points (k, 2)."""
    return np.stack(
        [map_coordinates(field[..., i], points.T[::-1] - 0.5, None, 1, "nearest") for i in (0, 1)], 1
    )


def random_bend(size: Size, amplitude: float, rng: Rng, octaves: int = 1) -> np.ndarray:
    """(height, width, 2) in pixels. Each further octave is narrower and lower."""
    width = max(size) * rng.uniform(0.07, 0.2)
    field = sum(
        np.dstack([smooth_noise(size, width / 2.2**i, rng) for _ in "xy"]) / 2.2**i for i in range(octaves)
    )
    return np.asarray(field * (amplitude * max(size) / np.linalg.norm(field, axis=2).max()), np.float32)


def bent_by(pixels: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """Each place then shows what lay at that place plus its bend."""
    places = np.dstack(np.meshgrid(*(np.arange(side) for side in bend.shape[1::-1]))) + bend
    return cv2.remap(pixels, places.astype(np.float32), None, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)


def recoloured(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    """Other channels, gains and gammas, and uneven light. Now and then it is a negative, or grey."""
    mixing = np.eye(3)[rng.permutation(3)] * rng.uniform(0.5, 1, 3) + rng.uniform(0, 0.15, (3, 3))
    levels = (pixels.clip(0, 255) / 255) ** rng.lognormal(0, 0.35, 3) @ mixing
    levels = levels * np.exp(0.08 * smooth_noise(pixels.shape[1::-1], max(pixels.shape) / 5, rng))[..., None]
    levels = 1 - levels if rng.random() < 0.15 else levels
    return 255 * (levels @ np.full((3, 3), 1 / 3) if rng.random() < 0.15 else levels)


def _views(first: np.ndarray, second: np.ndarray, bend: np.ndarray, rng: Rng) -> BentViews:
    homography = random_homography(first.shape[1::-1], rng, rng.choice([0, 0.05, 0.2, 0.6]))
    pixels = bent_by(first, bend), np.asarray(warp_image(image_of(second), homography))
    a, b = (image_of(one + rng.normal(0, rng.exponential(2), one.shape)) for one in pixels)
    return BentViews((a, through_jpeg(b, 88) if rng.random() < 0.4 else b), bend, homography)


def _pixels(photo: Image.Image, rng: Rng) -> np.ndarray:
    side = min(int(rng.uniform(300, 1000)), int(1.3 * max(photo.size)))
    return np.asarray(ImageOps.contain(photo, (side, side)), np.float32)


def bent(photo: Image.Image, rng: Rng, amplitude: float = AMPLITUDE) -> BentViews:
    pixels = _pixels(photo, rng)
    return _views(pixels, recoloured(pixels, rng), random_bend(pixels.shape[1::-1], amplitude, rng), rng)


def degraded(photo: Image.Image, rng: Rng) -> BentViews:
    pixels, degrade = _pixels(photo, rng), [*DEGRADATIONS.values()][rng.integers(len(DEGRADATIONS))]
    first, second = degrade((pixels.astype(float), pixels.astype(float)), rng)[:: rng.choice([-1, 1])]
    amplitude = rng.choice([0, 0.01, 0.03, 0.06])
    return _views(
        first, second, random_bend(pixels.shape[1::-1], amplitude, rng, int(rng.integers(1, 3))), rng
    )


def _slices(size: Size, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Through one block of tissue, in two stains. The finer a structure is, the less they share of it.
    Also the outlines (height, width) of the first one's hollows."""
    apart, scale = rng.uniform(2, 15), rng.uniform(0.7, 1.4)

    def field(width: float, persistence: float = 1) -> np.ndarray:
        shared = np.exp(-((apart / width / persistence) ** 2) / 4)
        ours, other = (smooth_noise(size, width * scale, rng) for _ in "ab")
        return np.stack([ours, shared * ours + np.sqrt(1 - shared**2) * other])

    centred = np.dstack(np.meshgrid(*(np.linspace(-1, 1, side) for side in size)))
    within = expit(30 * (rng.uniform(0.9, 1.8) - np.linalg.norm(centred, axis=2) + 0.1 * field(50)))
    vessels, gaps = (
        field(20, 3) + 0.25 * field(7, 3) - rng.uniform(1.2, 1.7),
        field(7, 2.5) + 0.3 * field(3) - 1.4,
    )
    solid = expit(4 * (field(45) + 0.5 * field(4) - rng.uniform(-0.3, 1)))
    foam = rng.uniform(0.5, 1) * np.exp(-np.square((field(2.5) + 0.5 * field(1.2)) / 0.35))
    tissue = within * expit(-25 * vessels) * expit(-10 * gaps) * np.maximum(solid, foam)
    walls = within * np.exp(-np.square(vessels / 0.08)) * expit(2 * field(30) + 1)
    parts = [tissue, 2 * walls, tissue * expit(2 * field(8) - 2)]
    parts += [tissue * expit(3 * field(0.8) - 2), tissue * expit(2 * field(2) - 1)]
    stains = rng.uniform(0.1, 1, (2, len(parts), 3)) * rng.exponential(0.35, (2, len(parts), 1))
    stains[:, :2] += 0.2
    first, second = 245 * np.exp(-np.einsum("psyx,spc->syxc", np.array(parts), stains))
    return first, second, (within[0] > 0.5) & (np.abs(np.maximum(vessels[0], gaps[0] - 1 + solid[0])) < 0.1)


def sections(photo: Image.Image, rng: Rng) -> BentViews:
    """The tissue bends as a whole, and what runs through it at a slant drifts from slice to slice."""
    size = int(rng.uniform(500, 1000)), int(rng.uniform(450, 750))
    first, second, outlines = _slices(size, rng)
    drift = np.dstack([sum(smooth_noise(size, one, rng) * one**0.7 for one in (10, 20, 40)) for _ in "xy"])
    bend = random_bend(size, rng.uniform(0.005, AMPLITUDE), rng) + drift * rng.uniform(0.15, 0.7)
    distinct = bent_by(outlines.astype(np.float32), bend) > 0.5
    return replace(_views(first, second, bend, rng), distinct=distinct)


def damaged(photo: Image.Image, rng: Rng) -> BentViews:
    """A piece has moved away, some is missing or covered, or a fold lies across it."""
    first, second = _slices((700, 520), rng)[:2] if rng.random() < 0.3 else [_pixels(photo, rng)] * 2
    size, longest = first.shape[1::-1], max(first.shape)
    bend, normal = random_bend(size, rng.uniform(0, AMPLITUDE), rng), np.exp(2j * np.pi * rng.random())
    places = np.add.outer(1j * np.arange(size[1]), np.arange(size[0])) - rng.uniform(0.25, 0.75, 2) * size @ [
        1,
        1j,
    ]
    across = (places / normal).real + 0.02 * longest * smooth_noise(size, longest / 10, rng)
    gap, kind = longest * rng.uniform(0.015, 0.1), rng.choice(["tear", "fold", "hole", "cover"])
    if kind in ("tear", "fold"):
        move = normal * gap * (-1 + 0.7j * rng.normal() if kind == "tear" else 0.7)
        bend[across > 0] += [move.real, move.imag]
        lost = (across > -gap) & (across < 1) if kind == "tear" else np.abs(across) < gap / 3
    else:
        lost = np.abs(places) < longest * (
            rng.uniform(0.06, 0.22) + 0.03 * smooth_noise(size, longest / 15, rng)
        )
    views = _views(first, recoloured(second, rng), bend, rng)
    pixels = np.array(views.images[0])
    instead = {"fold": pixels * (pixels[::-1] / 300), "cover": pixels[::-1, ::-1]}
    pixels = np.where(lost[..., None], instead.get(kind, rng.choice([0, 245])), pixels)
    return replace(
        views, images=(image_of(pixels), views.images[1]), bend=np.where(lost[..., None], np.nan, bend)
    )


def covered(photo: Image.Image, rng: Rng) -> BentViews:
    """Up to half of either view is blank, or shows something else. The views may be very clean."""
    pixels = _pixels(photo, rng)
    size = pixels.shape[1::-1]
    bend, normal = random_bend(size, rng.choice([0, AMPLITUDE]), rng), np.exp(2j * np.pi * rng.random())
    places = np.add.outer(1j * np.arange(size[1]), np.arange(size[0]))
    across = (places / normal).real
    lost, side = (across > np.quantile(across, min(rng.uniform(0.5, 1.3), 1)))[..., None], rng.integers(2)
    views = [bent_by(pixels, bend), recoloured(pixels, rng) if rng.random() < 0.6 else pixels]
    views[side] = np.where(lost, rng.uniform(0, 255, 3) if rng.random() < 0.7 else pixels[::-1], views[side])
    lost = bent_by(lost.astype(np.float32), bend)[..., None] > 0.5 if side else lost
    return BentViews((image_of(views[0]), image_of(views[1])), np.where(lost, np.nan, bend), np.eye(3))


KINDS: dict[str, Callable[[Image.Image, Rng], BentViews]] = {
    "flat": partial(bent, amplitude=0),
    "bent": bent,
    "degraded": degraded,
    "sections": sections,
    "damaged": damaged,
    "covered": covered,
}
