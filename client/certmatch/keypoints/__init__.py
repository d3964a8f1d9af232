"""Keypoint files, told apart by their content. The upload route, the client and the command line use this."""

import io
import json
import re
from math import prod

import numpy as np

from certmatch.errors import InputError
from certmatch.keypoints.documents import objects_in
from certmatch.keypoints.objects import Keypoints, from_array
from certmatch.keypoints.tables import MOST_ROWS, read_table

LISTED_OBJECTS = 20


def read_keypoints(content: bytes, choice: int | None = None, field: str = "keypoints") -> Keypoints:
    """`choice` picks one object of a file that holds several, by the number that the error lists."""
    try:
        objects = _objects(content)
    except UnicodeDecodeError as error:
        raise InputError(field, "not UTF-8 text, .npy or .mat; save it as UTF-8") from error
    except KeyError as error:
        raise InputError(field, f"the entry {error} is missing") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(field, str(error)[:400]) from error
    if not objects:
        raise InputError(field, "the file holds no keypoints")
    if choice is None and len(objects) == 1:
        return next(iter(objects.values()))
    if choice not in objects:
        listed = "; ".join(
            f"{key}: {one.description[:120]}" for key, one in list(objects.items())[:LISTED_OBJECTS]
        )
        cause = f"the file holds {len(objects)} objects" if choice is None else f"there is no object {choice}"
        raise InputError(field, f"{cause}; choose one with `object`: {listed}")
    return objects[choice]


def _objects(content: bytes) -> dict[int, Keypoints]:
    if content.startswith(b"\x93NUMPY"):
        return {0: _read_npy(content)}
    if content.startswith(b"MATLAB "):
        return {0: _read_mat(content)}
    if content.startswith(b"PK\x03\x04"):
        raise ValueError("a workbook or archive cannot be read; save the points as CSV or .npy")
    text = re.sub(r"(?m)^```\w*\r?$", "", content.decode("utf-8-sig"))  # pasted with its Markdown fence
    if not text.lstrip().startswith(("[", "{")):
        return {0: read_table(text)}
    try:
        return objects_in(json.loads(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error}") from error


def _read_npy(content: bytes) -> Keypoints:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # a damaged header raises anything from SyntaxError to MemoryError
        raise ValueError(f"the .npy file cannot be read: {error}") from error
    _check_size(array.shape)
    return from_array(array)


def _read_mat(content: bytes) -> Keypoints:
    """Willow's `pts_coord` (2, n), or the file's only variable."""
    from scipy.io import loadmat, whosmat

    try:
        variables = {name: (shape, kind) for name, shape, kind in whosmat(io.BytesIO(content))}
        name = next(iter(variables)) if len(variables) == 1 else "pts_coord"
        if name not in variables or variables[name][1] in ("cell", "struct", "object", "sparse"):
            raise ValueError(f"it needs a numeric pts_coord, and holds {', '.join(variables)}")
        _check_size(variables[name][0])
        array = loadmat(io.BytesIO(content), variable_names=[name])[name]
    except Exception as error:
        raise ValueError(f"the .mat file cannot be read: {error}") from error
    return from_array(array.T if name == "pts_coord" else array)


def _check_size(shape: tuple[int, ...]) -> None:
    if prod(max(size, 1) for size in shape) > 3 * MOST_ROWS:
        raise ValueError(f"an array of shape {shape} holds too many points")
