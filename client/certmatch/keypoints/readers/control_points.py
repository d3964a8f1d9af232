"""The control points of QGIS's georeferencer, BigWarp and Hugin."""

import re
from collections import defaultdict

from certmatch.keypoints.cells import check_widths
from certmatch.keypoints.objects import Objects, check_count, marked, numbered, shortened, size_of
from certmatch.keypoints.source import Source

HUGIN_FIELD = re.compile(r'(?<!\S)([a-zA-Z]+)("[^"]*"|\S*)')


def read_qgis(source: Source) -> Objects | None:
    for index, header in enumerate(source.top):
        names = [cell.lower() for cell in header.cells]
        axes = next((name for name in ("source", "pixel") if f"{name}x" in names), None)
        if not (axes and {"mapx", f"{axes}y", "enable"} <= set(names)):
            continue
        rows = source.rows_under(index)
        check_widths(header, rows)
        pairs = [row.pair(names.index(f"{axes}x"), names.index(f"{axes}y")) for row in rows]
        if any(y and y > 0 for _, y in pairs):
            raise ValueError("QGIS wrote these in map units, since the image was georeferenced already")
        flags = [row.cell(names.index("enable")) for row in rows]
        marks = [(x, y and -y, flag) for (x, y), flag in zip(pairs, flags, strict=True)]
        return {0: marked(marks, frame="pixels").noting("y was negative, and its sign was dropped")}
    return None


def read_bigwarp(source: Source) -> Objects | None:
    """A name, whether it is active, and its place on the moving and on the fixed image."""
    rows = [row for row in source.rows if row.numbers >= 2 and not row.is_comment]
    is_own = (len(row.cells) >= 6 and row.cell(1).lower() in ("true", "false") for row in rows)
    if not (rows and all(is_own)) or any("x" in map(str.lower, row.cells) for row in source.rows):
        return None
    if any(row.cell(6) for row in rows):
        raise ValueError("these are BigWarp's 3D landmarks; keep one slice's x and y")
    labels = [row.cell(0) for row in rows]
    return numbered(
        marked([_placed(*row.pair(x, x + 1), row.cell(1)) for row in rows], labels=labels, name=name)
        for x, name in ((2, "moving image"), (4, "fixed image"))
    )


def _placed(
    x: float | None, y: float | None, is_active: str
) -> tuple[float | None, float | None, str] | None:
    return None if x == float("inf") else (x, y, is_active)


def read_hugin(source: Source) -> Objects | None:
    if source.is_json or not re.search(r"(?m)^c n\d+ N\d+ ", source.text):
        return None
    check_count(source.text.count("\nc "))
    images, points = [], defaultdict(list)
    for kind, line in re.findall(r"(?m)^([ic]) (.{0,5000})", source.text):
        fields = dict(HUGIN_FIELD.findall(line))
        if kind == "i":
            images.append(fields)
        elif fields.get("t", "0") == "0":  # the other types mark lines
            points[int(fields["n"])].append((fields["x"], fields["y"]))
            points[int(fields["N"])].append((fields["X"], fields["Y"]))
    objects = {}
    for number, image in enumerate(images):
        name, size = image.get("n", "").strip('"'), size_of(image.get("w"), image.get("h"))
        if marks := points[number]:
            objects[number] = marked(
                marks, image_name=name or None, image_size=size, name=shortened(name), frame="pixels"
            )
    return objects
