"""A table with one row for each image or specimen, and two or three columns for each point."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from certmatch.images import PICTURE_NAME
from certmatch.keypoints.bare_numbers import third_column
from certmatch.keypoints.cells import Row, as_number, check_cells, check_decimal_marks, check_widths
from certmatch.keypoints.flags import are_scores, mark_in
from certmatch.keypoints.headings import (
    NAMES,
    columns_of,
    heading_of,
    is_no_point,
    names_both_axes,
    other_frame_in,
    sized_things,
    words_of,
)
from certmatch.keypoints.objects import Keypoints, Objects, left_out, marked, numbered, shortened
from certmatch.keypoints.source import Source
from certmatch.keypoints.summaries import without_summaries
from certmatch.notices import notice

FLAGS = [name for role in ("shown", "score", "hidden") for name in NAMES[role].split(", ")] + ["c", "p"]
FIELD = "|".join(["[xyz]", *FLAGS])
HEADINGS = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<field>(?i:{FIELD}))(?:[\s_.:-]+|(?=\d))(?P<part>.+)",  # x1, x_beak
        rf"(?P<part>.+?)(?:[\s_.:-]+|(?<=\d)|(?<=[a-z])(?=[A-Z]))(?P<field>(?i:{FIELD}))",  # beak_x, beakX
    )
]
# Two such points in each of many rows are matches between two images.
PAIRED = ({"0", "1"}, {"1", "2"}, {"a", "b"}, {"src", "dst"}, {"source", "target"})
BOXES = {"box", "rect", "rectangle", "roi", "crop", "face", "detection"}
Parts = dict[str, dict[str, int]]  # by point, the columns of x, y and perhaps flags


def read_wide(source: Source) -> Objects | None:
    for index, row in enumerate(source.top):
        if row.numbers >= 2 and not _numbers_its_columns(row):
            return _unheaded(source, index)
        if names_both_axes(row.cells) and not source.is_stated:
            return None
        if len(parts := _parts_in(row)) > 1:
            title = " ".join(" ".join(one.cells) for one in source.rows[:index])
            return _objects(row, source.rows_under(index), parts, other_frame_in(title))
    return None


def _parts_in(header: Row) -> Parts:
    parts: Parts = defaultdict(dict)
    clashes = []
    for column, cell in enumerate(header.cells):
        name = re.sub(r"(?i)\s*[(\[](px|pixels?)[)\]]$", "", cell[:200])
        readings = [found for pattern in HEADINGS if (found := pattern.fullmatch(name))]
        # `c_x` is the x of the point c, and `p1_c` is a flag of the point p1.
        found = min(readings[::-1], key=lambda one: one["field"].lower() not in ("x", "y"), default=None)
        if found and (first := parts[found["part"]].setdefault(found["field"].lower(), column)) != column:
            clashes.append(f"{header.cells[first][:40]!r} and {cell[:40]!r}")
    points = _less_measures(list(parts), header)
    if any(name.lower() in ("min", "max") for name in points):  # the corners of boxes
        return {}
    if len(whole := [name for name in points if {"x", "y"} <= parts[name].keys()]) < 2:
        return {}
    if clashes:
        raise ValueError(f"{header} has both {clashes[0]}; keep the columns that are in pixels")
    for name in points:
        if len({"x", "y"} & parts[name].keys()) == 1:
            raise ValueError(f"{header} has only one of x and y for {name!r}")
    if not (named := [name for name in whole if not name.isdecimal()]):
        whole.sort(key=int)
    elif len(whole) - len(named) > 1:
        raise ValueError(f"{header} has {named[0]!r} beside numbered points; keep the points' columns alone")
    return {name: parts[name] for name in whole}


def _less_measures(names: list[str], header: Row) -> list[str]:
    """An x and a y with a width and a height are a box, unless all are: those are the centres of spots."""
    sized = sized_things(header.cells)
    names = [name for name in names if name.lower() == "crop" or not is_no_point(name)]
    others = [name for name in names if " ".join(words_of(name)) not in sized] or names
    doubtful = [name for name in {*names} - {*others} if not BOXES & {*words_of(name)}]
    if doubtful and not all(map(str.isdecimal, others)) and not names_both_axes(header.cells):
        raise ValueError(
            f"{header} gives {min(doubtful)!r} a size, so it could be a box; keep the points' columns"
        )
    return others


def _numbers_its_columns(row: Row) -> bool:
    return len(row.cells) > 4 and row.cells[1:] == [str(i) for i in range(len(row.cells) - 1)]


def _unheaded(source: Source, start: int) -> Objects | None:
    """Each row starts with its image's name, unless the format is stated."""
    rows = [row for row in source.rows[start:] if not row.is_comment]
    if not any(len(row.cells) > 1 for row in rows):
        return None
    first, width = int(as_number(rows[0].cell(0)) is None), max(len(row.cells) for row in rows)
    is_named = all(PICTURE_NAME.search(row.cell(0)) and row.numbers >= 6 for row in rows)
    is_headed = start > 0 and len(source.rows[start - 1].cells) == width
    if not (
        source.is_stated or (is_named and (not is_headed or _numbers_its_columns(source.rows[start - 1])))
    ):
        return None
    check_cells(len(rows) * width)
    triples = [[row.number(i + k) for k in range(3)] for row in rows for i in range(first, width, 3)]
    fields = ("x", "y", "v") if (width - first) % 3 == 0 and third_column(triples) else ("x", "y")
    if (width - first) % len(fields):
        raise ValueError(f"{rows[0]} holds an odd count of numbers; add a header such as x1, y1, x2, y2")
    starts = range(first, width, len(fields))
    parts = {str(n): {field: i + k for k, field in enumerate(fields)} for n, i in enumerate(starts)}
    objects = _objects(Row(0, [""] * width), rows, parts, None)
    warnings = (notice("columns_guessed", columns=[*fields * 2]),)
    return {
        key: replace(one, warnings=one.warnings + warnings * (not source.is_stated))
        for key, one in objects.items()
    }


