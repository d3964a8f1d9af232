"""MATLAB's files, up to version 7."""

import io
import struct
import zlib

from certmatch.keypoints.objects import Objects
from certmatch.keypoints.readers.arrays import LARGEST_VARIABLE, check_size, from_array
from certmatch.keypoints.source import Source

MAT_HEADER, MAT_COMPRESSED = 128, 15
MOST_VARIABLES, MOST_UNPACKED = 1000, 2**26  # the second in bytes
NUMERIC_CLASSES, COMPLEX = range(6, 16), 0x800  # in a variable's flags
NUMERIC_KINDS = ("double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
NUMBER_TYPES = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13)


def read_mat(source: Source) -> Objects | None:
    """Willow's `pts_coord` (2, n), or the file's only variable."""
    content = source.content
    if not content.startswith(b"MATLAB ") or content.startswith(b"MATLAB 7.3"):
        return None
    from scipy.io import loadmat, whosmat

    try:
        small = _without_large_variables(content)
        variables = {
            name: (shape, kind) for name, shape, kind in whosmat(io.BytesIO(small))[::-1]
        }  # the first is loaded
        is_whole = len(small) == len(content)
        name = next(iter(variables)) if len(variables) == 1 and is_whole else "pts_coord"
        if name not in variables or variables[name][1] not in NUMERIC_KINDS:
            held = [*variables] + (
                [] if is_whole else ["what unpacks to over 1 MB, which is too many points"]
            )
            raise ValueError(f"it needs a numeric pts_coord, and holds {', '.join(held)}")
        check_size(variables[name][0])
        array = loadmat(io.BytesIO(small), variable_names=[name])[name]
    except Exception as error:
        raise ValueError(f"the .mat file cannot be read: {error}") from error
    return from_array(array.T if name == "pts_coord" else array, source.is_stated)


def _without_large_variables(content: bytes) -> bytes:
    """SciPy unpacks all that a variable holds, whatever shape it declares."""
    from scipy.io.matlab import matfile_version

    if matfile_version(io.BytesIO(content))[0] != 1:
        return content
    tag = struct.Struct("<II" if content[MAT_HEADER - 2 : MAT_HEADER] == b"IM" else ">II")
    kept, at, unpacked = [content[:MAT_HEADER]], MAT_HEADER, 0
    while at + tag.size <= len(content):
        kind, length = tag.unpack_from(content, at)
        variable = content[at : (at := at + tag.size + length)]
        size, matrix = 0, variable
        if kind == MAT_COMPRESSED:
            size = len(matrix := zlib.decompressobj().decompress(variable[tag.size :], LARGEST_VARIABLE))
        if (unpacked := unpacked + size) > MOST_UNPACKED or len(kept) > MOST_VARIABLES:
            raise ValueError("it holds too many variables; save the points alone")
        if size < LARGEST_VARIABLE:
            _check_numbers(matrix, tag)
            kept.append(variable)
    return b"".join([*kept, content[at:]])


def _check_numbers(matrix: bytes, tag: struct.Struct) -> None:
    """SciPy looks up the type of a variable's numbers unchecked, and a damaged one ends the process."""
    flags, at = tag.unpack_from(matrix, 2 * tag.size)[0], 3 * tag.size
    if flags & 0xFF not in NUMERIC_CLASSES:
        return
    for part in ("shape", "name", "numbers", "numbers")[: 4 if flags & COMPLEX else 3]:
        kind, length = tag.unpack_from(matrix, at)
        is_short = kind >> 16  # then the tag holds its length and its content too
        if part == "numbers" and kind & 0xFFFF not in NUMBER_TYPES:
            raise ValueError("a variable is damaged")
        at += tag.size if is_short else tag.size + length + -length % tag.size
