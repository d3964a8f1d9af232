"""From text to rows of cells, whatever separates them, and from a cell to a number."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

MOST_ROWS, MOST_CELLS = 20_000, 500_000
NUMBER = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# Thousands marks that cannot be decimal marks: 1,130.75 and 1.130,75, or a no-break space.
CLEARLY_GROUPED = re.compile(r"([1-9]\d{0,2})(?:,(\d{3}\.\d+)|\.(\d{3},\d+)|[\xa0\u202f](\d{3}(?:[.,]\d+)?))")
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # but not a spreadsheet's error, such as #REF!
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
# Also after what a spreadsheet with other settings would take for the end of a cell.
FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])|^(?=[\t\r])')
GUARDED_FORMULA = re.compile(r"""(^|[;\t\r\n])'(?=[\s"]*[=+\-@＝＋－＠])""")
IS_LIMITED = ContextVar("is_limited", default=True)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    unit: str = "line"  # what `line` counts
    is_spaced: bool = False  # so a cell is one word

    def __str__(self) -> str:
        return f"{self.unit} {self.line}"

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def number(self, column: int) -> float | None:
        """None where the cell says that it is missing."""
        cell = self.cell(column)
        if (value := as_number(cell)) is None and cell.lower() not in MISSING:
            raise ValueError(f"{self}: {cell[:40]!r} is not a number")
        return value

    def pair(self, x: int, y: int) -> tuple[float | None, float | None]:
        pair = self.number(x), self.number(y)
        if pair.count(None) == 1:
            raise ValueError(f"{self} has only one of x and y")
        return pair

    @property
    def numbers(self) -> int:
        return sum(bool(NUMBER.fullmatch(cell)) for cell in self.cells)

    @property
    def is_comment(self) -> bool:
        return bool(COMMENT.match(self.cell(0)))


def as_number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else None


def as_typed(cell: str) -> str:
    """Without the apostrophe that kept it from being a formula."""
    return GUARDED_FORMULA.sub(r"\1", cell) if "'" in cell else cell


@contextmanager
def without_limits() -> Iterator[None]:
    """The limits suit one job's points. A folder's labels may have any number of rows."""
    token = IS_LIMITED.set(False)
    try:
        yield
    finally:
        IS_LIMITED.reset(token)


def is_index(values: list[float | None]) -> bool:
    return values in (list(range(len(values))), list(range(1, len(values) + 1)))


def lines_of(text: str) -> list[str]:
    """With their ends."""
    if not IS_LIMITED.get():
        return text.splitlines(keepends=True)
    if text.count("\n") <= MOST_ROWS:
        lines = text.splitlines(keepends=True)
        if max([len(lines), *map(len, lines)]) <= MOST_ROWS:
            return lines
    raise ValueError(f"the file has over {MOST_ROWS} lines, or a line of over {MOST_ROWS} characters")


def split_table(text: str) -> list[Row]:
    lines = lines_of(text)
    check_cells(max(len(text.split(maxsplit=MOST_CELLS)), *map(text.count, "\t;|,")))
    return max((_split(lines, one) for one in "\t;|, " if one in text or one in ", "), key=_fitness)


def check_cells(count: int) -> None:
    if count > MOST_CELLS and IS_LIMITED.get():
        raise ValueError(f"the table is over the limit of {MOST_CELLS} cells; keep the points' columns")


def check_widths(header: Row, rows: list[Row]) -> None:
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise ValueError(f"{row} has more cells than the header; with decimal commas, separate by ;")


def check_decimal_marks(rows: list[Row], columns: Collection[int]) -> None:
    """1,234 is a thousand or about one. It is a decimal only where another number shows its mark to be."""
    check_cells(len(rows) * len(columns))
    cells = [(row, row.cell(column)) for row in rows for column in columns]
    for mark in ",.":
        marked = [(row, cell) for row, cell in cells if mark in cell]
        could_group = all(
            GROUPED.fullmatch(cell) and float(cell.replace(",", ".")) < 20 for _, cell in marked
        )
        if marked and could_group and (mark == "," or len(marked) < sum(bool(cell) for _, cell in cells)):
            row, cell = marked[0]
            raise ValueError(f"{row}: {cell} could be a decimal or thousands; drop the mark or add a digit")


def _split(lines: list[str], separator: str) -> list[Row]:
    if is_spaced := separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [_ungrouped(cell.strip()) for cell in cells]) for cells in reader]
    except csv.Error:
        return []
    return [Row(line, cells, is_spaced=is_spaced) for line, cells in rows if any(cells)]


def _ungrouped(cell: str) -> str:
    grouped = CLEARLY_GROUPED.fullmatch(cell)
    return "".join(grouped.groups("")) if grouped else cell


def _fitness(rows: list[Row]) -> tuple[int, int]:
    """The right separator leaves two whole numbers on the most rows, and cuts no decimal comma."""
    numeric = [row for row in rows if row.numbers >= 2]
    torn = sum(bool(re.fullmatch(r"\d+\s+\d+", cell)) for row in numeric for cell in row.cells)
    return len(numeric), -torn
