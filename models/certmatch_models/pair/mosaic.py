"""Finding a small image in a far larger one, which is searched tile by tile at its own resolution."""

from dataclasses import replace
from itertools import product

import numpy as np
import torch

from certmatch_models.features.view import View
from certmatch_models.geometry import warp_points
from certmatch_models.pair.canvas import Canvas
from certmatch_models.pair.matches import NO_MATCHES
from certmatch_models.pair.search import FEW, THOROUGH_SIDE
from certmatch_models.pair.sift_matching import Features, sift_matches

FAR_LARGER = 4  # times the side
LONGEST, TILE, SHARED = 4200, 640, 64  # pixels; neighbouring tiles share the last
MARGIN = 0.5  # of the part that was found, on each side


def narrowed(a: View, b: View, device: torch.device) -> tuple[View, View]:
    """A crop is first sought in its mosaic, since it would vanish if all of that were shrunk."""
    return _around(a, b, device) or a, _around(b, a, device) or b


def _around(large: View, small: View, device: torch.device) -> View | None:
    """The large view with its box drawn around the small one, if it is far larger and SIFT finds that."""
    if max(large.extent) <= max(FAR_LARGER * max(small.extent), THOROUGH_SIDE):
        return None
    mosaic, crop = Canvas.of(large, device, LONGEST), Canvas.of(small, device, TILE)
    (width, height), wanted = mosaic.size, Features.of(crop.grey, np.eye(3), device)
    corners = product(*(range(0, max(side - SHARED, 1), TILE - SHARED) for side in (width, height)))
    tiles = (
        Features.of(
            mosaic.grey[y : y + TILE, x : x + TILE], np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]]), device
        )
        for x, y in corners
    )
    matches = max((sift_matches(wanted, one) for one in tiles), key=len, default=NO_MATCHES)
    if len(matches) < FEW / 2 or (plane := matches.affinity(3)) is None:
        return None
    landed = mosaic.to_image(warp_points(np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * crop.size, plane))
    margin = MARGIN * np.ptp(landed, axis=0)
    box = np.rint([landed.min(axis=0) - margin, landed.max(axis=0) + margin]).clip(
        large.box[:2], large.box[2:]
    )
    x0, y0, x1, y1 = box.ravel().tolist()
    return replace(large, box=(x0, y0, x1, y1)) if min(x1 - x0, y1 - y0) >= 2 else None
