"""How Numba compiles the CPU's kernels, on first use and with no C compiler.

They allocate nothing and check no bounds, so Python hands them every buffer.
"""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

PACKAGE = Path(__file__).parents[1]
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
# Numba's cache watches only a kernel's own file, and not those whose functions and constants it takes in.
SOURCES = "devices/simd.py", "devices/compiling.py", "matchers/otgm/**/*.py", "matchers/transport.py"
VERSION = hashlib.sha256(
    b"".join(path.read_bytes() for pattern in SOURCES for path in sorted(PACKAGE.glob(pattern)))
).hexdigest()[:12]


class _Listener(event.Listener):
    """Says why the first run is slow. Numba tells it of each function that it does not find on disk."""

    def on_start(self, compiling: event.Event) -> None:
        if compiling.data["dispatcher"].py_func.__module__.startswith(PACKAGE.name):
            _say_once()

    def on_end(self, compiling: event.Event) -> None:
        pass


@cache
def _say_once() -> None:
    logging.getLogger(__name__).warning(
        "Compiling the kernels for this processor, which takes about half a minute. They are kept on disk."
    )


event.register("numba:compile", _Listener())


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
