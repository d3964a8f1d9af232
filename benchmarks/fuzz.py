"""Fuzzes the keypoint readers with atheris, which is not among the dependencies. Only `InputError` may come.

python -m benchmarks.fuzz build/corpus tests/client/cases -max_total_time=240
"""

import io
import sys
from contextlib import suppress

import atheris
from PIL import Image

with atheris.instrument_imports(include=["certmatch"]):
    from certmatch.checks import check_side
    from certmatch.errors import InputError
    from certmatch.keypoints import read_objects
    from certmatch.keypoints.choosing import choose
    from certmatch.keypoints.formats import FORMATS
    from certmatch.request import SideOptions
    from certmatch.sides import side_from_file

SIZE = (400, 300)
Image.new("L", SIZE).save(IMAGE := io.BytesIO(), "PNG")


def read(content: bytes) -> None:
    for stated in (None, [*FORMATS][len(content) % len(FORMATS)]):
        try:
            objects = read_objects(content, stated=stated)
            with suppress(InputError):
                choose(objects, None, "keypoints", "bird.png", "bird.txt")
            found = choose(objects, next(iter(objects), None), "keypoints")
            side, reading = side_from_file(IMAGE.getvalue(), found, SideOptions(), "a")
            check_side(side, SIZE, "a")
            if reading:
                reading.model_dump_json()
        except InputError as error:
            str(error).encode()


if __name__ == "__main__":
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
