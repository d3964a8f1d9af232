"""Synthetic pairs that tempt a wrong match, and true pairs that look much like them.

The verdict on a pair is fitted to these. To mend a wrong verdict, add its kind to `KINDS` and fit again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.special import expit

from certmatch_models.geometry import inside, warp_points
from certmatch_models.training.datasets.warps import random_homography, warp_image
from research.synthetic.degradations import DEGRADATIONS, through_jpeg
from research.synthetic.overlays import OVERLAYS
from research.synthetic.textures import Rng, gravel, image_of, sky, smooth_noise, sparse_field, spots

Photos = tuple[Image.Image, Image.Image]
"""Of two different kinds of thing."""


@dataclass(frozen=True)
class Decoy:
    images: tuple[Image.Image, Image.Image]
    homography: np.ndarray | None = None  # (3, 3) from a to b; None if they have nothing in common
    covered: np.ndarray | None = None  # (height, width) on a: where it shows something other than the scene
    covered_on_b: np.ndarray | None = None
    bend: np.ndarray | None = None  # (height, width, 2) on a, which is added before the homography
    has_own_motion: bool = False  # what covers it is real, so a match on that is not wrong

    def truth(self, points: np.ndarray) -> np.ndarray:
        """Where the scene at points (k, 2) of a lies on b, seen or not. NaN with nothing in common."""
        if self.homography is None:
            return points * np.nan
        return warp_points(points if self.bend is None else points + _at(self.bend, points), self.homography)

    def shows(self, points: np.ndarray) -> np.ndarray:
        """At which points (k, 2) of a the scene is seen."""
        return inside(points, self.images[0].size) & (self.covered is None or ~_at(self.covered, points))

    def is_known(self, points: np.ndarray) -> np.ndarray:
        """At which points (k, 2) of a an answer can be judged."""
        return self.shows(points) | (not self.has_own_motion)

    def seen_truth(self, points: np.ndarray) -> np.ndarray:
        """As `truth`, but NaN unless both images show the scene there."""
        ends = self.truth(points)
        is_seen = self.shows(points) & inside(ends, self.images[1].size)
        if self.covered_on_b is not None:
            is_seen &= ~_at(self.covered_on_b, np.nan_to_num(ends))
        return np.where(is_seen[:, None], ends, np.nan)


Generate = Callable[[Photos, Rng], Decoy]


def moved(photos: Photos, rng: Rng) -> Decoy:
    """The camera drifts a little, or pans by up to two fifths of the frame. It may rotate and zoom too."""
    size = _size(rng)
    whole = _scenes(photos, (int(1.5 * size[0]), int(1.5 * size[1])), rng)[0]
    pan = rng.uniform((0.05, 0), (0.4, 0.25)) * size if rng.random() < 0.5 else rng.uniform((5, 0), 30)
    pan = pan * rng.choice([-1, 1], 2) if rng.random() < 0.7 else pan[::-1] * 0.6
    first, second = (_shift(*(side * pan / 2 - np.array(size) / 4)) for side in (-1, 1))
    second = random_homography(size, rng, rng.choice([0, 0, 0.04, 0.15])) @ second
    a, b = (warp_image(whole, one).crop((0, 0, *size)) for one in (first, second))
    return Decoy((a, b), second @ np.linalg.inv(first))


def aligned(photos: Photos, rng: Rng) -> Decoy:
    """The camera stands still, or all but."""
    size = _size(rng)
    whole, shift = (
        _scenes(photos, (size[0] + 8, size[1] + 8), rng)[0],
        rng.uniform(-2, 2, 2) * rng.integers(2),
    )
    a, b = (warp_image(whole, _shift(*(one - 4))).crop((0, 0, *size)) for one in (0 * shift, shift))
    return Decoy((a, b), _shift(*shift))


def unrelated(photos: Photos, rng: Rng) -> Decoy:
    return Decoy(_scenes(photos, _size(rng), rng))


def overlaid(kind: str, views: Generate, photos: Photos, rng: Rng) -> Decoy:
    plain = views(photos, rng)
    size, homography = plain.images[0].size, plain.homography
    overlay = OVERLAYS[kind](size, rng)
    a, b = (overlay.over(_with_noise(view, rng), index) for index, view in enumerate(plain.images))
    left, top = rng.integers(5, 40, 2).tolist() if rng.random() < 0.15 else (0, 0)
    # If b was cropped later, the overlay lies elsewhere on it.
    homography = None if homography is None else _shift(-left, -top) @ homography
    b, covered = b.crop((left, top, *size)), Image.fromarray(overlay.covered[top:, left:])
    if rng.random() < 0.1:  # or resized
        smaller = np.rint(np.multiply(b.size, rng.uniform(0.6, 0.9))).astype(int).tolist()
        homography = None if homography is None else np.diag([*np.divide(smaller, b.size), 1]) @ homography
        b, covered = b.resize(smaller), covered.resize(smaller)
    return Decoy(_saved((a, b), rng), homography, overlay.covered, np.asarray(covered))


def degraded(kind: str | None, views: Generate, photos: Photos, rng: Rng) -> Decoy:
    plain = views(photos, rng)
    pixels = np.asarray(plain.images[0], float), np.asarray(plain.images[1], float)
    step = int(rng.choice([-1, 1]))
    first, second = pixels[::step]
    a, b = (DEGRADATIONS[kind]((first, second), rng) if kind else (first, second))[::step]
    return replace(plain, images=_saved((_with_noise(image_of(a), rng), _with_noise(image_of(b), rng)), rng))


def bent(photos: Photos, rng: Rng) -> Decoy:
    """As by a lens or a rolling shutter."""
    plain = degraded(rng.choice([None, "other sensor"]), moved, photos, rng)  # type: ignore[arg-type]
    return _bent(plain, np.exp(rng.uniform(-0.5, 2)), rng)


def _bent(plain: Decoy, amplitude: float, rng: Rng) -> Decoy:
    size = plain.images[0].size
    return _displaced(
        plain, np.dstack([amplitude * smooth_noise(size, rng.uniform(50, 150), rng) for _ in "xy"])
    )


def _displaced(plain: Decoy, bend: np.ndarray) -> Decoy:
    source = (np.dstack([*np.indices(bend.shape[:2])[::-1]]) + bend).astype(np.float32)
    a = cv2.remap(np.asarray(plain.images[0]), source, None, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)
    return replace(plain, images=(Image.fromarray(a), plain.images[1]), bend=bend)


def parallax(photos: Photos, rng: Rng) -> Decoy:
    """A stereo pair: things at several depths, on a floor. No homography describes it."""
    size = _size(rng)
    plain = Decoy((ImageOps.fit(photos[0], size), _with_noise(ImageOps.fit(photos[0], size), rng)), np.eye(3))
    depth = np.linspace(0, rng.uniform(0, 0.8), size[1])[:, None] + 0.03 * smooth_noise(size, 60, rng)
    for nearness in rng.uniform(0.2, 1, rng.integers(2, 5)):
        is_thing = smooth_noise(size, rng.uniform(25, 70), rng) > rng.uniform(0.3, 1)
        depth = np.maximum(depth, is_thing * (nearness + 0.05 * smooth_noise(size, 40, rng)))
    disparity = (depth + rng.uniform(0, 0.6)) * size[0] * rng.uniform(0.015, 0.08) * rng.choice([-1, 1])
    return _displaced(plain, disparity[..., None] * (1, 0))


def slices(photos: Photos, rng: Rng) -> Decoy:
    """Only the coarser structure is the same. Each has its own grain and colours, and one is bent."""
    plain, blur, grain = moved(photos, rng), rng.uniform(1.5, 5), rng.uniform(0.8, 2)
    size, stained = plain.images[0].size, []
    for view in plain.images:
        density = cv2.GaussianBlur(np.asarray(view.convert("L"), float), (0, 0), blur)
        density = (density - density.mean()) / (density.std() + 1)
        density += rng.uniform(0.15, 0.5) * smooth_noise(size, grain, rng)
        stained.append(image_of(245 - expit(2 * density)[..., None] * rng.uniform(40, 180, 3)))
    return _bent(replace(plain, images=(stained[0], stained[1])), rng.uniform(2, 9), rng)


def cropped(photos: Photos, rng: Rng) -> Decoy:
    """One is a small part of the other, at its own scale or enlarged."""
    whole, zoom = _scenes(photos, _size(rng), rng)[0], rng.choice([1, rng.uniform(1, 2.5)])
    extent = np.multiply(whole.size, rng.uniform(0.25, 0.6))
    to_part = np.diag([zoom, zoom, 1]) @ _shift(*np.negative(rng.integers((whole.size - extent).astype(int))))
    width, height = np.minimum(zoom * extent, whole.size)
    part = _with_noise(warp_image(whole, to_part).crop((0, 0, width, height)), rng)
    return (
        Decoy((whole, part), to_part) if rng.random() < 0.5 else Decoy((part, whole), np.linalg.inv(to_part))
    )


def occluded(views: Generate, photos: Photos, rng: Rng) -> Decoy:
    """Up to half of b lies behind something, blank or not."""
    plain = degraded(None, views, photos, rng)
    b, covered = plain.images[1].copy(), Image.new("1", plain.images[1].size)
    extent = np.minimum(np.multiply(b.size, rng.permutation(rng.uniform((0.2, 0.3), (0.55, 1.3)))), b.size)
    corner = rng.uniform(-0.3, 1.3, 2).clip(0, 1) * (b.size - extent)
    x0, y0, x1, y1 = np.concatenate([corner, corner + extent]).astype(int).tolist()
    thing = photos[1] if rng.random() < 0.6 else photos[1].resize((1, 1))
    b.paste(thing.resize((x1 - x0, y1 - y0)), (x0, y0))
    covered.paste(1, (x0, y0, x1, y1))
    return replace(plain, images=(plain.images[0], b), covered_on_b=np.asarray(covered))


def blank(photos: Photos, rng: Rng) -> Decoy:
    """A dropped frame, or a placeholder of a few pixels."""
    a, size = ImageOps.fit(photos[0], _size(rng)), _size(rng) if rng.random() < 0.7 else (3, 3)
    b = Image.new("RGB", size, (int(rng.choice([0, 255, int(rng.integers(256))])),) * 3)
    return Decoy([(a, b), (b, a), (b, b)][rng.integers(3)])


def tiles(photos: Photos, rng: Rng) -> Decoy:
    """Nothing but one tile, with a few marks or none."""
    tile = photos[0].resize(rng.integers(20, 100, 2).tolist())
    pixels = np.tile(np.asarray(tile, float), (900 // tile.height + 1, 1200 // tile.width + 1, 1))[
        :900, :1200
    ]
    marks = spots((1200, 900), int(rng.choice([0, 0, 10, 60])), rng.uniform(4, 14), rng)
    return degraded(None, partial(_views_of, image_of(pixels * (1 - marks[..., None]))), photos, rng)


def stripes(photos: Photos, rng: Rng) -> Decoy:
    """They fix the motion across them alone."""
    row = cv2.resize(np.asarray(photos[0], float)[photos[0].height // 2][None], (1700, 1700))
    whole = image_of(row).rotate(rng.choice([0, 90, rng.uniform(0, 180)]), Image.Resampling.BICUBIC)
    return degraded(None, partial(_views_of, whole.crop((250, 400, 1450, 1300))), photos, rng)


def rosette(photos: Photos, rng: Rng) -> Decoy:
    """One sector several times over, as a gear or a flower has, with a few marks or none."""
    side, sectors = _size(rng)[1], int(rng.integers(2, 9))
    y, x = np.indices((side, side)) - (side - 1) / 2
    radius, angle = np.hypot(x, y) / side * 2, np.arctan2(y, x) * sectors / (2 * np.pi) % 1
    source = (np.dstack([radius, angle]) * photos[0].size).astype(np.float32)
    pixels = cv2.remap(np.asarray(photos[0], float), source, None, cv2.INTER_LINEAR)
    a = image_of(pixels * (1 - spots((side, side), int(rng.choice([0, 0, 5, 20])), 7, rng)[..., None]))
    turn = np.vstack([cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(0, 360), 1), [0, 0, 1]])
    return Decoy(_saved((_with_noise(a, rng), _with_noise(warp_image(a, turn), rng)), rng), turn)


def wall(overlaps: bool, photos: Photos, rng: Rng) -> Decoy:
    """Two parts of a wall of one tile, under a sky, and above ground that never repeats."""
    (width, height), tile = _size(rng), rng.integers(40, 110, 2)
    shift = int(width * (rng.uniform(0.3, 0.83) if overlaps else rng.uniform(1.05, 1.5)))
    top, bottom = (int(height * rng.uniform(*shares)) for shares in ((0.05, 0.3), (0.7, 0.87)))
    whole = sky((width + shift, height), rng)
    tiles = np.tile(
        np.asarray(photos[0].resize(tile.tolist())), (*((height, width + shift) // tile[::-1] + 1), 1)
    )
    whole[top:bottom] = tiles[: bottom - top, : width + shift]
    whole[bottom:] = gravel((width + shift, height - bottom), rng)
    a, b = (_with_noise(image_of(whole[:, left : left + width]), rng) for left in (0, shift))
    return Decoy(_saved((a, b), rng), _shift(-shift, 0) if overlaps else None)


def crop_rows(overlaps: bool, photos: Photos, rng: Rng) -> Decoy:
    """Plants on a grid, each a little different, in one field or in two."""
    (width, height), (across, down) = _size(rng), rng.uniform((18, 35), (34, 60))
    shift = int(width * (rng.uniform(0.1, 0.5) if overlaps else 1.2))
    soil = image_of((130, 100, 70) + 12 * smooth_noise((width + shift, height), 4, rng)[..., None])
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
    a = image_of(own * photo + (1 - own) * photo[:, ::-1])
    warp = random_homography(size, rng, rng.choice([0, 0.2, 0.5]))
    views = _with_noise(a, rng), _with_noise(warp_image(ImageOps.mirror(a), warp), rng)
    return Decoy(_saved(views, rng), warp @ np.array([[-1, 0, size[0]], [0, 1, 0], [0, 0, 1]]))


def featureless(kind: str, photos: Photos, rng: Rng) -> Decoy:
    size, seed = _size(rng), rng.integers(2**32)
    level, grain = rng.uniform(8, 140), rng.uniform(2, 12)
    draw: dict[str, Callable[[], np.ndarray]] = {
        "noise": lambda: rng.normal(level, grain, (*size[::-1], 1)).repeat(3, axis=2),
        "sky": lambda: sky(size, np.random.default_rng(seed)) + 2 * smooth_noise(size, 60, rng)[..., None],
        "gravel": partial(gravel, size, rng, 4 + grain),
    }
    return Decoy(
        _saved((_with_noise(image_of(draw[kind]()), rng), _with_noise(image_of(draw[kind]()), rng)), rng)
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
    views = [_with_noise(image_of(np.asarray(view) * rng.uniform(0.75, 1.1)), rng) for view in views]
    if rng.random() < 0.4:
        banner = OVERLAYS["banner"](size, rng)
        views = [banner.over(view, index) for index, view in enumerate(views)]
    return Decoy(_saved((views[0], views[1]), rng), np.eye(3), np.asarray(covered), has_own_motion=True)


def carried(count: int, views: Generate, photos: Photos, rng: Rng) -> Decoy:
    """The same things lie elsewhere on b: one large one such as a colour card, or a swarm of small ones."""
    plain = views(photos, rng)
    images, size = [one.copy() for one in plain.images], np.array(plain.images[0].size)
    covered = [Image.new("1", plain.images[0].size) for _ in "ab"]
    extent = (size * rng.uniform(0.2, 0.5, 2) / count**0.5).astype(int)
    drift = rng.uniform(10, 150 / count**0.3, 2) * rng.choice([-1, 1], 2)
    card = image_of(gravel(plain.images[0].size, rng, rng.uniform(8, 30)) * rng.uniform(0.5, 1.8, 3))
    angle = rng.choice([0, rng.uniform(-30, 30)])
    for corner in rng.uniform(0, size - extent, (count, 2)):
        thing = card.crop((*corner, *corner + extent)).convert("RGBA")
        for side, one in enumerate((thing, thing.rotate(angle, Image.Resampling.BICUBIC, expand=True))):
            place = tuple((corner + (side - 0.5) * drift).astype(int).tolist())
            images[side].paste(one, place, one)
            covered[side].paste(1, place, one)
    noisy = _with_noise(images[0], rng), _with_noise(images[1], rng)
    return Decoy(
        _saved(noisy, rng),
        plain.homography,
        np.asarray(covered[0]),
        np.asarray(covered[1]),
        has_own_motion=True,
    )


CARRIED = {"card": 1, "swarm": 12}
NOTHING_IN_COMMON: dict[str, Generate] = {
    **{kind: partial(overlaid, kind, unrelated) for kind in OVERLAYS},
    **{kind: partial(degraded, kind, unrelated) for kind in ("compression", "shadows", "clouds", "rain")},
    "wall": partial(wall, False),
    "crop rows": partial(crop_rows, False),
    **{kind: partial(featureless, kind) for kind in ("noise", "sky", "gravel")},
    "blank": blank,
}
TRUE_MOTION: dict[str, Generate] = {
    **{kind: partial(overlaid, kind, moved) for kind in OVERLAYS},
    **{kind: partial(degraded, kind, moved) for kind in DEGRADATIONS},
    **{kind: partial(carried, count, moved) for kind, count in CARRIED.items()},
    "mirror": mirrored,
    "wall": partial(wall, True),
    "crop rows": partial(crop_rows, True),
    **{"tiles": tiles, "stripes": stripes, "rosette": rosette, "bend": bent},
    **{"slices": slices, "crop": cropped, "occlusion": partial(occluded, moved)},
}
NO_MOTION: dict[str, Generate] = {
    **{kind: partial(overlaid, kind, aligned) for kind in OVERLAYS},
    **{kind: partial(degraded, kind, aligned) for kind in DEGRADATIONS},
    **{kind: partial(carried, count, aligned) for kind, count in CARRIED.items()},
    "occlusion": partial(occluded, aligned),
    "fixed camera": fixed_camera,
}
KINDS: dict[str, list[Generate]] = {
    kind: [one[kind] for one in (TRUE_MOTION, NOTHING_IN_COMMON, TRUE_MOTION, NO_MOTION) if kind in one]
    for kind in NOTHING_IN_COMMON | TRUE_MOTION | NO_MOTION
}
"""Each kind's variants, to be drawn in turn."""
COMMON = {"banner", "time stamp", "watermark", "data bar", "side panel", "holes", "aperture", "transparency"}
COMMON |= {"mirror", "wall", "crop rows", "fixed camera", "crop", "occlusion"}
"""The kinds that callers meet every day. They weigh more in the fit."""


