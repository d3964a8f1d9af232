"""500 jobs from 16 clients while processes are killed at random, then polling under load, then bombs."""

import base64
import io
import json
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
from PIL import Image

from benchmarks.cluster import EXAMPLE_FILES, Cluster, wait_until
from benchmarks.report import header, print_hardware, row
from certmatch import Client, Result
from certmatch.sides import build_request
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.settings import Settings

JOBS, CLIENTS = 500, 16
OPTIONS: dict[str, Any] = {"seed": 1}
KILL_GAP_SECONDS = 1, 4
SUCCEEDED = '"job succeeded"'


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
                children[-1].kill()
            kills["child"] += 1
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


def soak(way: str, cluster: Cluster) -> None:
    store = Jobs(Settings(data_dir=cluster.folder, redis_url=cluster.redis_url or None)).store
    client, over, kills = Client(cluster.url, retry_seconds=300), threading.Event(), Counter[str]()

    def many(count: int) -> list[Result | Exception]:
        return client.certify_many([EXAMPLE_FILES] * count, CLIENTS, **OPTIONS)

    killer = threading.Thread(target=keep_killing, args=(cluster, over, kills))
    killer.start()
    started, results = time.monotonic(), many(JOBS)
    taken = time.monotonic() - started
    over.set()
    killer.join()
    records, expected = store.page("anonymous", None, 2 * JOBS), many(1)[0]
    endings = Counter(json.loads(line)["job_id"] for line in cluster.log().splitlines() if SUCCEEDED in line)
    row(way, f"kills in {taken:.0f} s", dict(kills))
    row(way, "jobs stored, and with the undisturbed result", f"{len(records)}, {results.count(expected)}")
    row(
        way,
        "jobs run again, and finished twice",
        f"{sum(r.attempts > 1 for r in records)}, {sum(n > 1 for n in endings.values())}",
    )

    # A kill resets a process's memory, so growth is measured on a second, undisturbed run.
    wait_until(
        lambda: (
            sum(one.state == "ready" and one.is_alive for one in store.workers())
            >= max(len(cluster.commands) - 2, 1)
        )
    )
    many(100)
    before = megabytes(cluster)
    many(JOBS)
    row(way, f"memory before and after {JOBS} more jobs, MB", f"{before}, {megabytes(cluster)}")

    busy = [client.submit(*EXAMPLE_FILES, samples=10**6).id for _ in range(2)]
    wait_until(lambda: client.get(busy[0]).progress.done)
    polls = [cluster.http.get(f"/v1/jobs/{busy[0]}").elapsed.total_seconds() for _ in range(1000)]
    row(way, "polling a busy worker's job, 99th percentile, ms", 1000 * float(np.quantile(polls, 0.99)))
    for job_id in busy:
        client.cancel(job_id)


def bombs(way: str, cluster: Cluster) -> None:
    request, buffer = build_request(*EXAMPLE_FILES).model_dump(mode="json"), io.BytesIO()
    Image.new("1", (30_000, 30_000)).save(buffer, "PNG")
    request["a"]["image"] = base64.b64encode(buffer.getvalue()).decode()
    bodies = {
        "a 900-megapixel PNG": [json.dumps(request).encode()],
        "a chunked 1 GB body": [b" " * 2**20] * 1024,
        "JSON nested ten million deep": [b"[" * 10**7],
    }
    for name, chunks in bodies.items():
        reply = cluster.http.post("/v1/jobs", content=iter(chunks))
        row(way, name, f"{reply.status_code} after {reply.elapsed.total_seconds():.2f} s")


def main() -> None:
    print_hardware()
    header("way", "", "measured")
    for way, workers in (("embedded", 0), ("Celery", 2)):
        with TemporaryDirectory() as folder, Cluster(Path(folder), workers, threads=1) as cluster:
            soak(way, cluster)
            bombs(way, cluster)


if __name__ == "__main__":
    main()
