"""How soon the command and a worker start, and what an idle worker holds. Each is beside `import torch`."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import psutil

from benchmarks.cluster import COMMAND, EXAMPLE_FILES, Cluster, wait_until
from benchmarks.report import header, median_seconds, print_hardware, row, seconds

ROUNDS, IDLE_SECONDS = 5, 5
IMPORT_TORCH = partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True)
CERTIFY = [COMMAND, "certify", *map(str, EXAMPLE_FILES)]


def command() -> None:
    certify = partial(subprocess.run, CERTIFY, check=True, capture_output=True)
    torch, ours = median_seconds(IMPORT_TORCH, certify, rounds=ROUNDS)
    row("`certmatch certify` on the example", f"{ours:.1f} s", f"{ours / torch:.1f} × {torch:.2f} s")
    with TemporaryDirectory() as empty:
        first = seconds(partial(certify, env=psutil.Process().environ() | {"NUMBA_CACHE_DIR": empty}))
    row("its first run, which compiles the kernels", f"{first:.1f} s", f"{first / torch:.1f} ×")


def worker() -> None:
    with TemporaryDirectory() as folder, Cluster(Path(folder), 1, queue=None, device="cpu") as cluster:
        timings = [(seconds(IMPORT_TORCH), _seconds_until_ready(cluster)) for _ in range(ROUNDS)]
        sleep(IDLE_SECONDS)
        held = _megabytes([psutil.Process(cluster.processes["worker0"].pid), *cluster.children("worker0")])
    torch, ours = map(median, zip(*timings, strict=True))
    row("`certmatch worker` is ready", f"{ours:.1f} s", f"{ours / torch:.1f} × {torch:.2f} s")
    row("it holds when idle, over all its processes", held, "")


def _seconds_until_ready(cluster: Cluster) -> float:
    cluster.kill("worker0")
    (log := cluster.folder / "worker0.log").unlink()
    started = perf_counter()
    cluster.start("worker0")
    wait_until(lambda: "worker ready" in log.read_text())
    return perf_counter() - started


def _megabytes(processes: list[psutil.Process]) -> str:
    """The second figure counts memory that processes share only once."""
    sizes = [one.memory_full_info() for one in processes]
    return (
        f"{sum(one.rss for one in sizes) >> 20} MB resident, {sum(one.pss for one in sizes) >> 20} MB in PSS"
    )


if __name__ == "__main__":
    print_hardware()
    header("start-up", "", "against `import torch`")
    command()
    worker()
