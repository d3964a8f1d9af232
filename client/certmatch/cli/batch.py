import hashlib
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from certmatch.base_client import BaseClient
from certmatch.cli import ERROR
from certmatch.cli.batch_file import Earlier, line_for
from certmatch.cli.jobs import Failures, as_options, check_model, open_client, options_from, outcomes_of, say
from certmatch.cli.match_rows import write_matches
from certmatch.cli.pair_list import FILES, Row, read_pair_list
from certmatch.cli.same_model import SameModel
from certmatch.cli.verdicts import EXIT_CODES, verdict
from certmatch.outputs import check_writable
from certmatch.result import Result
from certmatch.sides import checked_options


def run(arguments: Namespace) -> int:
    batch = Batch(arguments)
    if batch.pending:
        with open_client(arguments.url) as client:
            same_model = batch.same_model(client)
            batch.earlier.rewrite()
            try:
                batch.run(client, same_model)
            finally:
                say(*same_model.which_ran())
                batch.report()
    else:
        batch.earlier.rewrite()
        batch.report()
    return ERROR if batch.failures.count else max(EXIT_CODES[one] for one in batch.verdicts)


class Batch:
    def __init__(self, arguments: Namespace) -> None:
        self.arguments, self.folder = arguments, arguments.pairs.parent
        self.options, self.rows = options_from(arguments), read_pair_list(arguments.pairs)
        checked_options(self.options)
        inputs = {arguments.pairs, *(self.folder / name for row in self.rows for name in row.files if name)}
        check_writable(arguments.out, inputs)
        if arguments.matches:
            check_writable(arguments.matches, {*inputs, arguments.out})
        file_hash = cache(lambda name: hashlib.sha256((self.folder / name).read_bytes()).digest())
        self.digests = [_digest(row, file_hash) for row in self.rows]
        self.earlier = Earlier(arguments.out, self.options, self.rows, self.digests)
        self.pending = [index for index in range(len(self.rows)) if index not in self.earlier.verdicts]
        self.verdicts, self.failures = Counter(self.earlier.verdicts.values()), Failures()

    def same_model(self, client: BaseClient) -> SameModel:
        asked, models = self.options.get("model"), client.models()
        check_model(asked, models)
        advice = f"choose another --out, so that {self.arguments.out} does not mix the two"
        same_model = SameModel(models, advice)
        for one in self.earlier.kept.values():
            same_model.check_earlier(one.row.settings.get("model", asked), one.made_by)
        return same_model

    def run(self, client: BaseClient, same_model: SameModel) -> None:
        pairs = [_pair(self.rows[index], self.folder) for index in self.pending]
        with (
            self.arguments.out.open("a", encoding="utf-8") as out,
            outcomes_of(client, pairs, self.arguments, self.options) as outcomes,
        ):
            for number, outcome in outcomes:
                row, digest = self.rows[self.pending[number]], self.digests[self.pending[number]]
                if isinstance(outcome, Result):
                    same_model.check(outcome.provenance)
                    self.verdicts[verdict(outcome)] += 1
                else:
                    self.failures.add(f"{row.files[0]} with {row.files[2]}", outcome)
                print(line_for(row, self.options, digest, outcome), end="", file=out, flush=True)

    def report(self) -> None:
        if self.arguments.matches:
            write_matches(self.arguments.out, self.rows, self.arguments.matches)
        usual = ["certified", "abstained"] if self.options.get("samples") != 0 else []
        if self.verdicts["proved"] or self.verdicts["not proved"]:
            usual = ["proved", "not proved"]
        if self.verdicts["registered"] or self.verdicts["not registered"]:
            usual = ["registered", "not registered"]
        counts = [f"{self.verdicts[one]} {one}" for one in EXIT_CODES if self.verdicts[one] or one in usual]
        counts.append(f"{self.failures.count} failed")
        if left := len(self.rows) - self.verdicts.total() - self.failures.count:
            counts.append(f"{left} left for the next run")
        if others := len(self.earlier.kept) - len(self.earlier.verdicts):
            counts.append(f"{others} kept from rows that are no longer listed")
        print(f"{', '.join(counts)}; see {self.arguments.out}", file=sys.stderr)


def _pair(row: Row, folder: Path) -> dict[str, Any]:
    files = {column: folder / name for column, name in zip(FILES, row.files, strict=True) if name}
    return files | as_options(row.settings)


def _digest(row: Row, file_hash: Callable[[str], bytes]) -> str | None:
    """None if a file cannot be read, which the pair's own run reports."""
    try:
        return hashlib.sha256(b"".join(file_hash(name) for name in row.files if name)).hexdigest()
    except OSError:
        return None
