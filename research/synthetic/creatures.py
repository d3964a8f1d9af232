"""Drawn animals before a fixed camera. Their pictures look much alike, though their limbs move and cross."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy.ndimage import gaussian_filter

from certmatch_models.training.datasets.instances import Instance

SIZE, MIDDLE = 320, 160 + 160j  # pixels


def creatures(seed: int, count: int, folder: Path) -> list[Instance]:
    """Of one kind, from above for an even seed and else from the side. The pictures go into the folder."""
    rng, from_above = np.random.default_rng(seed), seed % 2 == 0
    pairs, length, width, bone = (
        rng.integers(2, 4),
        rng.uniform(60, 90),
        rng.uniform(18, 32),
        rng.uniform(25, 42),
    )
    ground, fur = (
        _texture(rng, one) for one in rng.permutation([rng.uniform(30, 80), rng.uniform(110, 200)])
    )
    hips = [(along, side) for along in np.linspace(-0.45, 0.5, pairs) * length for side in (-1, 1)]
    made = []
    for index in range(count):
        turn = rng.uniform(0.9, 1.1) * np.exp(1j * rng.normal(0, 0.15))
        outline = np.exp(np.linspace(0, 2j * np.pi))
        tail = -length + np.cumsum([0, *-25 * np.exp(1j * np.cumsum(rng.normal(0, 0.3, 2)))])
        lines = [tail]
        for along, side in hips:
            down = side if from_above else 1
            bones = bone * 1j * down * np.exp(1j * np.cumsum(rng.normal(0, 0.6, 2)))
            lines.append(along + 0.7j * width * down + np.cumsum([0, *bones]))
        body, head = length * outline.real + 1j * width * outline.imag, length + 0.7 * width * outline
        mask = Image.new("L", ground.size)
        draw = ImageDraw.Draw(mask)
        for line in lines:
            draw.line(_pixels(line * turn).ravel().tolist(), int(rng.uniform(120, 255)), 7, "curve")
        for part in (body, head):
            draw.polygon(_pixels(part * turn).ravel().tolist(), 255)
        picture = Image.composite(
            fur.rotate(rng.uniform(0, 360), fillcolor=fur.getpixel((9, 9))), ground, mask
        )
        picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 2))).save(
            path := folder / f"{seed}_{index}.png"
        )
        points = np.concatenate([head[:1], tail[:2], *(one[1:] for one in lines[1:])])
        made.append(
            Instance(f"creature {seed}", path, _pixels(points * turn) + rng.normal(0, 1, (len(points), 2)))
        )
    return made


def _pixels(places: np.ndarray) -> np.ndarray:
    return np.column_stack([(places + MIDDLE).real, (places + MIDDLE).imag])


def _texture(rng: np.random.Generator, grey: float) -> Image.Image:
    noise = gaussian_filter(rng.normal(size=(SIZE, SIZE, 1)), rng.uniform(1.5, 6))
    return Image.fromarray(
        (grey * rng.uniform(0.8, 1.2, 3) + 10 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    )
