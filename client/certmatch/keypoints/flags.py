"""The columns that say whether a point is there."""

from typing import Any

from certmatch.keypoints.cells import Row, as_number
from certmatch.keypoints.headings import columns_of, heading_of
from certmatch.keypoints.objects import flag_of
from certmatch.keypoints.table import Table

LOWEST_SCORE = -0.1  # the peak of an empty heat map may lie just under 0
YES_OR_NO = ({"true", "false"}, {"yes", "no"}, {"y", "n"}, {"t", "f"})
ABSENCES = {"missing", "absent", "hidden", "invisible", "undetected", "not found", "invalid", "skipped"}


def flag_columns(table: Table) -> tuple[list[int], list[int]]:
    """Those in which 0 marks a missing point, and those in which 1 does."""
    is_taken = bool({"u", "s"} & {*map(str.lower, table.header)})  # then `v` is an axis, or a colour's value
    shown = [
        i for i in columns_of("shown", table.header) if not (is_taken and table.header[i].lower() == "v")
    ]
    scores = [i for i in columns_of("score", table.header) if are_scores(table.values(i))]
    return shown + scores, columns_of("hidden", table.header)


def are_scores(cells: list[str]) -> bool:
    """Words such as `high` are remarks, and among logits 0 means nothing special."""
    numbers = [one for cell in cells if (one := as_number(cell.removesuffix("%"))) is not None]
    return bool(numbers) and all(one >= LOWEST_SCORE or one == -1 for one in numbers)


def mark_in(row: Row, x: int, y: int, shown: list[int], hidden: list[int]) -> tuple[Any, ...]:
    """x, y, and the lowest of its flags."""
    flags = [flag_of(row.cell(column)) for column in shown]
    flags += [0.0 for column in hidden if flag_of(row.cell(column)) > 0]
    flag = min((one for one in flags if one == one), default=None)
    return (row.number(x), row.number(y), 0) if flag is not None and flag <= 0 else (*row.pair(x, y), flag)


def check_no_flags(table: Table, column: int) -> None:
    """Of a column whose heading says nothing that we know."""
    kinds = {cell.lower() for cell in table.values(column)} - {""}
    numbers = [as_number(cell) for cell in kinds]
    most = {"flag": 2, "status": 2, "state": 2, "z": -1}.get(heading_of(table.header[column]).words, 1)
    is_scored = 0 in numbers and all(one is not None and 0 <= one <= most for one in numbers)
    if len(kinds) > 1 and len(table.rows) > 2 and (is_scored or kinds in YES_OR_NO or kinds & ABSENCES):
        raise ValueError(
            f"the column {table.name(column)!r} may say which points are missing; name it `visible` or "
            "`missing`, or state the `format` to have it left out"
        )
