"""CSV, TSV and whitespace text. Where a table could mean two things, the error says how to settle it."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from certmatch.keypoints.objects import Keypoints, is_visible, point

MOST_ROWS, MOST_CELLS = 20_000, 500_000
NUMBER = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# Thousands marks that cannot be decimal marks: 1,130.75 and 1.130,75, or a no-break space.
CLEARLY_GROUPED = re.compile(r"([1-9]\d{0,2})(?:,(\d{3}\.\d+)|\.(\d{3},\d+)|[\xa0\u202f](\d{3}(?:[.,]\d+)?))")
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # but not a spreadsheet's error, such as #REF!
SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
HEADINGS = {
    "x": ("x", "col", "column", "axis 1"),
    "y": ("y", "row", "axis 0"),
    "label": ("label", "name", "keypoint", "landmark", "part", "bodypart", "point", "id", "index"),
    "visibility": ("visibility", "visible", "v"),
    "object": ("object", "instance", "individual", "person", "track", "image", "file", "filename", "frame"),
}
SPELLINGS = {
    role: [
        form for one in names for form in (one, f"{one} name", f"{one} id", f"point {one}", f"keypoint {one}")
    ]
    for role, names in HEADINGS.items()
}
ALL_SPELLINGS = {form for forms in SPELLINGS.values() for form in forms}
FILLER = {"px", "pixel", "pixels", "in", "coord", "coordinate", "pos", "position", "pt", "kp"}
SETTLE = "add a header that names the x and y columns"


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_table(text: str) -> Keypoints:
    lines = text.splitlines(keepends=True)
    if len(lines) > MOST_ROWS or max(map(len, lines), default=0) > MOST_ROWS:
        raise ValueError(f"the file has over {MOST_ROWS} lines, or a line of over {MOST_ROWS} characters")
    if max(len(text.split(maxsplit=MOST_CELLS)), *map(text.count, "\t;|,")) > MOST_CELLS:
        raise ValueError(f"the table is over the limit of {MOST_CELLS} cells; keep the points' columns")
    tables = {separator: _split(lines, separator) for separator in "\t;|, "}
    separator = max(tables, key=lambda one: _fitness(tables[one]))
    rows = tables[separator]
    while rows and rows[-1].cells[0].lower().rstrip(":") in SUMMARIES:
        rows.pop()
    headed = next((i for i, row in enumerate(rows) if {"x", "y"} <= _named_columns(row).keys()), None)
    if headed is None:
        rows = _data_rows([row for row in rows if not COMMENT.match(row.cells[0])])
        columns = _guessed_columns(rows)
    else:
        header, columns = rows[headed], _named_columns(rows[headed])
        rows = [
            row for row in rows[headed + 1 :] if row.cells != header.cells and not _is_comment(row, columns)
        ]
        if separator == " ":
            header = _one_word_a_column(header, rows)
        columns = _aligned(_named_columns(header), header, rows)
    if "object" in columns and len(objects := {row.cell(columns["object"]) for row in rows} - {""}) > 1:
        raise ValueError(
            f"the table holds several objects ({', '.join(sorted(objects)[:10])}); keep one's rows"
        )

    _check_decimal_marks(rows, (columns["x"], columns["y"]))
    points = []
    for row in rows:
        hidden = "visibility" in columns and not is_visible(row.cell(columns["visibility"]))
        x, y = _number(row, columns["x"]), _number(row, columns["y"])
        if (x is None) != (y is None) and not hidden:
            raise ValueError(f"line {row.line} has only one of x and y")
        points.append(point(x, y, not hidden))
    labels = [row.cell(columns["label"]) or None for row in rows] if "label" in columns else None
    return Keypoints(points, labels)


def _split(lines: list[str], separator: str) -> list[Row]:
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [_ungrouped(cell.strip()) for cell in cells]) for cells in reader]
    except csv.Error:
        return []
    return [row for row in rows if any(row.cells)]


def _ungrouped(cell: str) -> str:
    grouped = CLEARLY_GROUPED.fullmatch(cell)
    return "".join(grouped.groups("")) if grouped else cell


def _numbers_in(row: Row) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in row.cells)


def _fitness(rows: list[Row]) -> tuple[int, int]:
    """The right separator leaves two whole numbers on the most rows, and cuts no decimal comma."""
    numeric = [row for row in rows if _numbers_in(row) >= 2]
    torn = sum(bool(re.fullmatch(r"\d+\s+\d+", cell)) for row in numeric for cell in row.cells)
    return len(numeric), -torn


def _named_columns(row: Row) -> dict[str, int]:
    names = []
    for cell in row.cells:
        has_letters = cell.lower() != cell.upper()
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower() if has_letters else ""
        names.append(
            spaced and " ".join(one for one in re.findall(r"[a-z]+|\d+", spaced) if one not in FILLER)
        )
    columns, known = {}, ALL_SPELLINGS.intersection(names)
    for role, spellings in SPELLINGS.items() if known else ():
        if found := next((name for name in spellings if name in known), None):
            if role in "xy" and names.count(found) > 1:
                raise ValueError(f"line {row.line} names {role} more than once; keep one object's columns")
            columns[role] = names.index(found)
    return columns


def _is_comment(row: Row, columns: dict[str, int]) -> bool:
    """A label may start with # too, and then its row has coordinates."""
    labelled = min(columns["x"], columns["y"]) > 0 and row.cells[0] != "#"
    return bool(COMMENT.match(row.cells[0])) and not (labelled and NUMBER.fullmatch(row.cell(columns["x"])))


