"""From named columns to objects. Every column and row is used, noted as left out, or refused by name."""

import re
from dataclasses import replace
from typing import Any

from certmatch.keypoints.axis_headings import other_axes
from certmatch.keypoints.cells import Row, as_number, check_cells
from certmatch.keypoints.flags import check_no_flags, flag_columns, mark_in
from certmatch.keypoints.grouping import AS_ONE, groups_of, names_of, splitting_columns
from certmatch.keypoints.headings import (
    SIZE,
    columns_of,
    heading_of,
    is_no_point,
    other_frame_in,
    sized_things,
    words_of,
)
from certmatch.keypoints.json_fields import doubted_as_percent
from certmatch.keypoints.objects import (
    Keypoints,
    Objects,
    left_out,
    marked,
    numbered,
    point,
    shortened,
    size_of,
)
from certmatch.keypoints.repeats import check_one_round
from certmatch.keypoints.summaries import without_summaries
from certmatch.keypoints.table import Table

SPREADS = {"sigma", "std", "var", "err", "error", "scale", "speed", "vel"}
ON_THE_IMAGE = re.compile(r"(?i)(image|img|pxl|pixel)[\W_]?(x|col)(?![a-z])")


def objects_of(table: Table, **fields: Any) -> Objects:
    """The header names x and y. The fields are those of `Keypoints`, for every object."""
    check_cells(len(table.header) * len(table.rows))
    (x, y), label = _axes(table), table.first("label")
    rows, summaries = without_summaries(table.rows, x, y, label)
    rows, size, measures = _without_measures(rows, x, y, label)
    table = replace(table, rows=rows)
    shown, hidden = flag_columns(table)
    marks, used = [mark_in(row, x, y, shown, hidden) for row in rows], {x, y, *shown, *hidden}
    splitting, doubts = splitting_columns(table, used, label, [point(*mark[:2]) for mark in marks])
    unused = [
        i for i in range(len(table.header)) if i not in {*used, label, *splitting} and any(table.values(i))
    ]
    for column in unused:
        if not (table.is_stated or table.role(column) or column in table.harmless):
            check_no_flags(table, column)
    notes = left_out("rows", summaries + measures) + left_out("columns", map(table.name, unused))
    fields = {"image_size": size, "is_width_first": False} | fields | _frame_of(table, x, y, unused)
    fields |= {
        "notes": (*notes, *fields.get("notes", ())),
        "warnings": (*doubts, *fields.get("warnings", ())),
    }

    objects, sides = [], [i for i in unused if heading_of(table.header[i]).words == "side"]
    for key, indices in groups_of(table, splitting).items():
        labels = None if label is None else [rows[i].cell(label) or None for i in indices]
        if label is not None and not table.is_stated:
            names = [" ".join(map(rows[i].cell, (*sides, label))) for i in indices]
            check_one_round(names, f"add a column `object`, or, {AS_ONE}")
        own = names_of(table, dict(zip(splitting, key, strict=True)))
        objects.append(marked([marks[i] for i in indices], labels=labels, **fields | own))
    return numbered(doubted_as_percent(objects, table.header) or [Keypoints([], **fields)])


def _axes(table: Table) -> tuple[int, int]:
    x, y = (_axis(table, role) for role in "xy")
    of_a_grid = [i for i in (x, y) if heading_of(table.header[i]).words in ("row", "col", "column")]
    is_sized = "" in sized_things(table.header) and not table.is_stated
    for pair in other_axes(table.header, (x, y)):
        # Beside another pair, these may be a place in a grid, or a box's corner.
        if of_a_grid or (is_sized and _names_a_part(pair[0])) or ON_THE_IMAGE.match(pair[0]):
            ours, theirs = (shortened(", ".join(one)) for one in ((table.name(x), table.name(y)), pair))
            raise ValueError(f"the points could be in {ours!r} or in {theirs!r}; keep one pair, as x and y")
    # Pixel rows and columns reach further than those that count a table's rows, or a pattern's.
    values = [as_number(cell) or 0 for column in of_a_grid for cell in table.values(column)]
    could_be_others = len(of_a_grid) == 1 or len(table.header) > 3
    if values and max(values) <= len(table.rows) and could_be_others and not table.is_stated:
        raise ValueError(
            f"the column {table.name(of_a_grid[0])!r} seems to count, and not to hold pixels; name x and y"
        )
    return x, y


def _names_a_part(heading: str) -> bool:
    """As `nose_x` does, and `BX` or `sigma_x` does not."""
    words = {word for word in words_of(heading) if len(word) > 2}
    return bool(words) and not (words & SPREADS or is_no_point(heading))


def _axis(table: Table, role: str) -> int:
    columns = columns_of(role, table.header)
    if not columns:
        raise ValueError(
            f"there is no {role} column, only {shortened(', '.join(filter(None, table.header)))}"
        )
    if len(columns) > 1 and len({heading_of(table.header[column]) for column in columns[:2]}) == 1:
        raise ValueError(f"the header names {role} more than once; keep one object's columns")
    return columns[0]


def _frame_of(table: Table, x: int, y: int, unused: list[int]) -> dict[str, str]:
    units = {heading_of(table.header[column]).unit for column in (x, y)}
    if units == {None}:
        words = other_frame_in(
            "; ".join(
                f"{table.header[i]}: {table.rows[0].cell(i)}"
                for i in unused
                if "unit" in table.header[i].lower()
            )
        )
        return {"other_frame": words} if words else {}
    if len(units) > 1 or "physical" in units:
        return {"other_frame": shortened(f"{table.header[x]}, {table.header[y]}")}
    return {"frame": str(units.pop())}


def _without_measures(
    rows: list[Row], x: int, y: int, label: int | None
) -> tuple[list[Row], tuple[int, int] | None, list[str]]:
    """Less a row such as `image_size`; that size; and the names of those rows."""
    kept, size, names = [], None, []
    for row in rows:
        name = "" if label is None else row.cell(label)
        if not (name and is_no_point(name, [as_number(row.cell(x)), as_number(row.cell(y))])):
            kept.append(row)
            continue
        names.append(name)
        if SIZE.fullmatch(heading_of(name).words) and not heading_of(name).unit:
            size = size_of(*row.pair(x, y))
    return kept, size, names
