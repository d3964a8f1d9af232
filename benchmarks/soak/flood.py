"""One key's default jobs, alone and while another key floods the service from a process of its own."""

import multiprocessing
import resource
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count, cycle
from multiprocessing.connection import Connection

import httpx
import numpy as np

from benchmarks.cluster import Cluster
from benchmarks.report import row
from benchmarks.soak.costly_files import REFUSED
from benchmarks.soak.inputs import kilobytes
from benchmarks.soak.service import (
    api_processes,
    bearer,
    head,
    opened,
    read_for_the_page,
    service,
    unseen_pair,
    upload,
)

JOBS, STALLED_UPLOADS, UNFINISHED_REQUESTS, LONG_POLLS = 200, 20, 1000, 1000
BODY_BYTES = 80 * 2**20
RETRY_SECONDS = 0.1  # after a 429
KEY = "flooding"
# Apart, since a key's bad files would only wait behind its own thousand polls.
OF_WORK, OF_CONNECTIONS = "long jobs, bad files and stalled uploads", "long polls and unfinished requests"


def flood(url: str, kind: str, pipe: Connection) -> None:
    """Until it is asked for its counts."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    http, sent, numbers = (
        httpx.Client(base_url=url, headers=bearer(KEY), timeout=120),
        Counter[str](),
        count(),
    )
    bad_files = cycle([{one.field: one.content()} for one in REFUSED.values()])
    (first := upload(http, {}, samples=10**6)).raise_for_status()
    long_job, almost_all = first.headers["Location"], bytes(BODY_BYTES - 1)

    def submit_long_job() -> None:
        reply = upload(http, unseen_pair(10_000 + next(numbers)), samples=10**6)
        sent["long jobs"] += reply.is_success
        time.sleep(0 if reply.is_success else RETRY_SECONDS)

    def send_bad_file() -> None:
        # The page's route too, since a key whose queue is full is refused before its files are read.
        ((field, content),) = next(bad_files).items()
        upload(http, {field: content})
        read_for_the_page(http, content)
        sent["bad files"] += 2

    def stall_upload() -> None:
        sent["stalled uploads"] += 1
        with opened(url, head("POST", "/v1/jobs", Content_Length=BODY_BYTES, **bearer(KEY))) as connection:
            connection.sendall(almost_all)
            connection.recv(1)

    def hold(name: str, number: int, start: bytes) -> None:
        with ExitStack() as held:
            for _ in range(number):
                held.enter_context(opened(url, start))
            sent[name] += number
            time.sleep(20)

    def for_ever(action: Callable[[], None]) -> None:
        while True:
            with suppress(OSError, httpx.TransportError):
                action()

    actions: dict[str, list[Callable[[], None]]] = {
        OF_WORK: [submit_long_job, *[send_bad_file] * 2, *[stall_upload] * STALLED_UPLOADS],
        OF_CONNECTIONS: [
            lambda: hold("unfinished requests", UNFINISHED_REQUESTS, b"GET /healthz HT"),
            lambda: hold("long polls", LONG_POLLS, head("GET", long_job, Prefer="wait=300", **bearer(KEY))),
        ],
    }
    for action in actions[kind]:
        threading.Thread(target=for_ever, args=(action,), daemon=True).start()
    pipe.send(None)
    pipe.recv()
    pipe.send(dict(sent))


def timed_jobs(cluster: Cluster, numbers: range) -> tuple[int, list[float]]:
    """How many succeeded, with no retry, and the seconds of each. They come one by one, with new images."""
    replies = [upload(cluster.http, unseen_pair(number), wait=True) for number in numbers]
    succeeded = sum(one.is_success and one.json()["status"] == "succeeded" for one in replies)
    return succeeded, [one.elapsed.total_seconds() for one in replies]


def under_flood(way: str, cluster: Cluster, kind: str, numbers: range, quiet: list[float]) -> None:
    ours, theirs = multiprocessing.Pipe()
    (flooder := multiprocessing.Process(target=flood, args=(cluster.url, kind, theirs), daemon=True)).start()
    ours.recv()
    succeeded, flooded = timed_jobs(cluster, numbers)
    ours.send(None)
    row(way, f"one key's {kind}", ours.recv())
    flooder.join()
    row(way, "another key's jobs that were accepted and succeeded", f"{succeeded} of {len(numbers)}")
    for name, share in (("median", 0.5), ("99th percentile", 0.99)):
        before, during = (float(np.quantile(seconds, share)) for seconds in (quiet, flooded))
        row(
            way,
            f"their {name}, quiet and flooded",
            f"{before:.2f} s, {during:.2f} s: {during / before:.1f} x",
        )


def run(way: str, workers: int) -> None:
    with service(workers, api_keys=f"quiet,{KEY}") as cluster:
        upload(cluster.http, {}, wait=True)
        _, quiet = timed_jobs(cluster, range(JOBS))
        under_flood(way, cluster, OF_CONNECTIONS, range(JOBS, JOBS * 3 // 2), quiet)
        under_flood(way, cluster, OF_WORK, range(2 * JOBS, 3 * JOBS), quiet)
        row(
            way,
            "the peak of the API with its sandbox, MB",
            kilobytes(api_processes(cluster), "VmHWM") // 1024,
        )
