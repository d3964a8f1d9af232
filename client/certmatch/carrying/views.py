"""Image a in b's frame, in 8 bits, to look at."""

import numpy as np
from PIL import Image

from certmatch.carrying.label_images import holds_labels
from certmatch.carrying.mapping import Mapping
from certmatch.carrying.resampling import Plane, resampled
from certmatch.images import decode_image, decode_rgba
from certmatch.result import Result
from certmatch.sides import ImageSource, image_file

SQUARES = 8  # along the longer side of a checkerboard


def warped(image_a: ImageSource, result: Result) -> Image.Image:
    """As RGBA of b's size, which is transparent where a has no data. A larger copy of a comes out larger."""
    return picture_of(image_file(image_a, "a"), Mapping.of(result))


def picture_of(data: bytes, mapping: Mapping, is_labels: bool | None = None) -> Image.Image:
    image = decode_rgba(data, "a.image")
    mapping = mapping if image.size == mapping.source else mapping.from_size(image.size)
    if is_labels is None:
        is_labels = bool(holds_labels(np.asarray(image)[..., :3]))
    # With alpha multiplied in, the colour of a transparent pixel does not seep into its neighbours.
    mode = "RGBA" if is_labels else "RGBa"
    (laid,), _ = resampled([Plane(np.asarray(image.convert(mode)), is_labels, None, 0)], mapping)
    return Image.frombytes(mode, mapping.target, laid.data).convert("RGBA")


def blend(laid: Image.Image, image_b: bytes) -> Image.Image:
    """Half of each, so that a misfit shows as a ghost. `laid` is from `warped`."""
    return Image.composite(
        laid.convert("RGB"), decode_image(image_b), laid.getchannel("A").point(lambda one: one // 2)
    )


def checkerboard(laid: Image.Image, image_b: bytes) -> Image.Image:
    """Squares of each in turn, so that a misfit breaks the lines that cross them."""
    rows, columns = (np.arange(side) * SQUARES // max(laid.size) % 2 == 0 for side in laid.size[::-1])
    shown = Image.fromarray(np.asarray(laid.getchannel("A")) * (rows[:, None] == columns))
    return Image.composite(laid.convert("RGB"), decode_image(image_b), shown)
