"""Rebuild examples/motorcycle from the stereo pair and true disparities that scikit-image ships."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data
from skimage.feature import corner_harris, corner_peaks

SCALE, POINTS = 0.5, 10
SLANT = (0.85, 0.1, 8, -0.06, 0.85, 35, 0.0002, 0.0001)


def main() -> None:
    folder = Path(__file__).parent / "motorcycle"
    left, right, disparity = data.stereo_motorcycle()
    corners = corner_peaks(corner_harris(left.mean(axis=2), sigma=3), min_distance=35, exclude_border=50)
    # Where the disparity jumps, the corner is an occlusion and has no true partner.
    windows = [np.nan_to_num(disparity[y - 2 : y + 3, x - 2 : x + 3], posinf=-9, nan=-9) for y, x in corners]
    smooth = [np.ptp(window) < 3 and window.min() > 0 for window in windows]
    rows, columns = corners[smooth][:POINTS].T
    order = np.random.default_rng(0).permutation(len(rows))
    sides = {
        "left": (left, np.stack([columns, rows], axis=1)),
        "right": (right, np.stack([columns - disparity[rows, columns], rows], axis=1)[order]),
    }
    for name, (pixels, points) in sides.items():
        Image.fromarray(pixels[:, :740]).reduce(2).save(folder / f"{name}.jpg", quality=85)
        (folder / f"{name}.json").write_text(json.dumps(((points + 0.5) * SCALE).round(1).tolist()) + "\n")
    # The left view at a slant, with dark for light, as another sensor might see it.
    photo = Image.open(folder / "left.jpg").convert("L")
    slanted = photo.transform(photo.size, Image.Transform.PERSPECTIVE, SLANT, Image.Resampling.BICUBIC)
    slanted.point(lambda level: 255 - level).save(folder / "slanted.jpg", quality=85)
    (folder / "truth.json").write_text(json.dumps(order.argsort().tolist()) + "\n")


if __name__ == "__main__":
    main()
