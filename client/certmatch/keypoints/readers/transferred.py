"""The CSV that `certmatch transfer` writes, whose other columns say nothing of where a point is."""

from collections import defaultdict

from certmatch.keypoints.cells import Row, as_typed
from certmatch.keypoints.objects import Objects, marked, numbered, shortened
from certmatch.keypoints.source import Source

COLUMNS = ["image", "object", "label", "x", "y", "visibility", "confidence", "trusted", "needs_review"]
TOTALS = ("total", "sum")


def read_transferred(source: Source) -> Objects | None:
    top = [] if source.is_json else source.top
    headers = [[cell.lower().replace(" ", "_") for cell in row.cells] for row in top]
    header = next((one for one in headers if set(COLUMNS) <= set(one)), None)
    if header is None:
        return None
    image_at, object_at, label_at, x_at, y_at = map(header.index, COLUMNS[:5])
    objects = defaultdict[tuple[str, str], list[Row]](list)
    for row in source.rows[headers.index(header) + 1 :]:
        if row.cell(image_at).lower() not in TOTALS:
            objects[row.cell(image_at), row.cell(object_at)].append(row)
    return numbered(
        marked(
            [row.pair(x_at, y_at) for row in rows],
            labels=[as_typed(row.cell(label_at)) for row in rows],
            image_name=as_typed(image),
            name=f"object {shortened(number)} in {shortened(image)}",
            frame="pixels",
        )
        for (image, number), rows in objects.items()
    )
