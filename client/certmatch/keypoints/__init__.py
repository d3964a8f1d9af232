"""Keypoint files, told apart by their content. The upload route, the client and the command line use this."""

import json
import re

from certmatch.errors import InputError
from certmatch.keypoints.arrays import read_mat, read_npy
from certmatch.keypoints.choosing import choose
from certmatch.keypoints.documents import objects_in
from certmatch.keypoints.objects import Keypoints
from certmatch.keypoints.tables import read_table

MOST_CONTAINERS = 1_000_000  # in JSON, where two bytes become a hundred


def read_keypoints(content: bytes, choice: int | None = None, field: str = "keypoints") -> Keypoints:
    """`choice` picks one object of a file that holds several, by the number that the error lists."""
    return choose(read_objects(content, field), choice, field)


def read_objects(content: bytes, field: str = "keypoints") -> dict[int, Keypoints]:
    try:
        return _objects(content)
    except UnicodeDecodeError as error:
        raise InputError(field, "not UTF-8 text, .npy or .mat; save it as UTF-8") from error
    except KeyError as error:
        raise InputError(field, f"the entry {error} is missing") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(field, str(error)[:400]) from error


def _objects(content: bytes) -> dict[int, Keypoints]:
    if content.startswith(b"\x93NUMPY"):
        return {0: read_npy(content)}
    if content.startswith(b"MATLAB "):
        return {0: read_mat(content)}
    if content.startswith(b"PK\x03\x04"):
        raise ValueError("a workbook or archive cannot be read; save the points as CSV or .npy")
    text = re.sub(r"(?m)^```\w*\r?$", "", content.decode("utf-8-sig"))  # pasted with its Markdown fence
    if not text.lstrip().startswith(("[", "{")):
        return {0: read_table(text)}
    if sum(map(text.count, "[{")) > MOST_CONTAINERS:
        raise ValueError(f"the file is over the limit of {MOST_CONTAINERS} lists and objects")
    try:
        return objects_in(json.loads(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error}") from error
