"""Rows under a header, from text or from JSON."""

from dataclasses import dataclass, field

from certmatch.keypoints.cells import Row
from certmatch.keypoints.headings import columns_of, heading_of
from certmatch.keypoints.objects import shortened


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[Row]
    is_stated: bool = False  # then only a heading can split it into objects, or flag its points
    harmless: set[int] = field(default_factory=set)  # columns that the format knows to be no flags or objects

    def values(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.rows]

    def first(self, role: str) -> int | None:
        return next(iter(columns_of(role, self.header)), None)

    def role(self, column: int) -> str | None:
        return heading_of(self.header[column]).role

    def name(self, column: int) -> str:
        return shortened(self.header[column] or f"number {column + 1}")
