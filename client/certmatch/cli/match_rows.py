"""A batch's results as one flat table, with a row for each match or transferred point."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from certmatch.cli.batch_file import entries_of
from certmatch.cli.pair_list import Row
from certmatch.outputs import replacing, write_table
from certmatch.result import Match, Result

COLUMNS = (
    *("a", "b", "label_a", "label_b", "x_a", "y_a", "x_b", "y_b", "confidence", "trusted"),
    *("certified", "p_lower", "joint_radius", "per_point_radius", "exact_radius", "drift", "job_id"),
    *("proved", "error_radius", "distrust"),
)


def write_matches(batch: Path, rows: list[Row], out: Path) -> None:
    """Only of those rows, though the batch may hold the results of others."""
    keys = {row.key for row in rows}
    given = dict.fromkeys(name for row in rows for name in _cells(row))
    with replacing(out) as file:
        write_table(file, [*given, *COLUMNS], _rows(batch, keys))


def _cells(row: Row) -> dict[str, Any]:
    return {
        f"{name}_of_row" if name in COLUMNS else name: " ".join(map(str, one))
        if isinstance(one, list)
        else one
        for name, one in row.cells.items()
    }


def _rows(batch: Path, keys: set[str]) -> Iterator[dict[str, Any]]:
    for entry in entries_of(batch):
        if "result" in entry and Row.of(entry).key in keys:
            result, cells = Result.model_validate(entry["result"]), _cells(Row.of(entry))
            for pair in result.pairs:
                row = dict(pair) | dict(
                    zip(COLUMNS[4:8], (pair.point_a or (None, None)) + pair.point_b, strict=True)
                )
                if isinstance(pair, Match) and pair.radius:
                    row |= {"joint_radius": pair.radius.joint, "per_point_radius": pair.radius.per_point}
                yield row | cells | {"job_id": result.job_id}
