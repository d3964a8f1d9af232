"""What a camera or a program puts on every picture, drawn at random."""

from collections.abc import Callable
from dataclasses import dataclass
from string import ascii_uppercase, digits

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from research.synthetic.textures import Rng, Size, gravel, image_of, smooth_noise, spots

Colour = tuple[int, int, int, int]
WHITE, BLACK = (255, 255, 255, 255), (0, 0, 0, 255)


@dataclass(frozen=True)
class Overlay:
    layers: tuple[Image.Image, Image.Image]  # RGBA, for a and for b: a clock may have moved on
    is_transparency: bool = False  # then what they cover is cut out

    @property
    def covered(self) -> np.ndarray:
        return np.asarray(self.layers[0].getchannel("A")) > 200

    def over(self, picture: Image.Image, index: int) -> Image.Image:
        if self.is_transparency:
            return Image.merge("RGBA", (*picture.split(), Image.fromarray(~self.covered).convert("L")))
        return Image.alpha_composite(picture.convert("RGBA"), self.layers[index]).convert("RGB")


def banner(size: Size, rng: Rng) -> Overlay:
    """A line of text, at the top or the bottom. Some let the picture show through."""
    height, (paper, ink) = int(size[1] * rng.uniform(0.05, 0.1)), _colours(rng)
    top = (size[1] - height) * int(rng.integers(2))
    paper = (*paper[:3], int(rng.choice([255, 255, 140])))
    return _written(size, (0, top, size[0], top + height), paper, ink, 1, rng)


def data_bar(size: Size, rng: Rng) -> Overlay:
    box = 0, int(size[1] * rng.uniform(0.8, 0.9)), *size
    return _written(size, box, *_colours(rng), int(rng.integers(2, 4)), rng)


def side_panel(size: Size, rng: Rng) -> Overlay:
    width = int(size[0] * rng.uniform(0.15, 0.3))
    left = (size[0] - width) * int(rng.integers(2))
    return _written(size, (left, 0, left + width, size[1]), *_colours(rng), int(rng.integers(14, 28)), rng)


def time_stamp(size: Size, rng: Rng) -> Overlay:
    """Text with nothing behind it."""
    width, height = (np.array(size) * rng.uniform((0.3, 0.05), (0.6, 0.09))).astype(int).tolist()
    left, top = (int(rng.choice([8, side - 8])) for side in (size[0] - width, size[1] - height))
    ink = WHITE if rng.random() < 0.6 else (255, 170, 0, 255)
    return _written(size, (left, top, left + width, top + height), (*ink[:3], 0), ink, 1, rng)


def watermark(size: Size, rng: Rng) -> Overlay:
    """A translucent word, once across the middle or many times."""
    layer, text, count = Image.new("RGBA", size, (*WHITE[:3], 0)), _word(rng, 8), int(rng.choice([1, 1, 3]))
    font, ink = ImageFont.load_default(size[0] / 8 / count), (*WHITE[:3], int(rng.integers(70, 180)))
    for place in (np.mgrid[:count, :count].reshape(2, -1).T + 0.5) / count * size:
        ImageDraw.Draw(layer).text(place.tolist(), text, ink, font, "mm", stroke_width=int(count == 1))
    layer = layer.rotate(rng.choice([0, 25]), Image.Resampling.BILINEAR)
    return Overlay((layer, layer))


def holes(size: Size, rng: Rng) -> Overlay:
    """Blobs or stripes with no data."""
    hidden = smooth_noise(size, rng.uniform(6, 25), rng) > rng.uniform(0.7, 1.4)
    if rng.random() < 0.25:
        y, x = np.indices(size[::-1])
        hidden = (y + 0.15 * x) % rng.uniform(40, 70) < 2 + 10 * x / size[0]
    layer = Image.new("RGBA", size, BLACK if rng.random() < 0.7 else WHITE)
    layer.putalpha(Image.fromarray(hidden))
    return Overlay((layer, layer))


def aperture(size: Size, rng: Rng) -> Overlay:
    """A round view, with a sharp or a soft rim, in a dark and noisy surround."""
    y, x = np.indices(size[::-1])
    beyond = np.hypot(x - size[0] / 2, y - size[1] / 2) - size[1] * rng.uniform(0.45, 0.6)
    alpha, level = 255 * (0.5 + beyond / rng.choice([1, 3, 10])).clip(0, 1), rng.choice([0, 4, 10])
    greys = (rng.normal(level, level / 4, alpha.shape).clip(0) for _ in "ab")
    a, b = (Image.fromarray(np.dstack([grey, grey, grey, alpha]).astype(np.uint8)) for grey in greys)
    return Overlay((a, b))


def transparency(size: Size, rng: Rng) -> Overlay:
    return Overlay(holes(size, rng).layers, is_transparency=True)


def dust(size: Size, rng: Rng) -> Overlay:
    return _tinted(
        0, spots(size, int(rng.integers(15, 150)), rng.uniform(1.5, 8), rng) * rng.uniform(0.2, 0.7)
    )


def hot_pixels(size: Size, rng: Rng) -> Overlay:
    is_hot = rng.random(size[::-1]) < np.exp(rng.uniform(-7.5, -4.5))
    return _tinted(255 if rng.random() < 0.8 else 0, is_hot * rng.uniform(0.3, 1, is_hot.shape))


