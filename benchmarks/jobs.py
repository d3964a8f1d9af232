"""Every kind of job through every interface, beside the host's share: python -m benchmarks.jobs [word ...]

Words choose among the kinds. With --tuning it runs on the images that may choose settings.
"""

import subprocess
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.cluster import COMMAND
from benchmarks.host_share import host_share
from benchmarks.job_kinds import Job, Kind, kinds
from benchmarks.report import header, print_hardware, row, seconds
from benchmarks.service_speed import service
from certmatch import Client, Local

ROUNDS = 5
NOTHING_TRUSTED = 3  # the command's exit code

Interface = Callable[[Job], object]


def by_command(job: Job) -> None:
    done = subprocess.run([COMMAND, "certify", *job.arguments()], capture_output=True, text=True)
    assert done.returncode in (0, NOTHING_TRUSTED), done.stderr


def through(runner: Local | Client) -> Interface:
    return lambda job: runner.run(job.request())


def figures(kind: Kind, library: Interface, others: list[Interface], folder: Path) -> Iterator[float]:
    """Medians: the host's share, and then the seconds through each interface."""

    def measured(measure: Callable[[Callable[[], object]], float], run: Interface, rounds: int) -> float:
        return median([measure(partial(run, job)) for job in [*islice(kind.jobs(folder), rounds)]])

    measured(seconds, library, 1)  # which loads the model
    yield measured(host_share, library, ROUNDS)
    for run in (library, *others):
        yield measured(seconds, run, 1 if run is by_command else ROUNDS)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--library", action="store_true", help="through no other interface")
    arguments, library = parser.parse_args(), through(Local(device="cpu"))
    print_hardware()
    with TemporaryDirectory() as folder, ExitStack() as stack:
        others: dict[str, Interface] = {}
        if not arguments.library:
            others["the command, s"] = by_command
            for name, workers in (("HTTP, s", 0), ("Celery, s", 1)):
                others[name] = through(
                    stack.enter_context(Client(stack.enter_context(service(workers, None)).url))
                )
        header("job", "the host's share, %", "the library, s", *others)
        for name, kind in kinds(arguments.tuning).items():
            if any(word in name for word in arguments.words or [""]):
                share, *times = figures(kind, library, [*others.values()], Path(folder))
                row(name, round(100 * share), *times)


if __name__ == "__main__":
    main()
