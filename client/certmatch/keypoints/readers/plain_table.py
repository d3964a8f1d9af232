"""CSV, TSV and whitespace text. Where a table could mean two things, the error says how to settle it."""

import re
from collections import Counter
from dataclasses import replace
from itertools import accumulate, dropwhile, pairwise, takewhile
from typing import Any

from certmatch.keypoints.axis_headings import plainly_named
from certmatch.keypoints.bare_numbers import check_no_index, third_column
from certmatch.keypoints.cells import (
    MISSING,
    NUMBER,
    Row,
    as_number,
    check_decimal_marks,
    check_widths,
    is_index,
)
from certmatch.keypoints.columns import objects_of
from certmatch.keypoints.grouping import AS_ONE
from certmatch.keypoints.headings import (
    FILLER,
    UNITS,
    columns_of,
    heading_of,
    names_both_axes,
    other_frame_in,
    words_of,
)
from certmatch.keypoints.objects import Objects
from certmatch.keypoints.repeats import FEWEST_PARTS, are_numbered_alike, look_alike
from certmatch.keypoints.source import Source
from certmatch.keypoints.summaries import BY_WORD
from certmatch.keypoints.table import Table
from certmatch.notices import Notice, notice

SETTLE = "add a header that names the x and y columns"
RULE = re.compile(r"(:?[-=]{3,}[-=+:]*)?")  # a cell of the line under a printed table's header


def read_table(source: Source) -> Objects | None:
    if source.is_json:
        return None
    index = next((i for i, row in enumerate(source.top) if names_both_axes(row.cells)), None)
    table, fields = (
        _otherwise_headed(source) if index is None else table_under(source, index, source.rows[index])
    )
    return objects_of(table, **fields)


def _otherwise_headed(source: Source) -> tuple[Table, dict[str, Any]]:
    for index, row in enumerate(takewhile(lambda row: row.numbers < 2, source.top)):
        names, notes = plainly_named(row.cells)
        if notes:
            table, fields = table_under(source, index, replace(row, cells=names))
            return table, fields | {"notes": notes}
    return _unheaded(source)


def table_under(source: Source, index: int, header: Row) -> tuple[Table, dict[str, Any]]:
    """The rows below row `index`, whose cells `header` names, and what its title says of them."""
    x, y = (columns_of(axis, header.cells)[0] for axis in "xy")
    written = source.rows[index].cells
    rows = [row for row in source.rows[index + 1 :] if row.cells != written and not _is_comment(row, x, y)]
    rows = list(dropwhile(lambda row: _repeats_the_axes(row, header, x, y), rows))
    if rows and all(RULE.fullmatch(cell) for cell in rows[0].cells):
        rows = rows[1:]
    if rows and _is_unit(rows[0].cell(x)) and _is_unit(rows[0].cell(y)):
        units = {column: rows[0].cell(column) for column in (x, y)}
        header = replace(
            header, cells=[f"{cell} {units.get(i, '')}".strip() for i, cell in enumerate(header.cells)]
        )
        rows = rows[1:]
    if header.is_spaced:
        header = _one_word_a_column(header, rows)
    return _checked(source, Table(_aligned(header, rows).cells, rows, source.is_stated))


def _checked(source: Source, table: Table) -> tuple[Table, dict[str, Any]]:
    check_decimal_marks(
        table.rows, [column for axis in "xy" for column in columns_of(axis, table.header)[:1]]
    )
    lines = {row.line for row in table.rows}
    remarks = {row.line: " ".join(row.cells) for row in source.rows if row.line not in lines}
    warnings = () if source.is_stated else _doubts_of_one_block(table, remarks)
    return table, {"other_frame": other_frame_in(" ".join(remarks.values())), "warnings": warnings}


def _repeats_the_axes(row: Row, header: Row, x: int, y: int) -> bool:
    """A further header row, as TrackMate has, that says nothing new of them."""
    return all(heading_of(row.cell(i)) == heading_of(header.cell(i)) for i in (x, y))