def _objects(header: Row, rows: list[Row], parts: Parts, other_frame: str | None) -> Objects:
    if rows and all(len(row.cells) == len(header.cells) + 1 and row.cells[-1] for row in rows):
        if any(as_number(row.cells[0]) is not None and not row.cells[0].isdigit() for row in rows):
            check_widths(header, rows)
        # R leaves the row names out of a header.
        header = replace(header, cells=["", *header.cells])
        parts = {name: {field: i + 1 for field, i in part.items()} for name, part in parts.items()}
    check_widths(header, rows)
    check_cells(len(rows) * len(header.cells))
    first = next(iter(parts.values()))
    rows, summaries = without_summaries(rows, first["x"], first["y"], None)
    check_decimal_marks(rows, [part[axis] for part in parts.values() for axis in "xy"])
    parts = _without_logits(parts, rows)
    used = {column for part in parts.values() for field, column in part.items() if field != "z"}
    others = [column for column in range(len(header.cells)) if column not in used]
    naming = [
        i for role in ("image", "label", "object") for i in columns_of(role, header.cells) if i in others
    ]
    naming = naming or others[:1]
    unused = [header.cells[column] for column in others if column not in naming and header.cells[column]]
    notes = (*left_out("rows", summaries), *left_out("columns", unused))
    other_frame = other_frame or next((name[:60] for name in parts if heading_of(name).unit), None)
    objects = (_object(header, row, parts, naming) for row in rows)
    is_paired = {name.lower() for name in parts} in PAIRED and len(rows) > 2
    if is_paired and not any(map(PICTURE_NAME.search, rows[0].cells)):
        objects = (
            marked(
                [_mark(row, part) for row in rows],
                name=f"the columns {header.cells[part['x']]}, {header.cells[part['y']]}",
            )
            for part in parts.values()
        )
    return numbered(replace(one, other_frame=other_frame).noting(*notes) for one in objects)


def _without_logits(parts: Parts, rows: list[Row]) -> Parts:
    """All points' scores are on one scale, so they are judged together."""
    scores = {i for part in parts.values() for field, i in part.items() if heading_of(field).role == "score"}
    if are_scores([row.cell(column) for row in rows for column in scores]):
        return parts
    return {name: {field: i for field, i in part.items() if i not in scores} for name, part in parts.items()}


def _mark(row: Row, part: dict[str, int]) -> tuple[Any, ...]:
    flags = {
        column: heading_of(field).role == "hidden" for field, column in part.items() if field not in "xyz"
    }
    shown, hidden = ([column for column in flags if flags[column] == hides] for hides in (False, True))
    return mark_in(row, part["x"], part["y"], shown, hidden)


def _object(header: Row, row: Row, parts: Parts, naming: list[int]) -> Keypoints:
    marks = [_mark(row, part) for part in parts.values()]
    names = [row.cell(column) for column in naming]
    texts = [name for name in names if name and as_number(name) is None]
    name = ", ".join(shortened(f"{header.cells[i]} {row.cell(i)}".strip()) for i in naming[:3])
    return marked(
        marks,
        labels=None if all(map(str.isdigit, parts)) else list(parts),
        image_name=next(filter(PICTURE_NAME.search, row.cells), texts[0] if texts else None),
        name=name or str(row),
    )
