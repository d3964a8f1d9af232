import io
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from certmatch.cli.certify import about_the_transform, model_and_warnings
from certmatch.cli.jobs import open_client, options_from, printable
from certmatch.cli.verdicts import exit_code
from certmatch.images import displayed_size
from certmatch.outputs import check_writable
from certmatch.result import Result
from certmatch.sides import build_request
from certmatch.warping import GDAL_NODATA, blend, checkerboard, deep_pixels, no_data_in, warped, warped_deep

TIFF = (".tif", ".tiff")


def run(arguments: Namespace) -> int:
    inputs = arguments.image_a, arguments.points_a, arguments.image_b, arguments.points_b
    request = build_request(*inputs, **options_from(arguments), samples=0)
    views = {arguments.blend: blend, arguments.checkerboard: checkerboard}
    outputs = [one for one in (arguments.out, arguments.blend, arguments.checkerboard) if one]
    for index, path in enumerate(outputs):
        check_writable(path, [*filter(None, inputs), *outputs[:index]])
        if Image.registered_extensions().get(path.suffix.lower()) not in ("PNG", "TIFF", "JPEG", "WEBP"):
            raise ValueError(f"{path} must end in .png, .tif, .jpg or .webp")
    displayed_size(request.a.image, "a.image")
    deep = deep_pixels(request.a.image) if arguments.out else None
    if deep is not None:
        _check_keeps_the_depth(arguments.out, deep)

    with open_client(arguments.url) as client:
        result = client.run(request)
    print(result.model_dump_json(indent=2) if arguments.json else _as_text(result))
    if result.transform and outputs:
        laid = warped(request.a.image, result)
        if deep is not None:
            values, no_data = warped_deep(request.a.image, result), no_data_in(request.a.image)
            arguments.out.write_bytes(_deep_file(values, arguments.out, no_data))
        elif arguments.out:
            (laid.convert("RGB") if arguments.out.suffix.lower() in (".jpg", ".jpeg") else laid).save(
                arguments.out
            )
        for path in filter(None, views):
            views[path](laid, request.b.image).save(path)
    return exit_code(result)


def _as_text(result: Result) -> str:
    """Without the advice to ask for no transform, which this command cannot follow."""
    for index, one in enumerate(result.notices):
        if one.code in ("no_warp", "scene_unconfirmed"):
            result.notices[index] = one.with_facts(retry_with=None)
    return "\n".join(
        [*about_the_transform(result), printable(result.summary or ""), *model_and_warnings(result)]
    )


def _check_keeps_the_depth(out: Path, values: np.ndarray) -> None:
    fits_png = values.dtype.kind == "u" and values.dtype.itemsize == 2 and values.shape[2] <= 4
    can_write_png = fits_png and (values.shape[2] == 1 or find_spec("imagecodecs"))
    if out.suffix.lower() not in TIFF + (".png",) * bool(can_write_png):
        raise ValueError(f"a's pixels are {values.dtype.name}, which {out} would lose; let it end in .tif")


def _deep_file(values: np.ndarray, out: Path, no_data: float | None) -> bytes:
    buffer, channels = io.BytesIO(), values.shape[2]
    values = values[..., 0] if channels == 1 else values
    if out.suffix.lower() in TIFF:
        from tifffile import imwrite

        tags = [] if no_data is None else [(GDAL_NODATA, "s", 0, f"{no_data:.17g}", True)]
        photometric = "rgb" if channels >= 3 else "minisblack"
        imwrite(buffer, values, photometric=photometric, planarconfig="contig", extratags=tags)
    elif channels == 1:
        Image.fromarray(values).save(buffer, "PNG")
    else:
        from imagecodecs import png_encode

        buffer.write(png_encode(values))
    return buffer.getvalue()
