"""The CSV that `certmatch transfer` writes, whose other columns say nothing of where a point is."""

from collections import defaultdict

from certmatch.keypoints.cells import Row
from certmatch.keypoints.objects import Objects, marked, numbered, shortened
from certmatch.keypoints.source import Source

COLUMNS = ["image", "object", "label", "x", "y", "visibility", "confidence", "trusted", "needs_review"]
IMAGE, OBJECT, LABEL, X, Y = range(5)


def read_transferred(source: Source) -> Objects | None:
    top = [] if source.is_json else source.top
    headers = [[cell.lower() for cell in row.cells[: len(COLUMNS)]] for row in top]
    if COLUMNS not in headers:
        return None
    objects = defaultdict[tuple[str, str], list[Row]](list)
    for row in source.rows[headers.index(COLUMNS) + 1 :]:
        objects[row.cell(IMAGE), row.cell(OBJECT)].append(row)
    return numbered(
        marked(
            [row.pair(X, Y) for row in rows],
            labels=[_text(row.cell(LABEL)) for row in rows],
            image_name=_text(image),
            name=f"object {shortened(number)} in {shortened(image)}",
            frame="pixels",
        )
        for (image, number), rows in objects.items()
    )


def _text(cell: str) -> str:
    """Without the apostrophe that kept it from being a formula."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell
