"""JSON from a caller, measured before it is parsed."""

from typing import TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from certmatch.errors import InputError
from certmatch.request import first_input_error
from certmatch_worker.settings import Settings

Schema = TypeVar("Schema", bound=BaseModel)


def parse_json(schema: type[Schema], text: bytes, field: str, settings: Settings) -> Schema:
    _check_json_shape(text, field, settings)
    try:
        return schema.model_validate_json(text, strict=True)
    except ValidationError as error:
        raise first_input_error(error, field) from None


def _check_json_shape(text: bytes, field: str, settings: Settings) -> None:
    """Parsed JSON can take a hundred times its size in memory, so its structure is measured first."""
    most_marks = 64 * settings.max_points + 1024
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text
    pieces = unescaped.split(b'"', most_marks)
    not_marks = bytes(byte for byte in range(256) if byte not in b"[]{},")
    marks = np.frombuffer(b"".join(pieces[::2]).translate(None, not_marks)[:most_marks], np.uint8)
    depth = np.cumsum(np.isin(marks, list(b"[{")).astype(int) - np.isin(marks, list(b"]}")))
    if depth.max(initial=0) > settings.max_json_depth:
        raise InputError("json_too_deep", field, limit=settings.max_json_depth)
    if max(len(marks), len(pieces)) >= most_marks:
        raise InputError("json_too_long", field, limit=settings.max_points)
