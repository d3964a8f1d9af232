import csv
import hashlib
import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from certmatch.door import run_concurrently
from certmatch.request import Options
from certmatch.result import Result
from certmatch.sides import build_request
from certmatch_app.cli import ABSTAINED, CERTIFIED, ERROR
from certmatch_app.cli.jobs import exit_code, job_runner, options_from

COLUMNS = ("image_a", "keypoints_a", "image_b", "keypoints_b")
Files = tuple[str, ...]


def run(arguments: Namespace) -> int:
    options, pairs = options_from(arguments), read_pair_list(arguments.pairs)
    digests = {files: _digest([arguments.pairs.parent / name for name in files]) for files in pairs}
    codes = {files: exit_code(result) for files, result in resume(arguments.out, options, digests).items()}
    pending, run_request = [files for files in pairs if files not in codes], job_runner(arguments.url)

    def certify(files: Files) -> Result:
        a, points_a, b, points_b = (arguments.pairs.parent / name for name in files)
        return run_request(build_request(a, points_a, b, points_b, **options))

    with arguments.out.open("a", encoding="utf-8") as out:
        for index, outcome in run_concurrently(
            certify, pending, arguments.concurrency if arguments.url else 1
        ):
            line: dict[str, Any] = {**dict(zip(COLUMNS, pending[index], strict=True)), "options": options}
            line["files_sha256"] = digests[pending[index]]
            if isinstance(outcome, Result):
                line["result"], codes[pending[index]] = outcome.model_dump(mode="json"), exit_code(outcome)
            else:
                line["error"], codes[pending[index]] = str(outcome), ERROR
            print(json.dumps(line), file=out, flush=True)
    certified, abstained, failed = (
        [codes[files] for files in pairs].count(c) for c in (CERTIFIED, ABSTAINED, ERROR)
    )
    print(
        f"{certified} certified, {abstained} abstained, {failed} failed; see {arguments.out}", file=sys.stderr
    )
    return ERROR if failed else ABSTAINED if abstained else CERTIFIED


def _digest(paths: list[Path]) -> str | None:
    """None if a file cannot be read, which the pair's own run reports."""
    try:
        return hashlib.sha256(
            b"".join(hashlib.sha256(path.read_bytes()).digest() for path in paths)
        ).hexdigest()
    except OSError:
        return None


def read_pair_list(path: Path) -> list[Files]:
    """Four paths a row. A header, if there is one, gives their order, and a title above it is skipped."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    tables = (
        [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=one, skipinitialspace=True)]
        for one in ",;\t "
    )
    rows = list(enumerate(max(tables, key=lambda table: sum(len(row) >= 4 for row in table)), start=1))
    order, headed = list(range(4)), False
    for number, row in rows:
        names = [cell.lower().replace(" ", "_") for cell in row]
        if set(COLUMNS) <= set(names):
            order, rows, headed = [names.index(column) for column in COLUMNS], rows[number:], True
            break
    pairs = []
    for number, row in rows:
        if any(row) and not row[0].startswith("#"):
            if len(row) <= max(order) or not all(row[i] for i in order) or (any(row[4:]) and not headed):
                raise ValueError(f"{path}, line {number}: expected four paths: {', '.join(COLUMNS)}")
            pairs.append(tuple(row[i] for i in order))
    if not pairs:
        raise ValueError(f"{path} lists no pairs")
    return list(dict.fromkeys(pairs))


def _mean_the_same(earlier: Any, options: dict[str, Any]) -> bool:
    """An option that is left out equals its default, so a flag from a later release changes nothing."""
    try:
        return Options.model_validate(earlier) == Options.model_validate(options)
    except ValidationError:
        return False


def resume(path: Path, options: dict[str, Any], digests: dict[Files, str | None]) -> dict[Files, Result]:
    """The results that still stand. Errors, results for files that have changed, and a last line cut short
    are dropped, to be run again."""
    if not path.exists():
        return {}
    *lines, tail = path.read_text(encoding="utf-8").split("\n")
    try:
        if (
            tail.endswith("}")
            and tail.count("{") == tail.count("}")
            or tail[:11] != '{"image_a":'[: len(tail)]
        ):
            lines.append(tail)
        entries = [json.loads(line) for line in lines if line.strip()]
        finished = {
            tuple(entry[column] for column in COLUMNS): entry for entry in entries if "error" not in entry
        }
        results = {files: Result.model_validate(entry["result"]) for files, entry in finished.items()}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} exists and is not the output of an earlier batch; choose another --out"
        ) from error
    if not all(_mean_the_same(entry.get("options"), options) for entry in finished.values()):
        raise ValueError(f"{path} holds results for other options; repeat those, or choose another --out")
    for files, digest in digests.items():
        if digest and files in finished and finished[files].get("files_sha256") != digest:
            del finished[files], results[files]
    partial = path.with_name(path.name + ".partial")
    partial.write_text("".join(json.dumps(entry) + "\n" for entry in finished.values()), encoding="utf-8")
    partial.replace(path)
    return results
