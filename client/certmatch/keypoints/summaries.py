"""The rows of a table that sum up its points, and are none themselves."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from certmatch.keypoints.cells import Row, as_number
from certmatch.keypoints.headings import words_of

Statistic = Callable[[np.ndarray], Any]
STATISTICS: list[tuple[str, Statistic]] = [
    ("total, totals, grand total, subtotal, sum, summe, gesamt, somme", partial(np.sum, axis=0)),
    ("mean, average, avg, mittelwert, moyenne, media, promedio", partial(np.mean, axis=0)),
    ("median, 50 %", partial(np.median, axis=0)),
    ("25 %", partial(np.percentile, q=25, axis=0)),
    ("75 %", partial(np.percentile, q=75, axis=0)),
    ("sd, std, stdev, std dev, stddev, standard deviation", partial(np.std, axis=0, ddof=1)),
    ("var, variance", partial(np.var, axis=0, ddof=1)),
    ("se, sem", lambda points: points.std(axis=0, ddof=1) / len(points) ** 0.5),
    ("min, minimum", partial(np.min, axis=0)),
    ("max, maximum", partial(np.max, axis=0)),
    ("range", partial(np.ptp, axis=0)),
    ("count, n", lambda points: np.full(2, len(points))),
]
BY_WORD = {word: statistic for words, statistic in STATISTICS for word in words.split(", ")}
# These may name a landmark too, such as the nasion or a south-east corner, so their numbers decide.
MAY_BE_POINTS = {"min", "minimum", "max", "maximum", "n", "se", "sd", "range", "media", "median", "var"}
MAY_BE_POINTS |= {"25 %", "50 %", "75 %"}
FIJI_FOOTER = ("mean", "sd", "min", "max")


def without_summaries(rows: list[Row], x: int, y: int, label: int | None) -> tuple[list[Row], list[str]]:
    """The other rows, and a name for each summary."""
    names = {row.line: name for row in rows if (name := _statistic_in(row, label))}
    others = [row for row in rows if row.line not in names]
    pairs = [pair for row in others if None not in (pair := _pair(row, x, y))]
    points = np.array(pairs, dtype=float).reshape(-1, 2)
    values = {name: BY_WORD[name](points) for name in set(names.values())} if len(points) > 1 else {}
    last_point = others[-1].line if others else 0
    closes_with_some = any(line > last_point and name not in MAY_BE_POINTS for line, name in names.items())
    dropped = {}
    for row in rows:
        if not (name := names.get(row.line)):
            continue
        is_footer = closes_with_some and row.line > last_point
        if is_footer or (name in values and _agrees(row, x, y, values[name])):
            dropped[row.line] = name
        elif name not in MAY_BE_POINTS:
            raise ValueError(f"{row}, {name!r}, looks like a summary and not a point; delete or rename it")
    if len(points) > 3 and rows[-1].line not in names and _is_unnamed_summary(rows, x, y, points[:-1]):
        raise ValueError(f"{rows[-1]} is the sum or the mean of the rows above it; delete it, or name it")
    if _ends_in_unnamed_footer(others, x, y, points[: -len(FIJI_FOOTER)]):
        first = others[-len(FIJI_FOOTER)]
        raise ValueError(f"from {first} on come the mean, SD, min and max of the rows above; delete them")
    return [row for row in rows if row.line not in dropped], list(dropped.values())


def _statistic_in(row: Row, label: int | None) -> str | None:
    for cell in (row.cell(0), "" if label is None else row.cell(label)):
        if not cell[-1:].isdigit() and (name := " ".join(words_of(cell))) in BY_WORD:
            return name
    return None


def _pair(row: Row, x: int, y: int) -> tuple[float | None, float | None]:
    return as_number(row.cell(x)), as_number(row.cell(y))


def _agrees(row: Row, x: int, y: int, value: np.ndarray) -> bool:
    pair = np.array(_pair(row, x, y), dtype=float)
    return bool(np.allclose(pair, value, rtol=0, atol=0.51 if (pair % 1 == 0).all() else 0.06))


def _ends_in_unnamed_footer(rows: list[Row], x: int, y: int, above: np.ndarray) -> bool:
    """Only the `Label` column names Fiji's summaries, and people delete that."""
    footer = zip(rows[-len(FIJI_FOOTER) :], FIJI_FOOTER, strict=False)
    return len(above) > 1 and all(_agrees(row, x, y, BY_WORD[name](above)) for row, name in footer)


def _is_unnamed_summary(rows: list[Row], x: int, y: int, above: np.ndarray) -> bool:
    """A centre may be a true point. It is not if it alone lacks the others' name or number."""
    last, before = rows[-1].cell(0), [row.cell(0) for row in rows[:-1]]
    is_numbered = all(cell.isdigit() for cell in before)
    stands_out = 0 not in (x, y) and all(before) and (not last or (is_numbered and not last.isdigit()))
    return stands_out and any(_agrees(rows[-1], x, y, one) for one in (above.mean(0), above.sum(0)))
