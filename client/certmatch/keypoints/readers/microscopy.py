"""The tables of napari and of Fiji."""

import re
from dataclasses import replace

from certmatch.images import PICTURE_NAME
from certmatch.keypoints.columns import objects_of
from certmatch.keypoints.objects import Objects
from certmatch.keypoints.readers.plain_table import table_under
from certmatch.keypoints.source import Source

AXIS = re.compile(r"axis[-_ ]?(\d)", re.IGNORECASE)
MEASUREMENT = re.compile(
    r"%?area|mean|stddev|mode|min|max|xm|ym|perim\.|bx|by|width|height|major|minor|angle|circ\.|(raw)?intden"
    r"|feret(x|y|angle)?|minferet|median|skew|kurt|ar|round|solidity|length|count(er)?"
)


def read_napari(source: Source) -> Objects | None:
    """The last two axes are the row and the column. Any before them are the slice."""
    for index, row in enumerate(source.top):
        axes = sorted((found[1], i) for i, cell in enumerate(row.cells) if (found := AXIS.fullmatch(cell)))
        if len(axes) < 2:
            continue
        names = {column: "slice" for _, column in axes[:-2]} | {axes[-2][1]: "y", axes[-1][1]: "x"}
        if "shape-type" in row.cells:  # a layer of shapes, which `index` numbers
            names |= {row.cells.index("index"): "object", row.cells.index("shape-type"): "type"}
        header = replace(row, cells=[names.get(i, cell) for i, cell in enumerate(row.cells)])
        table, fields = table_under(source, index, header)
        note = f"{row.cells[axes[-1][1]]} was read as x, and {row.cells[axes[-2][1]]} as y"
        return objects_of(table, **fields | {"frame": "pixels", "notes": (note,)})
    return None


def read_fiji(source: Source) -> Objects | None:
    """Its Results table. A `Label` there starts with the image's name."""
    for index, row in enumerate(source.top):
        cells = [cell.lower() for cell in row.cells]
        axes = next((pair for pair in (("x", "y"), ("xm", "ym")) if set(pair) <= set(cells)), None)
        if not axes:
            continue
        measured = {i for i, cell in enumerate(cells) if MEASUREMENT.fullmatch(cell) and cell not in axes}
        is_own = not cells[0] and (measured or "slice" in cells)
        if not (is_own or source.is_stated or {"area", "mean"} <= set(cells)):
            return None
        header = replace(row, cells=[cell[0] if cell.lower() in axes else cell for cell in row.cells])
        table, fields = table_under(source, index, header)
        table = replace(table, harmless=measured)
        if (label := table.first("label")) is not None:
            width = len(table.header)
            rows = [
                replace(one, cells=[*map(one.cell, range(width)), _image_in(one.cell(label))])
                for one in table.rows
            ]
            table = replace(table, header=[*table.header, "image"], rows=rows, harmless={*measured, label})
        note = "X and Y were read as pixels, which they are unless the image had a scale set"
        return objects_of(table, **fields | {"notes": (note,)})
    return None


def _image_in(label: str) -> str:
    return name if PICTURE_NAME.search(name := label.partition(":")[0]) else ""
