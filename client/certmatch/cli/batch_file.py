"""A batch's output: a line of JSON for each row. It is read line by line, since it may be large."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from certmatch.cli.pair_list import Row
from certmatch.cli.verdicts import verdict
from certmatch.errors import failure_of
from certmatch.outputs import replacing
from certmatch.request import CallOptions
from certmatch.result import Provenance, Result

LINE_START = '{"image_a":'


@dataclass(frozen=True)
class Finished:
    row: Row
    options: Any
    digest: str | None
    verdict: str
    made_by: Provenance


def entries_of(path: Path) -> Iterator[dict[str, Any]]:
    """Without a last line that was cut short."""
    with path.open(encoding="utf-8") as lines:
        for line in filter(str.strip, lines):
            try:
                yield json.loads(line)
            except json.JSONDecodeError:
                if line.endswith("\n") or line[: len(LINE_START)] != LINE_START[: len(line)]:
                    raise


def line_for(row: Row, options: Mapping[str, Any], digest: str | None, outcome: Result | Exception) -> str:
    ending = (
        {"result": outcome.model_dump(mode="json")}
        if isinstance(outcome, Result)
        else {"error": str(outcome), "error_code": _code_of(outcome)}
    )
    return json.dumps(row.cells | {"options": options, "files_sha256": digest} | ending) + "\n"


def _code_of(error: Exception) -> str:
    return "unreadable_file" if isinstance(error, OSError) else failure_of(error).code


class Earlier:
    """The results of earlier runs that still stand. Errors, and results for rows or files that have changed
    since, are to be run again."""

    def __init__(
        self, path: Path, options: Mapping[str, Any], rows: list[Row], digests: list[str | None]
    ) -> None:
        self.path = path
        self.kept = _finished(path) if path.exists() else {}  # by their place in the file
        if not all(_mean_the_same(one.options, options) for one in self.kept.values()):
            raise ValueError(f"{path} holds results for other options; repeat those, or choose another --out")
        self._rows: dict[int, Row] = {}  # by place
        self.verdicts: dict[int, str] = {}  # by the row's index
        # A row finds its own line first, and then any that asked the same under other notes.
        for kind in ("key", "job"):
            places = defaultdict(list)
            for place in self.kept.keys() - self._rows.keys():
                places[getattr(self.kept[place].row, kind)].append(place)
            for index, row in enumerate(rows):
                if index not in self.verdicts and (same := places[getattr(row, kind)]):
                    self._claim(same.pop(), index, row, digests[index])
        self._drop_edited([row for index, row in enumerate(rows) if index not in self.verdicts])

    def rewrite(self) -> None:
        if self.path.exists():
            with replacing(self.path) as file:
                for place, entry in enumerate(entries_of(self.path)):
                    if place in self.kept:
                        cells = self._rows.get(place, self.kept[place].row).cells
                        ours = {name: entry[name] for name in ("options", "files_sha256", "result")}
                        file.write(json.dumps(cells | ours) + "\n")

    def _claim(self, place: int, index: int, row: Row, digest: str | None) -> None:
        if digest and digest != self.kept[place].digest:
            del self.kept[place]
        else:
            self._rows[place], self.verdicts[index] = row, self.kept[place].verdict

    def _drop_edited(self, pending: list[Row]) -> None:
        """Other lines stay, though their rows have left the list."""
        by_files = defaultdict(list)
        for row in pending:
            by_files[row.files].append(row)
        for place in self.kept.keys() - self._rows.keys():
            if any(_is_edit_of(self.kept[place].row, row) for row in by_files[self.kept[place].row.files]):
                del self.kept[place]


def _is_edit_of(old: Row, new: Row) -> bool:
    """It is about the same objects under the same notes, though it may have more columns."""
    subject = {name: one for name, one in old.cells.items() if name in old.notes or name.startswith("object")}
    return subject.items() <= new.cells.items()


def _finished(path: Path) -> dict[int, Finished]:
    finished = {}
    try:
        for place, entry in enumerate(entries_of(path)):
            row = Row.of(entry)
            if "error" not in entry:
                result = Result.model_validate(entry["result"])
                finished[place] = Finished(
                    row, entry["options"], entry["files_sha256"], verdict(result), result.provenance
                )
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} exists and is not the output of an earlier batch; choose another --out"
        ) from error
    return finished


def _mean_the_same(earlier: Any, options: Mapping[str, Any]) -> bool:
    """An option that is left out equals its default, so a flag from a later release changes nothing."""
    try:
        return CallOptions.model_validate(earlier) == CallOptions.model_validate(options)
    except ValidationError:
        return False
