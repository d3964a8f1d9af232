"""Keypoint files, told apart by their content. The upload route, the client and the command line use this."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from certmatch.errors import InputError
from certmatch.keypoints.formats import BINARY, TEXT, Reader, format_named
from certmatch.keypoints.lookalikes import seeming
from certmatch.keypoints.objects import Objects
from certmatch.keypoints.source import Source


def read_objects(content: bytes, field: str = "keypoints", stated: str | None = None) -> Objects:
    """Each in the file's own frame. `stated` is the caller's name for the format."""
    with as_input_errors(field):
        return objects_in_source(Source(content, bool(stated)), stated)[1]


def objects_in_source(source: Source, stated: str | None) -> tuple[str, Objects]:
    """With the name of its format."""
    wanted = stated and format_named(stated)
    if (found := _first_of(BINARY, source, wanted)) is None:
        if cause := seeming(source.content):
            raise ValueError(cause)
        if (found := _first_of(TEXT, source, wanted)) is None:
            raise ValueError(f"this is no {wanted} file; state no `format`, to have it recognised")
    return found


def _first_of(readers: dict[str, Reader], source: Source, wanted: str | None) -> tuple[str, Objects] | None:
    for name, read in readers.items():
        if (not wanted or name == wanted) and (objects := read(source)) is not None:
            return name, {key: replace(one, format=name) for key, one in objects.items()}
    return None


@contextmanager
def as_input_errors(field: str) -> Iterator[None]:
    """A reader takes a file's structure for granted, and whatever breaks that ends here."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not UTF-8 text; save it as UTF-8, which Excel calls CSV UTF-8"
        binary = "this is a binary file of an unknown kind; save the points as CSV, JSON or .npy"
        raise InputError(
            "unreadable_keypoints", field, cause=binary if b"\0" in error.object else cause
        ) from error
    except KeyError as error:
        raise InputError(
            "unreadable_keypoints", field, cause=f"the entry {str(error)[:100]} is missing"
        ) from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RuntimeError) as error:
        raise InputError("unreadable_keypoints", field, cause=str(error)[:400]) from error
