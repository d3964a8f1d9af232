"""A small disk or Redis, filled with photo jobs and then to the last byte, and cleared through the API."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import redis

from benchmarks.cluster import Cluster, wait_until
from benchmarks.report import row
from benchmarks.soak.service import WAIT, photo, saved, service, upload
from certmatch_worker.settings import Settings

CAPACITY = 160 * 2**20
KEPT_JOBS = 10  # whose size in the store is measured


@contextmanager
def small_disk(size: int) -> Iterator[Path]:
    """Raises OSError without the right to mount one."""
    with TemporaryDirectory() as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder]).returncode:
            raise PermissionError("only root can mount a small disk")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder: Path) -> Path:
    """As another program would."""
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as file:
        while file.write(bytes(2**16)):
            pass
    return folder / "filler"


def stored_bytes(cluster: Cluster) -> float:
    return float(cluster.http.get("/metrics").text.partition("\ncertmatch_stored_bytes ")[2].split()[0])


def photo_jobs() -> Iterator[dict[str, bytes]]:
    """No two images are the same file, nor have the same preview."""
    image = photo(12)
    for number in count():
        yield {
            name: saved(image.rotate(0, translate=(number * 8, side * 64)), "JPEG", quality=88)
            for side, name in enumerate(("image_a", "image_b"))
        }


def kept(way: str, cluster: Cluster, jobs: Iterator[dict[str, bytes]]) -> None:
    sent = [next(jobs) for _ in range(KEPT_JOBS)]
    for files in sent:
        upload(cluster.http, files, wait=True).raise_for_status()
    size, each = sum(map(len, sent[0].values())), stored_bytes(cluster) / KEPT_JOBS
    fitting = Settings().max_stored_bytes // each
    row(
        way,
        f"a finished job of {size / 2**20:.1f} MB of photos",
        f"{each / 1024:.0f} KB, so {fitting:.0f} fit",
    )


def run(way: str, workers: int) -> None:
    with ExitStack() as stack:
        try:
            folder = None if workers else stack.enter_context(small_disk(CAPACITY))
        except OSError as error:
            return row(way, "a full disk", f"not run: {error}")
        cluster = stack.enter_context(service(workers, folder))
        http, jobs, processes = cluster.http, photo_jobs(), [one.pid for one in cluster.workers()]
        kept(way, cluster, jobs)
        if workers:
            (server := redis.Redis.from_url(cluster.redis_url)).config_set("maxmemory", str(CAPACITY))
        accepted = []
        while (reply := upload(http, next(jobs), samples=20_000)).is_success:
            accepted.append(reply.headers["Location"])
        row(
            way,
            f"photo jobs accepted in {CAPACITY // 2**20} MB, and then",
            f"{len(accepted)}; {reply.json()['detail']}",
        )
        if folder:
            fill(folder)
        else:
            server.config_set("maxmemory", str(int(server.info("memory")["used_memory"] * 0.8)))  # type: ignore[index]
        statuses = [
            upload(http, {}).status_code,
            http.get("/readyz").status_code,
            http.get("/v1/jobs").status_code,
        ]
        row(way, "with no byte left: a small submit, /readyz and the list", statuses)

        doomed, others = accepted[len(accepted) // 2 :], accepted[: len(accepted) // 2]
        answers = [http.post(f"{doomed[-1]}/cancel"), *(http.delete(one) for one in doomed)]
        row(
            way,
            "a cancel and deletes that worked",
            f"{sum(one.is_success for one in answers)} of {len(answers)}",
        )
        wait_until(lambda: http.get("/readyz").is_success, 10)
        others.append(upload(http, next(jobs)).raise_for_status().headers["Location"])
        succeeded = sum(http.get(one, headers=WAIT).json()["status"] == "succeeded" for one in others)
        row(way, "the other jobs, and a new one, that succeeded", f"{succeeded} of {len(others)}")
        restarted = {*processes} - {one.pid for one in cluster.workers()}
        ended = sum(one.poll() is not None for one in cluster.processes.values())
        return row(way, "processes that ended", len(restarted) + ended)
