"""NumPy's and MATLAB's files."""

import io
import struct
import zlib
from math import prod

import numpy as np

from certmatch.keypoints.objects import MOST_POINTS, Keypoints, from_array

MAT_HEADER, MAT_COMPRESSED = 128, 15
LARGEST_VARIABLE, MOST_UNPACKED = 2**20, 2**26  # bytes
MOST_VARIABLES = 1000


def read_npy(content: bytes) -> Keypoints:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # a damaged header raises anything from SyntaxError to MemoryError
        raise ValueError(f"the .npy file cannot be read: {error}") from error
    _check_size(array.shape)
    return from_array(array)


def read_mat(content: bytes) -> Keypoints:
    """Willow's `pts_coord` (2, n), or the file's only variable."""
    from scipy.io import loadmat, whosmat

    try:
        small = _without_large_variables(content)
        variables = {name: (shape, kind) for name, shape, kind in whosmat(io.BytesIO(small))}
        is_whole = len(small) == len(content)
        name = next(iter(variables)) if len(variables) == 1 and is_whole else "pts_coord"
        if name not in variables or variables[name][1] in ("cell", "struct", "object", "sparse"):
            held = [*variables] + (
                [] if is_whole else ["what unpacks to over 1 MB, which is too many points"]
            )
            raise ValueError(f"it needs a numeric pts_coord, and holds {', '.join(held)}")
        _check_size(variables[name][0])
        array = loadmat(io.BytesIO(small), variable_names=[name])[name]
    except Exception as error:
        raise ValueError(f"the .mat file cannot be read: {error}") from error
    return from_array(array.T if name == "pts_coord" else array)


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
        size = 0
        if kind == MAT_COMPRESSED:
            size = len(zlib.decompressobj().decompress(variable[tag.size :], LARGEST_VARIABLE))
        if (unpacked := unpacked + size) > MOST_UNPACKED or len(kept) > MOST_VARIABLES:
            raise ValueError("it holds too many variables; save the points alone")
        if size < LARGEST_VARIABLE:
            kept.append(variable)
    return b"".join([*kept, content[at:]])


def _check_size(shape: tuple[int, ...]) -> None:
    if prod(max(size, 1) for size in shape) > 3 * MOST_POINTS:
        raise ValueError(f"an array of shape {shape} holds too many points")
