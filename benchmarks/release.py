"""Release 0.1's own code, from its wheel, to run beside today's. The tests use it too."""

import json
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent
from typing import Any

from benchmarks.cluster import COMMAND, ROOT, Cluster

RECORDED = ROOT / "tests/releases/0.1.0"
(WHEEL,) = RECORDED.glob("*.whl")


class Release:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with zipfile.ZipFile(WHEEL) as wheel:
            wheel.extractall(folder)
        self.python = ["env", f"PYTHONPATH={folder}:{RECORDED}", sys.executable, "-P"]
        self.command = [*self.python, "-c", "import sys, app.cli; sys.exit(app.cli.main())"]

    def run(self, code: str, *arguments: object) -> Any:
        """What that code prints, read as JSON."""
        return json.loads(subprocess.check_output([*self.python, "-c", dedent(code), *map(str, arguments)]))

    @contextmanager
    def conversing(self, code: str, *arguments: object) -> Iterator[Callable[[Any], Any]]:
        """With code that prints a line of JSON for each that it reads."""
        command, pipe = [*self.python, "-u", "-c", code, *map(str, arguments)], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child:

            def ask(question: Any) -> Any:
                assert child.stdout
                print(json.dumps(question), file=child.stdin, flush=True)
                return json.loads(child.stdout.readline())

            yield ask

    def take_over(self, cluster: Cluster, *names: str) -> None:
        """Those processes of the cluster will run the release's code."""
        for name in names:
            program, *arguments = cluster.commands[name]
            assert program == COMMAND
            cluster.commands[name] = self.command + arguments