def _one_word_a_column(header: Row, rows: list[Row]) -> Row:
    """Between spaces, the units and filler of `x [px] y position` are cells, and would shift the columns."""
    width = max((len(row.cells) for row in rows), default=0) + (header.cells[0] == "#")
    if len(header.cells) <= width:
        return header
    words = [cell for cell in header.cells if cell[:1] not in "([" and cell.lower() not in FILLER]
    if len(words) > width:
        raise ValueError(
            f"line {header.line} has more words than the rows have columns; use one word for each"
        )
    return Row(header.line, words)


def _aligned(columns: dict[str, int], header: Row, rows: list[Row]) -> dict[str, int]:
    """R and pandas leave the index out of a header, and NumPy puts a `#` before it."""
    widths = {len(row.cells) for row in rows}
    if header.cells[0] == "#" and widths == {len(header.cells) - 1}:
        return {role: column - 1 for role, column in columns.items()}
    if widths == {len(header.cells) + 1} and all(row.cells[-1] for row in rows) and _is_index(rows, 0):
        return {role: column + 1 for role, column in columns.items()}
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise ValueError(
                f"line {row.line} has more cells than the header; with decimal commas, separate by ;"
            )
    return columns


def _data_rows(rows: list[Row]) -> list[Row]:
    """Without the title above them. A line that may be a mistyped point is kept, to be refused."""
    first = next((i for i, row in enumerate(rows) if _numbers_in(row) >= 2), None)
    if first is None:
        raise ValueError("no line holds two numbers, x and y, and it does not start as JSON does")
    columns = [i for i, cell in enumerate(rows[first].cells) if NUMBER.fullmatch(cell)]
    while first and len((above := rows[first - 1]).cells) == len(rows[first].cells):
        cells = [above.cells[i].lower() for i in columns]
        if all(cells) and not set(cells) <= MISSING and not any(map(NUMBER.fullmatch, cells)):
            raise ValueError(f"line {above.line} looks like a header, but names no x and y; {SETTLE}")
        if not set(cells) <= MISSING and not any(map(NUMBER.fullmatch, cells)):
            break
        first -= 1
    # pandas heads unnamed columns with their numbers.
    named = [cell for cell in rows[first].cells if cell]
    if named == ["0", "1"]:
        if not rows[first].cells[0]:
            return rows[first + 1 :]
        raise ValueError(f"line {rows[first].line} could be column numbers or the point (0, 1); {SETTLE}")
    return rows[first:]


def _guessed_columns(rows: list[Row]) -> dict[str, int]:
    if not rows:
        raise ValueError("the table has no rows")
    # Cell by cell: one wide row must not make every row cost as much.
    filled = Counter(i for row in rows for i, cell in enumerate(row.cells) if cell.lower() not in MISSING)
    numbers = Counter(i for row in rows for i, cell in enumerate(row.cells) if NUMBER.fullmatch(cell))
    numeric = sorted(i for i in filled if 2 * numbers[i] > filled[i])
    texts = sorted(filled.keys() - set(numeric))
    columns = {"label": texts[0]} if texts else {}
    if len(numeric) == 3 and all(row.cell(numeric[0]) for row in rows):
        indexed = _is_index(rows, numeric[0])
        flagged = all(_number(row, numeric[2]) in (0, 1, 2) for row in rows)
        if indexed != flagged:
            columns.setdefault(*(("label", numeric.pop(0)) if indexed else ("visibility", numeric.pop())))
    if len(numeric) != 2:
        raise ValueError(f"the table has {len(numeric)} columns of numbers; {SETTLE}")
    return columns | {"x": numeric[0], "y": numeric[1]}


def _is_index(rows: list[Row], column: int) -> bool:
    values = [
        float(row.cell(column).replace(",", ".")) if NUMBER.fullmatch(row.cell(column)) else None
        for row in rows
    ]
    return values in (list(range(len(rows))), list(range(1, len(rows) + 1)))


def _check_decimal_marks(rows: list[Row], columns: tuple[int, int]) -> None:
    """1,234 is a thousand or about one. It is a decimal only where another number shows its mark to be."""
    cells = [(row.line, row.cell(column)) for row in rows for column in columns]
    for mark in ",.":
        marked = [(line, cell) for line, cell in cells if mark in cell]
        could_group = all(
            GROUPED.fullmatch(cell) and float(cell.replace(",", ".")) < 20 for _, cell in marked
        )
        if marked and could_group and (mark == "," or len(marked) < sum(bool(cell) for _, cell in cells)):
            line, cell = marked[0]
            raise ValueError(
                f"line {line}: {cell} could be a decimal or thousands; drop the mark or add a digit"
            )


def _number(row: Row, column: int) -> float | None:
    cell = row.cell(column)
    if cell.lower() in MISSING:
        return None
    if not NUMBER.fullmatch(cell):
        raise ValueError(f"line {row.line}: {cell[:40]!r} is not a number")
    return float(cell.replace(",", "."))
