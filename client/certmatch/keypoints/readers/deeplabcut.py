"""DeepLabCut's CSV, of labels or of predictions, for one animal or several."""

from collections import defaultdict
from collections.abc import Iterator

from certmatch.images import PICTURE_NAME
from certmatch.keypoints.cells import Row, as_typed, check_cells, check_decimal_marks, check_widths
from certmatch.keypoints.objects import Keypoints, Objects, marked, numbered, shortened
from certmatch.keypoints.source import Source

HEADINGS = ("scorer", "individuals", "bodyparts", "coords")
Parts = dict[str, dict[str, int]]  # by body part, the columns of x, y and likelihood


def read_deeplabcut(source: Source) -> Objects | None:
    header = {row.cell(0).lower(): row for row in source.rows if row.cell(0).lower() in HEADINGS}
    if not {"bodyparts", "coords"} <= header.keys():
        return None
    start = next(i for i, row in enumerate(source.rows) if row.cell(0).lower() == "coords")
    rows = [row for row in source.rows[start:] if row.cell(0).lower() not in HEADINGS and not row.is_comment]
    coords = [cell.lower() for cell in header["coords"].cells]
    if "z" in coords or "x" not in coords:
        raise ValueError("DeepLabCut's coords must be x and y; 3D poses are not in pixels")
    check_widths(header["coords"], rows)
    check_cells(len(rows) * len(coords))
    check_decimal_marks(rows, [i for i, cell in enumerate(coords) if cell in ("x", "y")])
    first, animals = coords.index("x"), defaultdict[str, Parts](lambda: defaultdict(dict))
    for column in range(first, len(coords)):
        animal = header["individuals"].cell(column) if "individuals" in header else ""
        if coords[column] not in ("x", "y", "likelihood"):
            continue
        part = animals[animal][header["bodyparts"].cell(column)]
        if part.setdefault(coords[column], column) != column:
            raise ValueError(f"column {column + 1} repeats a body part; keep one scorer's columns")
    objects = numbered(one for row in rows for one in _animals(row, first, animals))
    return {number: one for number, one in objects.items() if any(one.points)}


def _animals(row: Row, first: int, animals: dict[str, Parts]) -> Iterator[Keypoints]:
    # The image's path fills one column or three. Predictions have a frame's number instead.
    where = "/".join(map(as_typed, filter(None, row.cells[:first])))
    image = where if PICTURE_NAME.search(where) else None
    for animal, parts in animals.items():
        marks = [
            (*row.pair(part["x"], part["y"]), row.cell(part["likelihood"]) if "likelihood" in part else None)
            for part in parts.values()
        ]
        yield marked(
            marks,
            labels=[*map(as_typed, parts)],
            image_name=image,
            name=" in ".join(map(shortened, filter(None, (animal, image or f"frame {where}")))),
            frame="pixels",
            is_predicted=any("likelihood" in part for part in parts.values()),
        )
