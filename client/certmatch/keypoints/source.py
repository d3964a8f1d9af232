"""A keypoint file, parsed only as far as the readers ask, and only once."""

import json
import re
from functools import cached_property
from typing import Any

from certmatch.keypoints.cells import IS_LIMITED, Row, split_table
from certmatch.keypoints.objects import MOST_OBJECTS

LAST_HEADER_ROW = 500
MOST_CONTAINERS = 1_000_000  # in JSON, where two bytes become a hundred


class Source:
    def __init__(self, content: bytes, is_stated: bool = False) -> None:
        self.content = content
        self.is_stated = is_stated  # the caller named the format, and so vouches for what only looks odd

    @cached_property
    def text(self) -> str:
        text = re.sub(r"\r(?!\n)", "\n", self.content.decode("utf-8-sig"))
        return re.sub(r"(?m)^```\w*\r?$", "", text)  # as pasted from Markdown

    @cached_property
    def is_json(self) -> bool:
        return bool(re.match(r"\s*(//.*\n\s*)?[\[{]", self.text))

    @cached_property
    def document(self) -> Any:
        """None if it is no JSON."""
        if not self.is_json:
            return None
        if sum(map(self.text.count, "[{")) > MOST_CONTAINERS and IS_LIMITED.get():
            raise ValueError(f"the file is over the limit of {MOST_CONTAINERS} lists and objects")
        try:
            return json.loads(self.text, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError as error:
            raise ValueError(f"not valid JSON: {error}") from error

    @cached_property
    def entries(self) -> list[dict[str, Any]]:
        """The document if that is an object, or the objects that it lists. Otherwise empty."""
        listed = self.document if isinstance(self.document, list) else [self.document]
        return listed if all(isinstance(one, dict) for one in listed) else []

    @cached_property
    def rows(self) -> list[Row]:
        """Those that hold anything. Empty for JSON."""
        return [] if self.is_json else split_table(self.text)

    @property
    def top(self) -> list[Row]:
        """The rows among which a header may be."""
        return self.rows[:LAST_HEADER_ROW]

    def rows_under(self, index: int) -> list[Row]:
        """Those below that header, less comments and the header once more."""
        header = self.rows[index]
        return [row for row in self.rows[index + 1 :] if row.cells != header.cells and not row.is_comment]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two points under one name, JSON would silently keep the last."""
    if len(pairs) > MOST_OBJECTS:
        raise ValueError(f"a JSON object is over the limit of {MOST_OBJECTS} names")
    entries = dict(pairs)
    if len(entries) < len(pairs):
        for name, value in pairs:
            if isinstance(value, list | dict) and value != entries[name]:
                raise ValueError(f"the name {name[:40]!r} stands twice in one JSON object")
    return entries