def sensor_pattern(size: Size, rng: Rng) -> Overlay:
    """Each column, row and pixel has an offset of its own."""
    (width, height), (columns, rows, pixels) = size, rng.dirichlet([1, 0.5, 1]) ** 0.5
    offsets = columns * rng.normal(size=width) + rows * rng.normal(size=(height, 1))
    offsets += pixels * smooth_noise(size, rng.uniform(0.3, 1.2), rng)
    return _tinted(128 + 45 * offsets[..., None], np.full(offsets.shape, rng.uniform(0.05, 0.35)))


def scratches(size: Size, rng: Rng) -> Overlay:
    drawn = np.zeros(size[::-1], np.uint8)
    for start in rng.uniform(0, size, (rng.integers(6, 50), 2)):
        path = start + np.cumsum(rng.normal(0, 9, 2) + rng.normal(0, 6, (rng.integers(3, 20), 2)), axis=0)
        cv2.polylines(
            drawn, [path.astype(np.int32)], False, rng.uniform(90, 255), int(rng.integers(1, 3)), cv2.LINE_AA
        )
    return _tinted(rng.choice([0, 255]), drawn / 255)


def mesh(size: Size, rng: Rng) -> Overlay:
    """A fence or a graticule."""
    y, x = np.indices(size[::-1])
    turned, period = (
        (x + 1j * y) * np.exp(1j * rng.choice([0, 0.8, rng.uniform(0, 1.5)])),
        rng.uniform(18, 90),
    )
    apart = np.minimum(*(np.abs(one % period - period / 2) for one in (turned.real, turned.imag)))
    return _tinted(rng.uniform(0, 255), (rng.uniform(1, 2.5) - apart).clip(0, 1) * rng.uniform(0.5, 1))


def fringes(size: Size, rng: Rng) -> Overlay:
    """Interference in the optics, and shading."""
    waves = np.sin(rng.uniform(4, 16) * smooth_noise(size, rng.uniform(40, 120), rng))
    return _tinted(0, rng.uniform(0.04, 0.2) * (1 + waves) + 0.08 * (1 + smooth_noise(size, 90, rng)))


def reflection(size: Size, rng: Rng) -> Overlay:
    """In a window before the camera."""
    mirrored = cv2.GaussianBlur(gravel(size, rng, rng.uniform(15, 50)), (0, 0), rng.uniform(0.5, 3))
    return _tinted(1.6 * mirrored - 70, np.full(size[::-1], rng.uniform(0.12, 0.45)))


def bonnet(size: Size, rng: Rng) -> Overlay:
    """A part of the vehicle or the rig, along the bottom."""
    edge = size[1] * (rng.uniform(0.6, 0.85) + 0.05 * smooth_noise((size[0], 8), 60, rng)[0])
    return _tinted(
        gravel(size, rng, rng.uniform(8, 30)) * rng.uniform(0.4, 1, 3), np.arange(size[1])[:, None] > edge
    )


OVERLAYS: dict[str, Callable[[Size, Rng], Overlay]] = {
    draw.__name__.replace("_", " "): draw
    for draw in (
        *(banner, time_stamp, watermark, data_bar, side_panel, holes, aperture, transparency),
        *(dust, hot_pixels, sensor_pattern, scratches, mesh, fringes, reflection, bonnet),
    )
}


def _tinted(colour: np.ndarray | float, opacity: np.ndarray) -> Overlay:
    """The colour broadcasts to (height, width, 3), and the opacity (height, width) is from 0 to 1."""
    layer = image_of(np.dstack([np.broadcast_to(colour, (*opacity.shape, 3)), 255 * opacity]))
    return Overlay((layer, layer))


def _colours(rng: Rng) -> tuple[Colour, Colour]:
    """Of the paper and the ink."""
    red, green, blue = rng.integers(120, size=3).tolist()
    return [(BLACK, WHITE), (WHITE, BLACK), ((red, green, blue, 255), WHITE)][rng.integers(3)]


def _word(rng: Rng, length: int, letters: str = ascii_uppercase + digits) -> str:
    return "".join(rng.choice([*letters], length))


def _written(size: Size, box: tuple[int, ...], paper: Colour, ink: Colour, lines: int, rng: Rng) -> Overlay:
    """A panel of words, of which every fourth differs between the images."""
    extent, line = (box[2] - box[0], box[3] - box[1]), (box[3] - box[1]) / lines
    font, layers = ImageFont.load_default(0.65 * line), []
    words = [[_word(rng, int(rng.integers(3, 8))) for _ in range(12)] for _ in range(lines)]
    for _ in "ab":
        panel, layer = Image.new("RGBA", extent, paper), Image.new("RGBA", size)
        for row, fixed in enumerate(words):
            text = "  ".join(
                _word(rng, len(one), digits) if i % 4 == 3 else one for i, one in enumerate(fixed)
            )
            ImageDraw.Draw(panel).text((6, (row + 0.5) * line), text, ink, font, "lm")
        layer.paste(panel, (box[0], box[1]))
        layers.append(layer)
    return Overlay((layers[0], layers[1]))
