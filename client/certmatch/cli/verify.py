import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from certmatch.cli import ERROR
from certmatch.cli.batch_file import LINE_START, entries_of
from certmatch.cli.jobs import options_from, printable
from certmatch.request import JobRequest, first_input_error
from certmatch.result import Result
from certmatch.sides import build_request
from certmatch.verification import faults_of, faults_of_inputs

SHOWN_FAULTS = 20
NOT_CHECKED = (
    "Not checked: that the counts were honestly drawn, by this model, under this noise and on these inputs. "
    "Only a new run shows that. It cannot check proved or exact_radius either, which need the model. "
    "Nor do confidence, error_radius, bound, drift or sampled follow from the counts, "
    "and the boxes, labels, max_error and any precision_guarantee are taken as stated."
)


def run(arguments: Namespace) -> int:
    if len(arguments.files) not in (0, 2, 3, 4):
        raise ValueError("give two to four input files, as for certify, or none")
    request = build_request(*arguments.files, **options_from(arguments)) if arguments.files else None
    faults, results, certificates, without = [], 0, 0, 0
    for where, document in _documents(arguments.result):
        if not isinstance(document, dict):
            without += 1
            continue
        results, certificates = results + 1, certificates + bool(document.get("certificate"))
        faults += [where + fault for fault in _faults(document, request)]
    if not results:
        raise ValueError(f"{arguments.result} holds no result")
    if faults:
        print(*map(printable, faults[:SHOWN_FAULTS]), f"NOT VERIFIED. Faults: {len(faults)}.", sep="\n")
        return ERROR
    if certificates:
        print("Verified: every bound and radius follows from the counts.", end=" ")
    print(f"Results: {results}, of which {results - certificates} have no certificate to verify.")
    print(
        "The files' hashes agree." if request else "Not checked: the inputs' hashes; give the files for that."
    )
    if without:
        print(f"Not checked: {without} lines that hold an error, and no result.")
    print(NOT_CHECKED)
    return 0


def _documents(path: Path) -> Iterator[tuple[str, Any]]:
    """Each result, and the words that place it in a batch."""
    with path.open("rb") as file:
        is_batch = file.read(len(LINE_START)) == LINE_START.encode()
    try:
        for number, entry in enumerate(entries_of(path) if is_batch else [json.loads(path.read_bytes())], 1):
            is_bare = not is_batch and "provenance" in entry
            yield f"line {number}: " * is_batch, entry if is_bare else entry.get("result")
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is not a result, a job or a batch's file: {error}") from None


def _faults(document: dict[str, Any], request: JobRequest | None) -> list[str]:
    try:
        result = Result.model_validate(document)
        return faults_of(result) + (faults_of_inputs(result, request) if request else [])
    except ValidationError as error:
        return [str(first_input_error(error, "result"))]
    except ArithmeticError:
        return ["its figures are too large or too small to compute with"]
