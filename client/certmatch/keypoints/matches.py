"""A file of a caller's matches: two indices in each row, as a table, JSON or a NumPy array."""

import io
from typing import Any

import numpy as np

from certmatch.keypoints import as_input_errors
from certmatch.keypoints.source import Source


def read_matches(content: bytes) -> Any:
    with as_input_errors("matches"):
        if content.startswith(np.lib.format.MAGIC_PREFIX):
            return np.load(io.BytesIO(content))
        if (source := Source(content)).is_json:
            return source.document["matches"] if isinstance(source.document, dict) else source.document
        rows = [[cell for cell in row.cells if cell] for row in source.rows if not row.is_comment]
        while rows and not (len(rows[0]) > 1 and rows[0][0][0] in "-0123456789"):  # a title, or a header
            rows.pop(0)
        if odd := [row for row in rows if len(row) != 2]:
            raise ValueError(
                f"a row is an index into a's points and one into b's, not {', '.join(odd[0])[:60]}"
            )
        return [[float(cell) for cell in row] for row in rows]
