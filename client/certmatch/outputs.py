"""Files that the commands write."""

import csv
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, TextIO

from certmatch.keypoints.cells import FORMULA_START

NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


@contextmanager
def replacing(path: Path, keeps_the_old: bool = False) -> Iterator[TextIO]:
    with replacing_bytes(path, keeps_the_old) as file:
        yield (text := TextIOWrapper(file, "utf-8", "backslashreplace", newline=""))
        text.detach()


@contextmanager
def replacing_bytes(path: Path, keeps_the_old: bool = False) -> Iterator[BinaryIO]:
    """The file is whole or untouched. The old one may be kept as `name.~1~`."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if keeps_the_old and path.exists() and path.read_bytes() != partial.read_bytes():
            shutil.copy2(path, free_backup_of(path))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def free_backup_of(path: Path, ending: str = "") -> Path:
    names = (path.with_name(f"{path.name}.~{number}~{ending}") for number in count(1))
    return next(one for one in names if not one.exists())


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    """Before the work, and not after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{path} cannot be written: it is a folder, or its folder does not exist")
    if path.resolve() in {one.resolve() for one in inputs}:
        raise ValueError(f"{path} is also one of this command's other files; choose another name")
    try:
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise ValueError(f"{path} cannot be written: {error.strerror}") from None


def write_table(file: TextIO, columns: list[str], rows: Iterable[Mapping[str, Any]]) -> None:
    write_rows(file, chain([columns], ([row.get(name) for name in columns] for row in rows)))


def write_rows(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(file).writerows(map(_cell, row) for row in rows)


def as_path_cell(name: str) -> str:
    """`./-1.png` is no formula or comment, and still finds its file."""
    return f"./{name}" if FORMULA_START.match(name) or name.startswith("#") else name


def _cell(value: Any) -> Any:
    """An apostrophe keeps text from becoming a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return (
        FORMULA_START.sub(r"\1'", value) if isinstance(value, str) and not NUMBER.fullmatch(value) else value
    )
