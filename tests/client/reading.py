"""A keypoint file through all that a job's would pass, on an image of the writers' size."""

import json

import numpy as np
from PIL import Image

from certmatch.checks import check_side
from certmatch.sides import build_request
from tests.client.writers import SIZE
from tests.helpers import encoded

IMAGE = encoded(Image.new("L", SIZE))
POINTS = [(60, 45), (220, 75), (340, 120), (280, 240), (140, 210), (40, 150)]
SECOND = [(x + 10, y + 5) for x, y in POINTS]
WITHOUT_THE_THIRD = [*POINTS[:2], None, *POINTS[3:]]


def read(content, **options):
    """Its side, and how it was read. A list or a dict is written as JSON."""
    content = json.dumps(content) if isinstance(content, list | dict) else content
    request = build_request(
        IMAGE, content.encode() if isinstance(content, str) else content, IMAGE, a=options
    )
    check_side(request.a, SIZE, "a")
    return request.a, request.readings["a"]


def as_array(points):
    return np.array([one or (np.nan, np.nan) for one in points], dtype=float)
