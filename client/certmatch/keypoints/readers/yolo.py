"""YOLO pose: on each line a class, a box's centre and size, and the points, all normalised.

Nothing says whether a point has two numbers or three, or whether a score and a track's id end the line.
"""

from itertools import dropwhile

import numpy as np

from certmatch.keypoints.cells import Row
from certmatch.keypoints.objects import Keypoints, Objects, box_of, marked, numbered
from certmatch.keypoints.source import Source

HEAD = 5
MARGIN = 0.15  # of the box, by which points may lie outside it
COCO_POINTS = 17
Layout = tuple[int, int]  # the numbers of a point, and those that follow the last


def read_yolo(source: Source, widths: tuple[int, ...] = (3, 2)) -> Objects | None:
    rows = [row for row in source.rows if not row.is_comment]
    # A title is passed over. A line as long as the others is a header, and YOLO has none.
    rows = [*dropwhile(lambda row: not row.numbers and len(row.cells) < len(rows[-1].cells) - 1, rows)]
    if not (rows and all(map(_is_label, rows))):
        return None
    if len({len(row.cells) for row in rows}) > 1:
        raise ValueError("these seem to be YOLO outlines, since the lines differ in length; save pose labels")
    lines = np.array([[row.number(i) for i in range(len(row.cells))] for row in rows])
    if lines.shape[1] < HEAD + 4:
        raise ValueError("these seem to be YOLO boxes, with no points; save pose labels")
    layout = _layout(lines, widths, source.is_stated)
    return numbered(_object(line, layout) for line in lines)


def read_pairs(source: Source) -> Objects | None:
    return read_yolo(source, (2,)) if source.is_stated else None


def read_triples(source: Source) -> Objects | None:
    return read_yolo(source, (3,)) if source.is_stated else None


def _is_label(row: Row) -> bool:
    if len(row.cells) < HEAD or row.numbers < len(row.cells):
        return False
    kind, *box = (row.number(i) or 0 for i in range(HEAD))
    return (
        kind >= 0 and float(kind).is_integer() and all(0 <= one <= 1.01 for one in box) and min(box[2:]) > 0
    )


def _marks(lines: np.ndarray, layout: Layout) -> np.ndarray:
    """(objects, points, 2 or 3)."""
    return lines[:, HEAD : lines.shape[1] - layout[1]].reshape(len(lines), -1, layout[0])


def _layout(lines: np.ndarray, widths: tuple[int, ...], is_stated: bool) -> Layout:
    count, ends_with_id = lines.shape[1] - HEAD, ((lines[:, -1] % 1 == 0) & (lines[:, -1] >= 1)).all()
    layouts = [
        (width, extra)
        for width in widths
        for extra in ((2, 1, 0) if ends_with_id else (1, 0))
        if (count - extra) % width == 0
    ]
    flags = {one: _marks(lines, one)[..., 2:] for one in layouts}
    if labelled := [one for one in layouts if flags[one].any() and np.isin(flags[one], (0, 1, 2)).all()]:
        return labelled[0]
    layouts = [one for one in layouts if ((flags[one] >= 0) & (flags[one] <= 1)).all()]
    layouts = [*dict(reversed(layouts)).items()]  # the first of each width
    fitting = [one for one in layouts if _fills_the_boxes(lines, one)] or (layouts if is_stated else [])
    fitting = [one for one in fitting if _marks(lines, one).shape[1] == COCO_POINTS] or fitting
    if len(fitting) != 1:
        raise ValueError(
            "these YOLO lines may be outlines, or points with or without a visibility; "
            "for points, state the `format`: yolo_xy or yolo_xyv"
        )
    return fitting[0]


def _fills_the_boxes(lines: np.ndarray, layout: Layout) -> bool:
    """Points lie in their box and around its centre. The start of an outline, taken for a box, does not."""
    marks = _marks(lines, layout)
    is_sure = (marks[..., :2] != 0).any(axis=2) & (marks[..., 2:] >= 0.5).all(axis=2)
    offsets = ((marks[..., :2] - lines[:, None, 1:3]) / lines[:, None, 3:5])[is_sure]
    if not len(offsets) or np.abs(offsets).max() > 0.5 + MARGIN:
        return False
    return bool((offsets.min(axis=0) < 0).all() and (offsets.max(axis=0) > 0).all() and np.ptp(offsets) > 0.3)


def _object(line: np.ndarray, layout: Layout) -> Keypoints:
    centre, half = line[1:3], line[3:5] / 2
    marks, box = _marks(line[None], layout)[0].tolist(), box_of([*(centre - half), *(centre + half)])
    found = marked(marks, box=box, name=f"class {line[0]:g}", frame="normalised", is_predicted=True)
    return found.noting(*["the score or track id at the end of the line was not used"] * bool(layout[1]))
