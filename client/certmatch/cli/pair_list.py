"""The CSV file that lists a batch's pairs."""

import csv
import io
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from math import isfinite
from os.path import isfile
from pathlib import Path
from typing import Any

from certmatch.cli.jobs import ERROR_FLAGS, FLAGS, NOISE_FLAGS, SIDE_FLAGS

FILES = ("image_a", "keypoints_a", "image_b", "keypoints_b")
SETTINGS = (*FLAGS, *NOISE_FLAGS, *ERROR_FLAGS, *(f"{name}_{key}" for name in SIDE_FLAGS for key in "ab"))
OUR_FIELDS = ("options", "files_sha256", "result", "error", "error_code")  # of a line of the output
TEXTS = (
    "model",
    "transform",
    "noise",
    *(f"{name}_{key}" for name in ("image_name", "format", "frame") for key in "ab"),
)
YES_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
KNOWN = {name.replace("_", ""): name for name in (*FILES, *SETTINGS)}
NEAR_MISS = re.compile(
    r"(b?box|object|keypoints?|points|kpts?)(a|b|[ab][xy][01]|[xy][01][ab])|[ab](b?box|object)"
)


@dataclass(frozen=True)
class Row:
    files: tuple[str, ...]  # empty for keypoints that are left out
    settings: dict[str, Any] = field(default_factory=dict)  # by the flags' names
    notes: dict[str, str] = field(default_factory=dict)  # the user's own columns

    @classmethod
    def of(cls, cells: dict[str, Any]) -> "Row":
        own = [name for name in cells if name not in (*FILES, *OUR_FIELDS)]
        return cls(
            tuple(cells[name] for name in FILES),
            {name: cells[name] for name in own if name in SETTINGS},
            {name: cells[name] for name in own if name not in SETTINGS},
        )

    @property
    def cells(self) -> dict[str, Any]:
        return dict(zip(FILES, self.files, strict=True)) | self.settings | self.notes

    @property
    def job(self) -> str:
        """Equal for rows that ask for the same."""
        return json.dumps([self.files, self.settings], sort_keys=True)

    @property
    def key(self) -> str:
        return json.dumps(self.cells, sort_keys=True)


def read_pair_list(path: Path) -> list[Row]:
    """Under a header, which may have a title above it, or else four paths a row. Repeats count once."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    lines = max((_split(text, separator) for separator in ",;\t| "), key=_fitness)
    header = next((i for i, (_, cells) in enumerate(lines) if _is_header(cells)), None)
    rows = {}
    for index, (number, cells) in enumerate(lines[header:]):
        try:
            if index == 0:
                names = [*FILES] if header is None else _column_names(cells)
            if (header is None or cells != lines[header][1]) and not _is_comment(cells, names, path.parent):
                row = _row(names, cells, header is not None)
                rows[row.key] = row
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    if not rows:
        raise ValueError(f"{path} lists no pairs")
    return list(rows.values())


def _split(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The lines that hold anything, with their numbers."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        return [(number, cells) for number, cells in lines if any(cells)]
    return []


def _fitness(lines: list[tuple[int, list[str]]]) -> tuple[bool, int]:
    return any(_is_header(cells) for _, cells in lines), sum(len(cells) >= len(FILES) for _, cells in lines)


def _plain(heading: str) -> str:
    return re.sub(r"[\s_.#-]", "", heading.lower())


def _is_header(cells: list[str]) -> bool:
    return {"imagea", "imageb"} <= {*map(_plain, cells)}


def _is_comment(cells: list[str], names: list[str], folder: Path) -> bool:
    """A user's own id, or a file's name, may start with # too."""
    if not cells[0].startswith("#") or isfile(folder / cells[0]):  # noqa: PTH113, as Path's raises at a long name
        return False
    return names[0] in FILES or cells[0][1:2] in ("", " ") or not any(cells[1:])


def _column_names(header: list[str]) -> list[str]:
    names: list[str] = []
    for number, heading in enumerate(header, 1):
        name = KNOWN.get(_plain(heading), heading)
        if name not in KNOWN.values() and NEAR_MISS.fullmatch(_plain(heading)):
            known = "keypoints_a, box_a (four numbers in one cell) and object_a, and likewise for b"
            raise ValueError(f"the column {heading!r} would not be used; the names are {known}")
        if name in names and name in KNOWN.values():
            raise ValueError(f"there are two columns for {name}")
        names.append(f"{name or 'column'}_{number}" if name in ("", *names, *OUR_FIELDS) else name)
    return names


def _row(names: list[str], cells: list[str], is_headed: bool) -> Row:
    if not is_headed and (
        len(cells) < len(FILES) or not all(cells[: len(FILES)]) or any(cells[len(FILES) :])
    ):
        raise ValueError(f"expected four paths, or a header that names the columns: {', '.join(FILES)}")
    if any(cells[len(names) :]):
        raise ValueError("it has more cells than the header; put a box in quotes")
    given = dict.fromkeys((*FILES, *names), "") | dict(zip(names, cells, strict=False))
    if not (given["image_a"] and given["image_b"]):
        raise ValueError("it needs both image_a and image_b")
    for name in ("frame_a", "frame_b"):
        if given.get(name, "").isdecimal():  # a video's frame, which is the user's own column
            given[f"{name}_number"] = given.pop(name)
    settings = {name: _setting(name, given[name]) for name in SETTINGS if given.get(name)}
    unnamed = {name for name, cell in given.items() if not cell and re.fullmatch(r"column_\d+", name)}
    return Row.of(
        {name: cell for name, cell in given.items() if name not in (*SETTINGS, *unnamed)} | settings
    )


def _setting(name: str, cell: str) -> Any:
    try:
        if name in TEXTS:
            return cell.lower() if name in ("noise", "transform") else cell
        if name == "allow_unmatched":
            return YES_NO[cell.lower()]
        return _box(cell) if name.startswith("box") else _number(cell, name)
    except (ValueError, KeyError):
        kinds = {"allow": "true or false", "box": "four numbers: x0, y0, x1, y1"}
        expected = kinds.get(name.partition("_")[0], "one plain number")
        raise ValueError(f"{name} is {cell[:60]!r}, and must be {expected}") from None


def _box(cell: str) -> list[float]:
    inner = cell.strip("[]() ")
    for separator in (r"\s*,\s*", r",?[\s;]+"):  # the second leaves decimal commas whole
        with suppress(ValueError):
            x0, y0, x1, y1 = (_number(part) for part in re.split(separator, inner))
            return [x0, y0, x1, y1]
    raise ValueError(cell)


def _number(cell: str, name: str = "") -> float:
    if re.fullmatch(r"[+-]?\d+", cell):
        return int(cell)
    if name.endswith(("samples", "seed", "object_a", "object_b")) and re.fullmatch(
        r"[1-9]\d{0,2}[.,]\d{3}", cell
    ):
        raise ValueError(cell)  # one, or a thousand
    if not isfinite(number := float(cell.replace(",", "."))):
        raise ValueError(cell)
    return int(number) if number.is_integer() else number
