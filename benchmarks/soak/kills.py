"""2,000 jobs from 16 clients while processes are killed at random."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import psutil

from benchmarks.cluster import EXAMPLE_FILES, Cluster
from benchmarks.report import row
from benchmarks.soak.service import service
from certmatch import Client, Result, ServiceError
from certmatch_worker.settings import ANONYMOUS, Settings
from certmatch_worker.stores import open_jobs

JOBS, CLIENTS, CALM_JOBS = 2000, 16, 200
# Under this much noise each seed has its own counts, so a sample that is lost or repeated shows.
SHORT: list[dict[str, Any]] = [{"seed": seed, "noise": {"sigma": 10}} for seed in range(39)]
KINDS = [*SHORT, SHORT[0] | {"samples": 25_000}]
KILL_GAP_SECONDS = 3, 15
SUCCEEDED, SPLIT = '"job succeeded"', '"long job joined"'


def keep_killing(cluster: Cluster, over: threading.Event, kills: Counter[str]) -> None:
    rng = random.Random(0)
    while True:
        # A worker can take longer to load than the gap, so the gap starts once jobs are finishing again.
        finished = cluster.log().count(SUCCEEDED)
        while cluster.log().count(SUCCEEDED) == finished and not over.wait(0.5):
            pass
        if over.wait(rng.uniform(*KILL_GAP_SECONDS)):
            return
        name = rng.choice(list(cluster.commands))
        if (children := cluster.children(name)) and name != "redis" and rng.random() < 0.5:
            with suppress(psutil.NoSuchProcess):
                rng.choice(children).kill()
            kills["one of their children"] += 1
        else:
            cluster.kill(name)
            cluster.start(name)
            kills[name.rstrip("01")] += 1


def megabytes(cluster: Cluster) -> int:
    """Of the API and the workers; Redis holds the jobs, and so should grow."""
    names = [name for name in cluster.processes if name != "redis"]
    family = [
        one
        for name in names
        for one in (psutil.Process(cluster.processes[name].pid), *cluster.children(name))
    ]
    return sum(process.memory_info().rss for process in family) // 2**20


def outcomes(cluster: Cluster, count: int) -> list[Result | Exception]:
    def outcome(number: int) -> Result | Exception:
        try:
            return client.certify(*EXAMPLE_FILES, **KINDS[number % len(KINDS)])
        except ServiceError as error:
            return error

    with Client(cluster.url, retry_seconds=300) as client, ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(outcome, range(count)))


def logged(cluster: Cluster, event: str) -> Counter[str]:
    return Counter(json.loads(line)["job_id"] for line in cluster.log().splitlines() if event in line)


def run(way: str, workers: int) -> None:
    with service(workers) as cluster:
        store = open_jobs(Settings(data_dir=cluster.folder, redis_url=cluster.redis_url or None)).store
        expected, before = outcomes(cluster, len(KINDS)), megabytes(cluster)
        outcomes(cluster, CALM_JOBS)
        row(way, f"memory before and after {CALM_JOBS} calm jobs, MB", f"{before}, {megabytes(cluster)}")
        calm = {one.job.id for one in store.page(ANONYMOUS, None, 2 * JOBS)}

        over, kills = threading.Event(), Counter[str]()
        (killer := threading.Thread(target=keep_killing, args=(cluster, over, kills))).start()
        started, results = time.monotonic(), outcomes(cluster, JOBS)
        over.set()
        killer.join()
        row(way, f"kills in {time.monotonic() - started:.0f} s", dict(kills))
        records = [one for one in store.page(ANONYMOUS, None, 2 * JOBS) if one.job.id not in calm]
        undisturbed = sum(one == expected[number % len(KINDS)] for number, one in enumerate(results))
        row(way, "jobs stored, by final state", dict(Counter(str(one.job.status) for one in records)))
        row(way, "with the undisturbed result", f"{undisturbed} of {JOBS}")
        row(way, "split into ranges", len(logged(cluster, SPLIT).keys() - calm))
        row(way, "started more than once", sum(n > 1 for n in logged(cluster, '"job running"').values()))
        row(way, "ended more than once", sum(n > 1 for n in logged(cluster, SUCCEEDED).values()))
