"""Our own CSV, with a row for each point."""

import io
import re
from dataclasses import replace
from typing import Any

from certmatch.keypoints.cells import Row, as_number, as_typed
from certmatch.keypoints.objects import flag_of
from certmatch.keypoints.readers.transferred import COLUMNS, heading_of, layout_of, object_of
from certmatch.keypoints.source import Source
from certmatch.labels.formats import Entry, as_edited, id_in, image_of, numbers_for
from certmatch.labels.model import MISSING, LabelledObject, LabelSet, Landmark
from certmatch.labels.names import distinct, unnumbered
from certmatch.outputs import as_path_cell, write_rows
from certmatch.request import Point

OURS = [*COLUMNS, "error_radius", "tolerance", "estimate"]
MARK = re.compile(r"(trusted|doubtful|held)(?: at (.+)/(.+))?")


def read(source: Source, category: str | None) -> tuple[list[Entry], dict[str, Any]]:
    header, objects = layout_of(source) or (Row(0, []), [])
    headings, entries = distinct([*map(heading_of, header.cells)]), []
    for rows in objects:
        found = object_of(header, rows)
        records = [{name: as_typed(row.cell(i)) for i, name in enumerate(headings)} for row in rows]
        points = [_landmark(at, record) for at, record in zip(found.points, records, strict=True)]
        one = LabelledObject(
            image_of(found),
            points if any(found.points) or "estimate" in headings else [],
            id=id_in(records[0]["object"]),
            tolerance=as_number(records[0].get("tolerance", "")),
            history=[*map(_estimated_places, records)] if "estimate" in headings else None,
        )
        entries.append(Entry(found, one.remembering(None), unnumbered(found.labels or [])))
    used = {row.line for rows in objects for row in rows}
    others = [row for row in source.rows if row.line not in used and row is not header]
    above, below = (
        [[*map(as_typed, row.cells)] for row in others if (row.line > header.line) == side]
        for side in (False, True)
    )
    return entries, {
        "header": dict(zip(headings, map(as_typed, header.cells), strict=True)),
        "above": above,
        "below": below,
    }


def _estimated_places(record: dict[str, str]) -> list[Point]:
    found = MARK.fullmatch(record["estimate"].lower())
    return [(float(found[2]), float(found[3]))] if found and found[2] else []


def _landmark(at: Any, record: dict[str, str]) -> Landmark:
    now = Landmark(at, kept={"certmatch": {name: cell for name, cell in record.items() if name not in OURS}})
    confidence, radius = (as_number(record.get(name, "")) for name in ("confidence", "error_radius"))
    is_flagged, mark = flag_of(record["needs_review"]) > 0, record.get("estimate", "").lower()
    written = Landmark(None, "estimate", confidence if at else None, radius)
    if found := MARK.fullmatch(mark):
        place = next(iter(_estimated_places(record)), None)
        written = replace(written, at=place, needs_review=found[1] != "trusted", is_held=found[1] == "held")
    elif "estimate" not in record and record.get("tolerance") and (at or is_flagged):
        # Release 0.3 did not say where an estimate lay, so this may be a correction.
        is_trusted = flag_of(record["trusted"]) > 0
        written = replace(written, at=at, needs_review=not is_trusted, is_held=at is not None)
    else:
        written = MISSING if mark == "missing" else Landmark()
    return as_edited(written, now, is_flagged)


def write(labels: LabelSet) -> str:
    kept, names = labels.kept.get("certmatch", {}), distinct(labels.names)
    objects = [one for one in labels.objects if not one.image.is_aside]
    rows = [
        point.kept.get("certmatch", {})
        | _cells(point, one)
        | {"object": one.id if isinstance(one.id, str) else number, "label": name}
        for one, number in zip(objects, numbers_for([one.id for one in objects]), strict=True)
        for name, point in zip(names, one.padded(len(names)), strict=True)
    ]
    header = dict(kept.get("header", {}))
    header |= {name: name for name in (*OURS, *(name for row in rows for name in row)) if name not in header}
    lines = [
        *kept.get("above", []),
        header.values(),
        *(map(row.get, header) for row in rows),
        *kept.get("below", []),
    ]
    write_rows(file := io.StringIO(newline=""), lines)
    return file.getvalue()


def _cells(point: Landmark, one: LabelledObject) -> dict[str, Any]:
    x, y = point.at or (None, None)
    verdict = "held" if point.is_held else "doubtful" if point.needs_review else "trusted"
    marks = {"label": None, "missing": "missing", "estimate": verdict + (f" at {x}/{y}" if point.at else "")}
    return {
        "image": as_path_cell(one.image.name),
        "x": x,
        "y": y,
        "visibility": 2 if point.is_trusted else 1 if point.at else 0,
        "confidence": point.certainty,
        "trusted": point.is_trusted,
        "needs_review": point.needs_review,
        "error_radius": point.error_radius,
        "tolerance": one.tolerance if one.has_estimates else None,
        "estimate": marks[point.state],
    }
