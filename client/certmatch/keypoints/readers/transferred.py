"""The CSV that `certmatch transfer` writes, whose other columns say nothing of where a point is."""

from collections import defaultdict

from certmatch.keypoints.cells import Row, as_typed
from certmatch.keypoints.objects import Keypoints, Objects, marked, numbered, shortened
from certmatch.keypoints.source import Source

COLUMNS = ["image", "object", "label", "x", "y", "visibility", "confidence", "trusted", "needs_review"]
TOTALS = ("total", "sum")


def read_transferred(source: Source) -> Objects | None:
    if (layout := layout_of(source)) is None:
        return None
    return numbered(object_of(layout[0], rows) for rows in layout[1])


def heading_of(cell: str) -> str:
    return cell.lower().replace(" ", "_")


def layout_of(source: Source) -> tuple[Row, list[list[Row]]] | None:
    """The header, and each object's rows."""
    top = [] if source.is_json else source.top
    start = next((i for i, row in enumerate(top) if {*COLUMNS} <= {*map(heading_of, row.cells)}), None)
    if start is None:
        return None
    image_at, object_at = map([*map(heading_of, top[start].cells)].index, COLUMNS[:2])
    objects = defaultdict[tuple[str, str], list[Row]](list)
    for row in source.rows[start + 1 :]:
        if row.cell(image_at).lower() not in TOTALS:
            objects[row.cell(image_at), row.cell(object_at)].append(row)
    return top[start], [*objects.values()]


def object_of(header: Row, rows: list[Row]) -> Keypoints:
    image_at, object_at, label_at, x_at, y_at = map([*map(heading_of, header.cells)].index, COLUMNS[:5])
    image = as_typed(rows[0].cell(image_at)).removeprefix("./")
    return marked(
        [row.pair(x_at, y_at) for row in rows],
        labels=[as_typed(row.cell(label_at)) for row in rows],
        image_name=image,
        name=f"object {shortened(rows[0].cell(object_at))} in {shortened(image)}",
        frame="pixels",
    )
