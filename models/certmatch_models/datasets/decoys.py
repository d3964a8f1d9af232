"""Synthetic pairs that tempt a wrong match, and true pairs that look much like them."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from certmatch_models.datasets.overlays import OVERLAYS, smooth_noise
from certmatch_models.datasets.warps import inside, random_homography, warp_image, warp_points

Rng = np.random.Generator
Photos = tuple[Image.Image, Image.Image]
"""Of two different kinds of thing."""


@dataclass(frozen=True)
class Decoy:
    images: tuple[Image.Image, Image.Image]
    homography: np.ndarray | None = None  # (3, 3) from a to b; None if they have nothing in common
    covered: np.ndarray | None = None  # (height, width) on a: where it shows something other than the scene

    def truth(self, points: np.ndarray) -> np.ndarray:
        """Where the scene at points (k, 2) of a lies on b, seen or not. NaN with nothing in common."""
        return points * np.nan if self.homography is None else warp_points(points, self.homography)

    def shows(self, points: np.ndarray) -> np.ndarray:
        """At which points (k, 2) of a the scene is seen."""
        shown = inside(points, self.images[0].size)
        if self.covered is not None:
            x, y = points[shown].astype(int).clip(0, np.array(self.images[0].size) - 1).T
            shown[shown] = ~self.covered[y, x]
        return shown


def overlaid(kind: str, is_moved: bool, photos: Photos, rng: Rng) -> Decoy:
    """Under one overlay, two views of the first photo, or else both photos."""
    size = _size(rng)
    views, homography = _two_views(photos[0], size, rng) if is_moved else (_fitted(photos, size), None)
    overlay = OVERLAYS[kind](size, rng)
    a, b = (overlay.over(_with_noise(view, rng), index) for index, view in enumerate(views))
    if rng.random() < 0.2:  # b was cropped later, so the overlay lies elsewhere on it
        left, top = rng.integers(5, 40, 2).tolist()
        b, homography = (
            b.crop((left, top, *size)),
            None if homography is None else _shift(-left, -top) @ homography,
        )
    return Decoy(_saved((a, b), rng), homography, overlay.covered)


def wall(overlaps: bool, photos: Photos, rng: Rng) -> Decoy:
    """Two parts of a wall of one tile, under a sky, and above ground that never repeats."""
    (width, height), tile = _size(rng), rng.integers(40, 110, 2)
    shift = int(width * (rng.uniform(0.3, 0.83) if overlaps else rng.uniform(1.05, 1.5)))
    top, bottom = (int(height * rng.uniform(*shares)) for shares in ((0.05, 0.3), (0.7, 0.87)))
    whole = _sky((width + shift, height), rng)
    tiles = np.tile(
        np.asarray(photos[0].resize(tile.tolist())), (*((height, width + shift) // tile[::-1] + 1), 1)
    )
    whole[top:bottom] = tiles[: bottom - top, : width + shift]
    whole[bottom:] = _gravel((width + shift, height - bottom), rng)
    a, b = (_with_noise(_image(whole[:, left : left + width]), rng) for left in (0, shift))
    return Decoy(_saved((a, b), rng), _shift(-shift, 0) if overlaps else None)


def crop_rows(overlaps: bool, photos: Photos, rng: Rng) -> Decoy:
    """Plants on a grid, each a little different, in one field or in two."""
    (width, height), (across, down) = _size(rng), rng.uniform((18, 35), (34, 60))
    shift = int(width * (rng.uniform(0.1, 0.5) if overlaps else 1.2))
    soil = _image((130, 100, 70) + 12 * smooth_noise((width + shift, height), 4, rng)[..., None])
    for place in np.mgrid[0 : width + shift : across, 0:height:down].reshape(2, -1).T:
        centre, radius = place + rng.normal(0, 1.5, 2), across * rng.uniform(0.25, 0.45)
        ImageDraw.Draw(soil).circle(centre.tolist(), radius, (40, int(rng.integers(110, 170)), 40))
    a, b = (_with_noise(soil.crop((left, 0, left + width, height)), rng) for left in (0, shift))
    return Decoy(_saved((a, b), rng), _shift(-shift, 0) if overlaps else None)


def mirrored(photos: Photos, rng: Rng) -> Decoy:
    """The photo is made nearly symmetric, in most places or to a degree."""
    size = _size(rng)
    photo, half = np.asarray(ImageOps.fit(photos[0], size), np.float32), size[0] // 2
    own = (smooth_noise(size, 40, rng) + rng.uniform(-0.8, 0.8)).clip(0, 1)[..., None]
    own[:, :half] = 1
    a = _image(own * photo + (1 - own) * photo[:, ::-1])
    warp = random_homography(size, rng, rng.choice([0, 0.2, 0.5]))
    views = _with_noise(a, rng), _with_noise(warp_image(ImageOps.mirror(a), warp), rng)
    return Decoy(_saved(views, rng), warp @ np.array([[-1, 0, size[0]], [0, 1, 0], [0, 0, 1]]))


def featureless(kind: str, photos: Photos, rng: Rng) -> Decoy:
    size, seed = _size(rng), rng.integers(2**32)
    level, grain = rng.uniform(8, 140), rng.uniform(2, 12)
    draw: dict[str, Callable[[], np.ndarray]] = {
        "noise": lambda: rng.normal(level, grain, (*size[::-1], 1)).repeat(3, axis=2),
        "sky": lambda: _sky(size, np.random.default_rng(seed)) + 2 * smooth_noise(size, 60, rng)[..., None],
        "gravel": partial(_gravel, size, rng, 4 + grain),
    }
    return Decoy(
        _saved((_with_noise(_image(draw[kind]()), rng), _with_noise(_image(draw[kind]()), rng)), rng)
    )


def fixed_camera(photos: Photos, rng: Rng) -> Decoy:
    """Something moves or comes into view, the light changes, and some cameras add a banner."""
    size = _size(rng)
    views, covered = [ImageOps.fit(photos[0], size) for _ in "ab"], Image.new("1", size)
    extent = (np.array(size) * rng.uniform(0.2, 0.55, 2)).astype(int)
    thing, outline = photos[1].resize(extent.tolist()), Image.new("1", extent.tolist())
    ImageDraw.Draw(outline).ellipse((0, 0, *extent), 1)
    for view in views[rng.integers(2) :]:
        corner = tuple(rng.integers(size - extent).tolist())
        view.paste(thing, corner, outline)
        covered.paste(1, corner, outline)
    views = [_with_noise(_image(np.asarray(view) * rng.uniform(0.75, 1.1)), rng) for view in views]
    if rng.random() < 0.4:
        banner = OVERLAYS["banner"](size, rng)
        views = [banner.over(view, index) for index, view in enumerate(views)]
    return Decoy(_saved((views[0], views[1]), rng), np.eye(3), np.asarray(covered))


Generate = Callable[[Photos, Rng], Decoy]
NOTHING_IN_COMMON: dict[str, Generate] = {
    **{kind: partial(overlaid, kind, False) for kind in OVERLAYS},
    "wall": partial(wall, False),
    "crop rows": partial(crop_rows, False),
    **{kind: partial(featureless, kind) for kind in ("noise", "sky", "gravel")},
}
TRUE_MOTION: dict[str, Generate] = {
    **{kind: partial(overlaid, kind, True) for kind in OVERLAYS},
    "mirror": mirrored,
    "wall": partial(wall, True),
    "crop rows": partial(crop_rows, True),
    "fixed camera": fixed_camera,
}


def _size(rng: Rng) -> tuple[int, int]:
    width = int(rng.integers(420, 800))
    return width, int(width * rng.uniform(0.6, 0.9))


def _fitted(photos: Photos, size: tuple[int, int]) -> Photos:
    return ImageOps.fit(photos[0], size), ImageOps.fit(photos[1], size)


def _two_views(photo: Image.Image, size: tuple[int, int], rng: Rng) -> tuple[Photos, np.ndarray]:
    """The camera pans by up to two fifths of the frame, and may rotate and zoom a little."""
    whole = ImageOps.fit(photo, (int(1.5 * size[0]), int(1.5 * size[1])))
    if rng.random() < 0.3:  # as faint as a micrograph
        whole = _image(110 + (np.asarray(whole.convert("L").convert("RGB")) - 128.0) * rng.uniform(0.15, 0.4))
    pan = rng.uniform((0.05, 0), (0.4, 0.25)) * size
    first, second = (_shift(*(side * pan / 2 - np.array(size) / 4)) for side in rng.permutation([-1, 1]))
    second = random_homography(size, rng, rng.choice([0, 0.15])) @ second
    a, b = (warp_image(whole, one).crop((0, 0, *size)) for one in (first, second))
    return (a, b), second @ np.linalg.inv(first)


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def _sky(size: tuple[int, int], rng: Rng) -> np.ndarray:
    zenith, horizon = rng.uniform((70, 120, 190), (140, 170, 240)), rng.uniform(190, 240, 3)
    return np.linspace(zenith, horizon, size[1])[:, None].repeat(size[0], axis=1)


def _gravel(size: tuple[int, int], rng: Rng, radius: float = 9) -> np.ndarray:
    stones = np.full((*size[::-1], 3), 50, np.uint8)
    for centre in rng.uniform(0, size, (int(size[0] * size[1] / radius**2), 2)):
        corners = centre + rng.normal(0, 0.7 * radius, (8, 2))
        outline = cv2.convexHull(corners.astype(np.int32))
        cv2.fillConvexPoly(stones, outline, [rng.uniform(80, 200)] * 3, cv2.LINE_AA)
        cv2.polylines(stones, [outline], True, (50, 50, 50), 1, cv2.LINE_AA)
    return stones + 8 * smooth_noise(size, 1.5, rng)[..., None]


def _image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))


def _with_noise(image: Image.Image, rng: Rng) -> Image.Image:
    return _image(np.asarray(image) + rng.normal(0, rng.uniform(0, 3), (image.height, image.width, 1)))


def _saved(images: Photos, rng: Rng) -> Photos:
    """Half of all pairs go through JPEG, after which nothing is exactly equal or constant."""
    if rng.random() < 0.5 or images[0].has_transparency_data:
        return images
    files, quality = (io.BytesIO(), io.BytesIO()), int(rng.integers(70, 96))
    for image, file in zip(images, files, strict=True):
        image.save(file, "JPEG", quality=quality)
    return Image.open(files[0]).convert("RGB"), Image.open(files[1]).convert("RGB")
