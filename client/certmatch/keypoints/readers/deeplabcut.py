"""DeepLabCut's CSV, of labels or of predictions, for one animal or several."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from certmatch.images import PICTURE_NAME
from certmatch.keypoints.cells import Row, as_typed, check_cells, check_decimal_marks, check_widths
from certmatch.keypoints.objects import Keypoints, Objects, marked, numbered, shortened
from certmatch.keypoints.source import Source

HEADINGS = ("scorer", "individuals", "bodyparts", "coords")
Parts = dict[str, dict[str, int]]  # by body part, the columns of x, y and likelihood


@dataclass(frozen=True)
class Layout:
    header: dict[str, Row]
    rows: list[Row]
    first: int  # column of numbers; the image's path fills one before it, or three

    @cached_property
    def columns(self) -> list[tuple[str, str, str]]:
        """From the first on, each one's individual, body part and coordinate."""
        animals, parts, coords = (self.header.get(name, Row(0, [])) for name in HEADINGS[1:])
        return [
            (animals.cell(i), parts.cell(i), coords.cell(i).lower())
            for i in range(self.first, len(coords.cells))
            if any(coords.cells[i:])
        ]

    @cached_property
    def _parts(self) -> dict[str, Parts]:
        animals = defaultdict[str, Parts](lambda: defaultdict(dict))
        for column, (animal, part, axis) in enumerate(self.columns, self.first):
            if axis in ("x", "y", "likelihood") and animals[animal][part].setdefault(axis, column) != column:
                raise ValueError(f"column {column + 1} repeats a body part; keep one scorer's columns")
        return animals

    def animals(self, row: Row) -> dict[str, Keypoints]:
        """Predictions have a frame's number in place of an image."""
        where = "/".join(as_typed(cell).removeprefix("./") for cell in row.cells[: self.first] if cell)
        image = where if PICTURE_NAME.search(where) else None
        return {
            animal: marked(
                [
                    (
                        *row.pair(part["x"], part["y"]),
                        row.cell(part["likelihood"]) if "likelihood" in part else None,
                    )
                    for part in parts.values()
                ],
                labels=[*map(as_typed, parts)],
                image_name=image,
                name=" in ".join(map(shortened, filter(None, (animal, image or f"frame {where}")))),
                frame="pixels",
                is_predicted=any("likelihood" in part for part in parts.values()),
            )
            for animal, parts in self._parts.items()
        }


def read_deeplabcut(source: Source) -> Objects | None:
    if (layout := layout_of(source)) is None:
        return None
    objects = numbered(one for row in layout.rows for one in layout.animals(row).values())
    return {number: one for number, one in objects.items() if any(one.points)}


def layout_of(source: Source) -> Layout | None:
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
    return Layout(header, rows, coords.index("x"))