def _is_unit(cell: str) -> bool:
    words = words_of(cell)
    return len(words) == 1 and words[0] in (*UNITS, "px", "pixel", "pixels")


def _is_comment(row: Row, x: int, y: int) -> bool:
    """A label may start with # too, and then its row has coordinates."""
    is_labelled = min(x, y) > 0 and row.cells[0] != "#"
    return row.is_comment and not (is_labelled and NUMBER.fullmatch(row.cell(x)))


def _one_word_a_column(header: Row, rows: list[Row]) -> Row:
    """Between spaces, the units and filler of `x [px] y position` are cells, and would shift the columns."""
    width = max((len(row.cells) for row in rows), default=0) + (header.cells[0] == "#")
    if len(header.cells) <= width:
        return header
    words: list[str] = []
    for cell in header.cells:
        if cell[:1] not in "([" and cell.lower() not in FILLER:
            words.append(cell)
        elif words and heading_of(cell).unit:
            words[-1] += f" {cell}"
    if len(words) > width:
        raise ValueError(f"{header} has more words than the rows have columns; use one word for each")
    return replace(header, cells=words)


def _aligned(header: Row, rows: list[Row]) -> Row:
    """R and pandas leave the index out of a header, and NumPy puts a `#` before it."""
    widths = {len(row.cells) for row in rows}
    if header.cells[0] == "#" and widths == {len(header.cells) - 1}:
        return replace(header, cells=header.cells[1:])
    is_counted = is_index([as_number(row.cell(0)) for row in rows])
    if widths == {len(header.cells) + 1} and all(row.cells[-1] for row in rows) and is_counted:
        return replace(header, cells=["", *header.cells])
    check_widths(header, rows)
    return header


def _doubts_of_one_block(table: Table, remarks: dict[int, str]) -> tuple[Notice, ...]:
    """Frames may be parted by nothing but an empty line, a comment, or the header once more."""
    gaps = [range(above.line + 1, row.line) for above, row in pairwise(table.rows)]
    label = table.first("label")
    if not any(gaps) or any(table.first(role) is not None for role in ("image", "object")):
        return ()
    if label is not None and len(set(table.values(label))) > 1:
        return ()  # names that repeat are found later
    blocks = [*accumulate(map(bool, gaps), initial=0)]
    sizes = Counter(blocks).values()
    words = [remarks[line] for gap in gaps for line in gap if line in remarks]
    x, y = (table.values(table.first(axis) or 0) for axis in "xy")
    points: list[Any] = [
        None if None in (pair := (as_number(a), as_number(b))) else pair for a, b in zip(x, y, strict=True)
    ]
    is_titled = any(heading_of(re.sub(r"\d.*", "", one)).role in ("object", "image") for one in words)
    is_even = len(set(sizes)) == 1 and min(sizes) >= FEWEST_PARTS
    if is_titled or (is_even and look_alike(blocks, points)):
        line = next(gap[0] for gap in gaps if gap)
        raise ValueError(f"line {line} seems to begin another frame or object; keep one's rows, or, {AS_ONE}")
    repeats = sum(names_both_axes(one.split()) for one in words)
    return (notice("maybe_several_objects", headers=repeats + 1),) if repeats else ()


