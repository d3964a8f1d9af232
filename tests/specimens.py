"""One photo under several warps, which stands in for labelled specimens whose truth is exact."""

import numpy as np
from PIL import Image, ImageDraw
from skimage import data

from certmatch_models.geometry import warp_points
from certmatch_models.training.datasets.warps import random_homography, warp_image

CAT = Image.fromarray(data.chelsea()).crop((90, 0, 390, 300))
NAMES = ["left eye", "right eye", "nose", "brow", "cheek"]
POINTS = np.array([[82.0, 113], [226, 135], [172, 243], [150, 70], [95, 200]])


def specimen(seed):
    """An image, and its points as a list."""
    homography = random_homography(CAT.size, np.random.default_rng(seed), 0.25)
    return warp_image(CAT, homography), warp_points(POINTS, homography).round(2).tolist()


def insect(seed, degrees):
    """A symmetric drawing on a ground that never moves, and its two eyes, two wing tips and tail."""
    ground = Image.fromarray(data.gravel()[:240, :320] // 3 + 140).convert("RGB")
    wide, long, span = np.random.default_rng(seed).uniform(0.9, 1.1, 3) * (24, 50, 60)
    layer = Image.new("RGBA", ground.size)
    draw, eyes = ImageDraw.Draw(layer), [(160 + side * 11, 105 - long) for side in (-1, 1)]
    wings, tail = [(160 + side * span, 160) for side in (-1, 1)], (160, 150 + long)
    for tip in wings:
        draw.line([(160, 110), tip], "sienna", 14)
    draw.line([(160, 120), tail], "black", 8)
    draw.ellipse((160 - wide, 120 - long, 160 + wide, 120 + long), "#223")
    draw.circle((160, 108 - long), 19, "#442")
    for eye in eyes:
        draw.circle(eye, 4, "white")
    layer = layer.rotate(degrees, Image.Resampling.BICUBIC)
    ground.paste(layer, mask=layer)
    places = (np.array([*eyes, *wings, tail]) - (160, 120)) @ [1, 1j] * np.exp(-1j * np.radians(degrees))
    return ground, (np.c_[places.real, places.imag] + (160, 120)).tolist()


def misses(result, truth):
    return np.array([np.linalg.norm(np.subtract(one.point_b, truth[one.a])) for one in result.transferred])
