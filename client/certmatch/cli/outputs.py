"""Files that the commands write."""

import csv
import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any, TextIO

NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
# Also after what a spreadsheet with other settings would take for the end of a cell.
FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])|^(?=[\t\r])')


@contextmanager
def replacing(path: Path, keeps_the_old: bool = False) -> Iterator[TextIO]:
    """The file is whole or untouched. The old one may be kept as `name.~1~`."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        if keeps_the_old and path.exists() and path.read_bytes() != partial.read_bytes():
            backups = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
            path.replace(next(one for one in backups if not one.exists()))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def backups_of(path: Path) -> list[Path]:
    """The oldest first."""
    return sorted(path.parent.glob(f"{glob.escape(path.name)}.~*~"), key=lambda one: one.stat().st_mtime)


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    """Before the work, and not after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{path} cannot be written: it is a folder, or its folder does not exist")
    if path.resolve() in {one.resolve() for one in inputs}:
        raise ValueError(f"{path} is also one of this command's other files; choose another name")


def write_table(file: TextIO, columns: list[str], rows: Iterable[Mapping[str, Any]]) -> None:
    write_rows(file, chain([columns], ([row.get(name) for name in columns] for row in rows)))


def write_rows(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(file).writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    """An apostrophe keeps text from becoming a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return (
        FORMULA_START.sub(r"\1'", value) if isinstance(value, str) and not NUMBER.fullmatch(value) else value
    )