def _unheaded(source: Source) -> tuple[Table, dict[str, Any]]:
    rows = _data_rows([row for row in source.rows if not row.is_comment], source.is_stated)
    notes: tuple[str, ...] = ()
    if len(rows) > FEWEST_PARTS and rows[0].cells == [str(len(rows) - 1), "2"] and not source.is_stated:
        raise ValueError(f"{rows[0]} could be the table's shape, or a point; {SETTLE}")
    points = [row for row in rows if row.cell(0).lower().rstrip(":") not in BY_WORD] or rows
    # Cell by cell: one wide row must not make every row cost as much.
    filled = Counter(i for row in points for i, cell in enumerate(row.cells) if cell.lower() not in MISSING)
    numbers = Counter(i for row in points for i, cell in enumerate(row.cells) if NUMBER.fullmatch(cell))
    numeric = sorted(i for i in filled if 2 * numbers[i] > filled[i])
    if len(numeric) not in (2, 3):
        raise ValueError(f"the table has {len(numeric)} columns of numbers; {SETTLE}")
    names = ["x", "y"]
    if len(numeric) == 3:
        names = _three_columns(points, numeric)
        notes = (f"the columns of numbers were read as {', '.join(names)}",)
    elif not source.is_stated:
        check_no_index([as_number(row.cell(numeric[0])) for row in points])
    header = dict(zip(numeric, names, strict=True))
    if texts := sorted(filled.keys() - header.keys()):
        kinds = Counter(i for i, _ in {(i, cell) for row in points for i, cell in enumerate(row.cells)})
        header[max(texts, key=kinds.__getitem__)] = "label"
    table, fields = _checked(
        source, Table([header.get(i, "") for i in range(max(filled) + 1)], rows, source.is_stated)
    )
    return table, fields | {"notes": notes}


def _three_columns(rows: list[Row], columns: list[int]) -> list[str]:
    marks = [[row.number(column) for column in columns] for row in rows]
    third = third_column(marks)
    if is_index([mark[0] for mark in marks]) != bool(third) and all(row.cell(columns[0]) for row in rows):
        return ["x", "y", third] if third else ["index", "x", "y"]
    raise ValueError(f"the table has 3 columns of numbers; {SETTLE}")


def _data_rows(rows: list[Row], is_stated: bool) -> list[Row]:
    """Without the title above them. A line that may be a mistyped point is kept, to be refused."""
    first = next((i for i, row in enumerate(rows) if row.numbers >= 2), None)
    if first is None:
        raise ValueError("no line holds two numbers, x and y, and it does not start as JSON does")
    columns = [i for i, cell in enumerate(rows[first].cells) if NUMBER.fullmatch(cell)]
    while first and len((above := rows[first - 1]).cells) == len(rows[first].cells):
        cells = [above.cells[i].lower() for i in columns]
        if not set(cells) <= MISSING and not any(map(NUMBER.fullmatch, cells)):
            for axis, other in ("xy", "yx"):
                if columns_of(other, cells):
                    raise ValueError(f"the header in {above} has no {axis} column; {SETTLE}")
            if all(cells):
                raise ValueError(f"{above} looks like a header, but names no x and y; {SETTLE}")
            break
        if not any(cells) and _is_title(above, rows[first:], is_stated):
            break
        first -= 1
    # pandas heads unnamed columns with their numbers.
    named = [cell for cell in rows[first].cells if cell]
    if named in (["0", "1"], ["0", "1", "2"]):
        if not rows[first].cells[0] and rows[first + 1 :]:
            return rows[first + 1 :]
        if len(named) == 2 or not is_index([as_number(row.cell(0)) for row in rows[first:]]):
            raise ValueError(f"{rows[first]} could be column numbers or the point (0, 1); {SETTLE}")
    return rows[first:]


def _is_title(row: Row, below: list[Row], is_stated: bool) -> bool:
    """A spreadsheet pads a title with empty cells, and it then looks like a name whose point is missing."""
    column = next(i for i, cell in enumerate(row.cells) if cell)
    text, names = row.cells[column], [one.cell(column) for one in below]
    is_series = are_numbered_alike(names) and len(set(names)) > 1
    if is_series and are_numbered_alike([text, *names]):
        return False
    if below[0].line - row.line > min((b.line - a.line for a, b in pairwise(below)), default=1):
        return True
    if is_stated:
        return False
    if len(text.split()) > max(len(name.split()) for name in names) + (1 if is_series else 3):
        return True
    raise ValueError(f"{row} could be a title or a missing point; {SETTLE}")
