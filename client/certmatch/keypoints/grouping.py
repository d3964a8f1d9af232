"""Which of a table's rows belong to one object."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import accumulate
from typing import Any

from certmatch.images import PICTURE_NAME
from certmatch.keypoints.cells import as_number, is_index
from certmatch.keypoints.headings import columns_of, heading_of
from certmatch.keypoints.objects import shortened
from certmatch.keypoints.repeats import (
    FEWEST_PARTS,
    are_numbered_alike,
    is_in_blocks,
    look_alike,
    tells_apart,
)
from certmatch.keypoints.table import Table
from certmatch.notices import Notice, notice
from certmatch.request import Point

AS_ONE = "if it is one object, state its `format`"
OF_A_STACK = ("frame", "slice", "plane", "video")
Groups = dict[tuple[str, ...], list[int]]
"""The rows' indices, by their cells in the columns that split them."""


def groups_of(table: Table, columns: list[int]) -> Groups:
    groups: Groups = defaultdict(list)
    filled = [_filled_down(table.values(column)) for column in columns]
    for index in range(len(table.rows)):
        groups[tuple(values[index] for values in filled)].append(index)
    return groups


def splitting_columns(
    table: Table, used: set[int], label: int | None, points: list[Point | None]
) -> tuple[list[int], list[Notice]]:
    """Those that say which image, frame or specimen a row is of, and warnings of those that might."""
    if not table.rows:
        return [], []
    images = [i for i in range(len(table.header)) if i not in used and _names_images(table, i)]
    named = _without_point_numbers(table, images, columns_of("object", table.header))
    if table.is_stated:
        return named, []
    # What holds for the first object holds for all.
    first = next(iter(groups_of(table, named).values()))
    part, points = replace(table, rows=[table.rows[i] for i in first]), [points[i] for i in first]
    others = sorted(set(range(len(table.header))) - used - {*named} - table.harmless)
    verdicts = {column: _splits(part, column, label, points) for column in others}
    doubts = [table.name(column) for column in others if verdicts[column] is None]
    warnings = [notice("maybe_several_objects", column=name[:100]) for name in doubts]
    return named + [column for column in others if verdicts[column]], warnings


def names_of(table: Table, key: dict[int, str]) -> dict[str, Any]:
    """The fields of `Keypoints` that follow from a group's cells, by column."""
    name = ", ".join(shortened(f"{table.header[column]} {value}".strip()) for column, value in key.items())
    images = [
        value for column, value in key.items() if PICTURE_NAME.search(value) or table.role(column) == "image"
    ]
    return ({"name": shortened(name)} if name else {}) | ({"image_name": images[0]} if images else {})


def _names_images(table: Table, column: int) -> bool:
    return table.role(column) == "image" or all(PICTURE_NAME.search(row.cell(column)) for row in table.rows)


def _without_point_numbers(table: Table, images: list[int], objects: list[int]) -> list[int]:
    """Where each track or object has one row in a frame, those are the frame's points."""
    pictures = images + [i for i in objects if heading_of(table.header[i]).words.startswith(OF_A_STACK)]
    if pictures and len(groups_of(table, pictures)) < len(groups_of(table, images + objects)) == len(
        table.rows
    ):
        return pictures
    return images + [i for i in objects if _is_meant(table, i)]


def _is_meant(table: Table, column: int) -> bool:
    """With another value in every row, it may number the points, or follow one point through a film."""
    if len(table.rows) < FEWEST_PARTS or len(set(table.values(column))) < len(table.rows):
        return True
    if table.is_stated:
        return False
    raise ValueError(f"each row has its own {table.name(column)!r}; keep one object's rows, or, {AS_ONE}")


def _splits(table: Table, column: int, label: int | None, points: list[Point | None]) -> bool | None:
    """None where it may, but more likely names an object's regions. Raises where it well may."""
    role, values = table.role(column), _filled_down(table.values(column))
    labels = [] if label is None else table.values(label)
    if role in ("x", "y") or heading_of(table.header[column]).words == "side":
        return False
    if column != label and labels and tells_apart(values, labels):
        return True
    are_distinct = len(set(labels)) == len(values) and not is_index([as_number(cell) for cell in labels])
    if not is_in_blocks(values) or are_distinct or (column == label and values[0] != values[1]):
        return False
    is_alike, is_numbered = look_alike(values, points), are_numbered_alike(values)
    if role == "remark" or (column == label and not is_numbered):
        if not is_alike:
            return False
    elif is_alike and is_numbered:
        return True
    elif not is_numbered and len({*Counter(values).values()}) > 1:
        return None
    name = table.name(column)
    raise ValueError(f"the column {name!r} may tell several objects apart; name it `object`, or, {AS_ONE}")


def _filled_down(cells: list[str]) -> list[str]:
    """Spreadsheets name a block of rows in its first alone."""
    first = next(filter(None, cells), "")
    return [*accumulate(cells, lambda above, cell: cell or above, initial=first)][1:]
