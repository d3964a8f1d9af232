"""How kernels are compiled. They allocate nothing and check no bounds, so Python hands them every buffer."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

PACKAGE = Path(__file__).parents[1]
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
# Numba's cache watches only a kernel's own file, and not those whose functions and constants it takes in.
SOURCES = "fused/**/*.py", "matchers/otgm/*.py", "matchers/transport.py"
VERSION = hashlib.sha256(
    b"".join(path.read_bytes() for pattern in SOURCES for path in sorted(PACKAGE.glob(pattern)))
).hexdigest()[:12]


def part(function: Callable[..., Any]) -> Any:
    """Called from kernels only."""
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """Called from Python, and kept on disk once it is compiled."""
    function.__qualname__ += f"_{VERSION}"
    try:
        return numba.njit(function, cache=True, no_cfunc_wrapper=True, **OPTIONS)
    except RuntimeError:  # no folder can be written
        return numba.njit(function, no_cfunc_wrapper=True, **OPTIONS)