def _size(rng: Rng) -> tuple[int, int]:
    width = int(rng.integers(320, 720))
    return width, int(width * rng.uniform(0.6, 1))


def _scenes(photos: Photos, size: tuple[int, int], rng: Rng) -> Photos:
    """Two of one style: the photos, the same as faint as a micrograph, or halves of a sparse field."""
    if (style := rng.random()) < 0.25:
        field = image_of(sparse_field((2 * size[0], size[1]), rng))
        return field.crop((0, 0, *size)), field.crop((size[0], 0, *field.size))
    a, b = (ImageOps.fit(one, size) for one in photos)
    if style < 0.45:
        contrast = rng.uniform(0.15, 0.4)
        a, b = (
            image_of(110 + (np.asarray(one.convert("L").convert("RGB")) - 128.0) * contrast) for one in (a, b)
        )
    return a, b


def _views_of(whole: Image.Image, photos: Photos, rng: Rng) -> Decoy:
    """Two windows on a picture of 1200 x 900."""
    size, shift = _size(rng), rng.uniform(-80, 80, 2)
    first, second = (
        _shift(-200, -90),
        random_homography(size, rng, rng.choice([0, 0.06])) @ _shift(*shift - (200, 90)),
    )
    a, b = (warp_image(whole, one).crop((0, 0, *size)) for one in (first, second))
    return Decoy((a, b), second @ np.linalg.inv(first))


def _at(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    x, y = points.clip(0, np.array(pixels.shape[1::-1]) - 1).astype(int).T
    return np.asarray(pixels[y, x])


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def _with_noise(image: Image.Image, rng: Rng) -> Image.Image:
    return image_of(np.asarray(image) + rng.normal(0, rng.uniform(0, 3), (image.height, image.width, 1)))


def _saved(images: Photos, rng: Rng) -> Photos:
    """Half of all pairs go through JPEG, after which nothing is exactly equal or constant."""
    if rng.random() < 0.5 or images[0].has_transparency_data:
        return images
    quality = int(rng.integers(70, 96))
    return through_jpeg(images[0], quality), through_jpeg(images[1], quality)
