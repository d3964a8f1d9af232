"""DeepLabCut's CSV: a row for each image, and columns for each individual."""

import io
from itertools import count
from pathlib import PurePath
from typing import Any

from certmatch.keypoints.cells import as_typed
from certmatch.keypoints.readers.deeplabcut import Layout, layout_of
from certmatch.keypoints.source import Source
from certmatch.labels.formats import Entry, image_of
from certmatch.labels.model import Image, LabelledObject, LabelSet, Landmark
from certmatch.labels.names import distinct, folded, path_parts, unnumbered
from certmatch.outputs import as_path_cell, write_rows

FRAMES, SHARED, OUR_SCORER = "labeled-data", "single", "certmatch"
Column = tuple[str, str, str]  # the individual, the body part and the coordinate


def read(source: Source, category: str | None) -> tuple[list[Entry], dict[str, Any]]:
    layout = layout_of(source)
    assert isinstance(layout, Layout)
    columns, entries = [[*map(as_typed, one)] for one in layout.columns], []
    for row in layout.rows:
        animals = layout.animals(row)
        cells = [as_typed(row.cell(index)) for index in range(layout.first + len(columns))]
        rest = [
            [*one, cell]
            for one, cell in zip(columns, cells[layout.first :], strict=True)
            if one[2] not in "xy"
        ]
        first, path = next(iter(animals.values())), [*filter(None, cells[: layout.first])]
        image = Image(image_of(first).name, kept={"deeplabcut": {"path": path, "rest": rest}})
        entries += [
            Entry(
                one,
                LabelledObject(image, [*map(Landmark, one.points)], individual=as_typed(name) or None),
                unnumbered(one.labels or []),
            )
            for name, one in animals.items()
            if any(one.points)
        ] or [Entry(first, LabelledObject(image), unnumbered(first.labels or []))]
    used = {row.line for row in (*layout.header.values(), *layout.rows)}
    scorer = layout.header["scorer"].cell(layout.first) if "scorer" in layout.header else OUR_SCORER
    above = [[*map(as_typed, row.cells)] for row in source.rows if row.line not in used]
    return entries, {"columns": columns, "first": layout.first, "scorer": as_typed(scorer), "above": above}


def write(labels: LabelSet, scorer: str | None = None) -> str:
    kept = labels.kept.get("deeplabcut", {})
    columns: list[Column] = [(animal, part, axis) for animal, part, axis in kept.get("columns", [])]
    spellings = {folded(part): part for _, part, _ in columns if part not in labels.names}
    names = [spellings.pop(folded(one), one) for one in distinct(labels.names)]
    rows = dict[Any, list[LabelledObject]]()
    for one in labels.objects:
        if not one.image.is_aside:
            rows.setdefault(one.image.key, []).append(one)
    animals = [
        *dict.fromkeys(
            filter(None, (*(one[0] for one in columns), *(one.individual for one in labels.objects)))
        )
    ]
    if not animals and any(len(some) > 1 for some in rows.values()):
        animals, columns = ["individual1"], [("individual1", *one[1:]) for one in columns]
    known = {*columns}
    cells = [_cells(some, names, animals, known) for some in rows.values()]
    # Every individual has every part, but for those that the file gives to none of them.
    parts = [one for one in names if (SHARED, one, "x") not in known]
    animals = [*dict.fromkeys([*(animals or [""]), *(one[0] for row in cells for one in row)])]
    columns += [
        (animal, part, axis) for animal in animals if animal != SHARED for part in parts for axis in "xy"
    ]
    columns = [*dict.fromkeys([*columns, *(one for row in cells for one in row)])]

    first, images = kept.get("first", 1), [some[0].image for some in rows.values()]
    paths = (one.kept["deeplabcut"]["path"] for one in labels.images if "deeplabcut" in one.kept)
    folder = path_parts("/".join(next(paths, [])))[:-1]
    header = {"scorer": [scorer or kept.get("scorer", OUR_SCORER)] * len(columns)}
    header |= zip(("individuals", "bodyparts", "coords"), map(list, zip(*columns, strict=True)), strict=False)
    lines = [
        *kept.get("above", []),
        *([title, *[None] * (first - 1), *row] for title, row in header.items() if any(row)),
        *(
            [*_path(image, folder, first), *map(row.get, columns)]
            for image, row in zip(images, cells, strict=True)
        ),
    ]
    write_rows(file := io.StringIO(newline=""), lines)
    return file.getvalue()


def _cells(
    objects: list[LabelledObject], names: list[str], animals: list[str], known: set[Column]
) -> dict[Column, Any]:
    """An object that is no individual yet takes the first that this image does not have."""
    cells = {
        (a, part, axis): cell
        for a, part, axis, cell in objects[0].image.kept.get("deeplabcut", {}).get("rest", [])
    }
    taken = {SHARED, *(one.individual for one in objects)}
    numbered = (name for number in count(1) if (name := f"individual{number}") not in {*animals, *taken})
    free = iter([one for one in animals if one not in taken])
    for one in objects:
        animal = one.individual or (next(free, None) or next(numbered) if animals else "")
        for name, point in zip(names, one.points, strict=False):
            owner = SHARED if (SHARED, name, "x") in known and (animal, name, "x") not in known else animal
            if point.at and (point.label or (owner, name, "x") not in cells):
                cells |= {(owner, name, "x"): point.at[0], (owner, name, "y"): point.at[1]}
    return cells


def _path(image: Image, folder: list[str], width: int) -> list[str | None]:
    """DeepLabCut names its frames from the project's folder, in one column or in three."""
    own, on_disk = image.kept.get("deeplabcut", {}).get("path"), PurePath(image.location or "").parts[-3:]
    parts = path_parts(image.name)
    if own and path_parts("/".join(own))[-1] == parts[-1] and len(own) <= width:
        parts = own
    elif len(on_disk) == 3 and on_disk[0] == FRAMES:
        parts = [*on_disk[:2], parts[-1]]
    elif len(parts) == 1 and folder[:1] == [FRAMES]:
        parts = [*folder, *parts]
    parts = [*parts[: width - 1], "/".join(parts[width - 1 :])] if len(parts) > width else parts
    return [*[None] * (width - len(parts)), *map(as_path_cell, parts)]
