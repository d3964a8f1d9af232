"""Real services on loopback: one job, one long job on two workers, and what a job costs the API and store."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import redis

from benchmarks.bench import Bench, each_in_turn, with_new_images
from benchmarks.cluster import EXAMPLE_FILES, Cluster
from benchmarks.report import header, median_seconds, row, seconds
from benchmarks.soak.service import api_processes
from certmatch import Client
from certmatch.request import JobRequest
from certmatch_worker.engine.executor import Engine
from certmatch_worker.engine.match import MatchJob

ROUNDS, CALLERS = 31, 8


@contextmanager
def service(workers: int, queue: str | None = "keypoints", **settings: Any) -> Iterator[Cluster]:
    with TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder), workers, queue, **{"device": "cpu"} | settings)
        if keys := settings.get("api_keys"):
            cluster.http.headers["Authorization"] = f"Bearer {keys.partition(',')[0]}"
        with cluster:
            cluster.wait_for_workers(max(workers, 1))
            yield cluster


def one_job(bench: Bench) -> None:
    columns = [_one_job(bench, workers) for workers in (0, 1)]
    header("one job", "embedded", "Celery")
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


def _one_job(bench: Bench, workers: int) -> dict[str, str]:
    with service(workers) as ours:
        run, known = Client(ours.url).run, with_new_images(0)
        stock, new, half_new = median_seconds(
            bench.stock_forward_pass(),
            each_in_turn(run, ROUNDS),
            each_in_turn(run, ROUNDS, sides=1),
            rounds=ROUNDS,
        )
        remote, local = median_seconds(
            partial(run, known), partial(_as_a_worker_does, Engine(bench.registry), known), rounds=ROUNDS
        )
    return {
        "over HTTP, with new images": f"{new * 1000:.0f} ms",
        "against the stock backbone on two such crops": f"{new / stock:.2f} × {stock * 1000:.0f} ms",
        "with one image already seen": f"{half_new * 1000:.0f} ms",
        "queue and HTTP alone": f"{(remote - local) * 1000:.0f} ms",
    }


def _as_a_worker_does(engine: Engine, request: JobRequest) -> None:
    """Which keeps the decoded images of a job that repeats."""
    job = engine.start(engine.decode(request))
    assert isinstance(job, MatchJob)
    job.result(job.sampling.alone())


def two_workers() -> None:
    long_job, short_job = with_new_images(0, samples=100_000), with_new_images(0)
    with service(1, threads=1) as one, service(2, threads=1) as two, service(1, threads=1) as other:
        clients, results = [Client(one.url), Client(two.url)], []

        def run(client: Client) -> None:
            results.append(client.run(long_job))

        def run_apart() -> None:
            with ThreadPoolExecutor(2) as callers:
                list(callers.map(run, (clients[0], Client(other.url))))

        alone, shared, apart = median_seconds(*(partial(run, client) for client in clients), run_apart)
        many = [_seconds_for(client, [with_new_images() for _ in range(40)]) for client in clients]
        (idle,) = median_seconds(partial(clients[0].run, short_job))
        clients[0].submit(*EXAMPLE_FILES, samples=1_000_000)
        clients[0].run(short_job)  # which waits for the long job's features
        waits = [seconds(partial(clients[0].run, short_job)) - idle for _ in range(20)]
    header("one-thread Celery workers", "one", "two", "")
    row("100,000 samples", f"{alone:.2f} s", f"{shared:.2f} s", f"{alone / shared:.2f} × faster")
    row(
        f"different results among those {len(results)} runs",
        "",
        "",
        len({one.model_dump_json(exclude={"job_id"}) for one in results}),
    )
    limit = f"{apart:.2f} s", f"{2 * alone / apart:.2f} × faster"
    row("the machine's limit: two separate services, with such a job each", "", *limit)
    row("40 jobs", f"{many[0]:.1f} s", f"{many[1]:.1f} s", f"{many[0] / many[1]:.2f} × faster")
    row("a short job's longest wait behind a long one", f"{max(waits):.2f} s", "", "")


def jobs_a_second(device: str, count: int) -> float:
    with service(1, device=device) as cluster:
        client = Client(cluster.url)
        _seconds_for(client, [with_new_images() for _ in range(CALLERS)])
        return count / _seconds_for(client, [with_new_images() for _ in range(count)])


def cost_of_a_job(count: int = 100) -> None:
    """Of two new images like the example's, which a caller posts and waits for."""
    with service(1) as cluster:
        client, store = Client(cluster.url), redis.Redis.from_url(cluster.redis_url)
        parts = api_processes(cluster), [psutil.Process(cluster.processes["redis"].pid)]

        def spent() -> list[float]:
            memory: Any = store.info("memory")
            return [*(sum(sum(one.cpu_times()[:2]) for one in part) for part in parts), memory["used_memory"]]

        client.run(with_new_images())
        before = spent()
        for _ in range(count):
            client.run(with_new_images())
        api, server, size = ((now - then) / count for now, then in zip(spent(), before, strict=True))
    header("a job with the example's files costs", "")
    row("the API with its sandbox, in processor time", f"{api * 1000:.1f} ms")
    row("Redis, in processor time", f"{server * 1000:.1f} ms")
    row("Redis, in memory", f"{size / 2**20:.2f} MB")


def _seconds_for(client: Client, requests: list[JobRequest]) -> float:
    with ThreadPoolExecutor(CALLERS) as callers:
        return seconds(lambda: list(callers.map(client.run, requests)))
