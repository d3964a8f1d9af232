"""NumPy's arrays and their files."""

import io
import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from certmatch.keypoints.bare_numbers import from_rows, third_column
from certmatch.keypoints.objects import MOST_POINTS, Objects, left_out, numbered, shortened
from certmatch.keypoints.readers.plain_json import LISTS, objects_in
from certmatch.keypoints.source import Source

LARGEST_VARIABLE = 2**20  # bytes
MOST_ARRAYS = 32
NPY = b"\x93NUMPY"


def from_array(array: np.ndarray, is_stated: bool) -> Objects:
    """(n, 2), (2, n), OpenCV's (n, 1, 2), or a detector's (objects, n, 2), each perhaps with a third column
    of flags. (2, 2) is two rows of x, y."""
    if array.dtype.names:
        return objects_in({name: array[name].tolist() for name in array.dtype.names}, is_stated)
    if array.dtype.kind not in "fiu":
        raise ValueError(f"the array holds {array.dtype}, not numbers")
    shape = array.shape
    while array.ndim > 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 3 and array.shape[1] == 1:
        array = array[:, 0]
    # MATLAB and R stack specimens along the last axis.
    if array.ndim == 3 and array.shape[2] in (2, 3) and (array.shape[1] > 2 or len(array) == 1):
        return numbered(from_rows(_rows(one), is_stated, is_predicted=True) for one in array)
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    has_two_long_rows = array.ndim == 2 and len(array) == 2 and array.shape[1] > 2
    if has_two_long_rows and (array.shape[1] > 3 or not third_column(array.tolist())):
        array = array.T
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ValueError(f"an array of shape {shape} is not one object's points; save it as (n, 2)")
    return {0: from_rows(_rows(array), is_stated)}


def _rows(array: np.ndarray) -> list[list[float] | None]:
    """A point is missing if a masked array hides any of its numbers."""
    return [None if None in row else row for row in array.tolist()]


def read_npy(source: Source) -> Objects | None:
    return from_array(_loaded(source.content), source.is_stated) if source.content.startswith(NPY) else None


def read_npz(source: Source) -> Objects | None:
    """Its arrays are read as the fields of JSON are. `keypoints0` and `keypoints1` are two objects."""
    if not (source.content.startswith(b"PK\x03\x04") and b".npy" in source.content[:1024]):
        return None
    arrays, unread = _unzipped(source.content)
    named = [name for name in arrays if re.sub(r"(_?\d|_[ab])$", "", name.lower()) in (*LISTS, "mkpts")]
    if not named and not {"x", "y"} <= {name.lower() for name in arrays}:
        if len(arrays) != 1 or unread:
            raise ValueError(
                f"name the points' array `keypoints`; it holds {shortened(', '.join([*arrays, *unread]))}"
            )
        named = list(arrays)
    if len(named) > 1 or len(arrays) == 1:
        notes = left_out("arrays", [name for name in (*arrays, *unread) if name not in named])
        return numbered(
            replace(one, name=shortened(name)).noting(*notes)
            for name in named
            for one in from_array(arrays[name], source.is_stated).values()
        )
    document: dict[str, Any] = {name: array.tolist() for name, array in arrays.items() if name not in named}
    if named:
        points = arrays[named[0]]
        is_turned = points.ndim == 2 and len(points) == 2 and points.shape[1] > 3
        document["keypoints"] = (points.T if is_turned else points).tolist()
    return objects_in(document | dict.fromkeys(unread), source.is_stated)


def _unzipped(content: bytes) -> tuple[dict[str, np.ndarray], list[str]]:
    """The arrays that could hold points or their flags, and the names of the others, such as descriptors."""
    arrays, unread = {}, []
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if len(members := archive.infolist()) > MOST_ARRAYS:
                raise ValueError(f"it is over the limit of {MOST_ARRAYS} arrays")
            for member in members:
                name = member.filename.removesuffix(".npy")
                with suppress(ValueError), archive.open(member) as file:
                    if member.file_size <= LARGEST_VARIABLE and member.compress_type in (0, 8):
                        arrays[name] = _loaded(file.read(LARGEST_VARIABLE))
                unread += [name] * (name not in arrays)
    except Exception as error:
        raise ValueError(f"the .npz file cannot be read: {error}") from error
    return arrays, unread


def _loaded(content: bytes) -> np.ndarray:
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # a damaged header raises anything from SyntaxError to MemoryError
        raise ValueError(f"the .npy file cannot be read: {error}") from error
    check_size(array.shape)
    return array


def check_size(shape: tuple[int, ...]) -> None:
    if prod(max(size, 1) for size in shape) > 3 * MOST_POINTS:
        raise ValueError(f"an array of shape {shape} holds too many points")
