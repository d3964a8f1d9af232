"""A short job behind each kind of another key's job, against itself alone: python -m benchmarks.waits"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from benchmarks.bench import with_new_images
from benchmarks.job_kinds import Kind, kinds, snails
from benchmarks.report import header, print_hardware, row, seconds
from benchmarks.service_speed import service
from certmatch import Client
from certmatch.http.calls import Call
from certmatch.request import MOST_TEMPLATES, JobRequest, Template
from certmatch.result import Job

KEYS = "the-first-key-of-two", "the-second-key-of-two"
SHORT_JOBS, TWENTY_MEGAPIXELS = 10, 5140  # the second is a shell's longer side
LONG_KINDS = "12 MP", "512", "no points", "pixels"


def many_templates(url: str, folder: Path) -> JobRequest:
    """All are stored, and of 20 MP."""
    jobs = Kind(partial(snails, False, 15), longest=TWENTY_MEGAPIXELS).jobs(folder)
    sides = [side for job in islice(jobs, MOST_TEMPLATES // 2 + 1) for side in job.request().sides.values()]
    (a, b, *others), templates = sides[: MOST_TEMPLATES + 2], []
    for side in others:
        stored = httpx.post(
            f"{url}/v1/images", content=side.image, headers={"Authorization": f"Bearer {KEYS[0]}"}
        )
        templates.append(
            Template(image_id=stored.raise_for_status().json()["id"], keypoints=side.keypoints or [])
        )
    return JobRequest(a=a, b=b.model_copy(update={"keypoints": None}), templates=templates)


def long_jobs(url: str, folder: Path) -> Iterator[tuple[str, Callable[[], JobRequest]]]:
    yield "a million samples", partial(with_new_images, samples=1_000_000)
    for name, kind in kinds().items():
        if any(word in name for word in LONG_KINDS):
            yield name, [job.request() for job in islice(kind.jobs(folder), SHORT_JOBS)].pop
    request = many_templates(url, folder)
    yield f"{MOST_TEMPLATES} stored templates of 20 MP", lambda: request


def short_times(client: Client, before: Callable[[], object] = lambda: None) -> Iterator[float]:
    """Each starts at a random moment."""
    for pause in np.random.default_rng(0).uniform(0.05, 0.4, SHORT_JOBS):
        request = with_new_images()
        before()
        time.sleep(pause)
        yield seconds(partial(client.run, request))


def times_behind(hog: Client, other: Client, next_job: Callable[[], JobRequest]) -> list[float]:
    """The first key's job is replaced whenever it has ended."""

    def submit() -> Job:
        return hog._drive(Call(hog._connection, None).submit(next_job()))

    latest = [submit()]

    def keep_busy() -> None:
        if hog.get(latest[0].id).status.is_final:
            latest[0] = submit()

    try:
        return [*short_times(other, keep_busy)]
    finally:
        hog.delete(latest[0].id)


def main() -> None:
    print_hardware()
    with TemporaryDirectory() as folder, service(0, api_keys=",".join(KEYS)) as cluster:
        hog, other = (Client(cluster.url, api_key=key) for key in KEYS)
        alone = median(short_times(other))
        header(f"a default job of {alone:.2f} s, behind", "median, times", "the slowest")
        for name, next_job in long_jobs(cluster.url, Path(folder)):
            times = times_behind(hog, other, next_job)
            row(name, median(times) / alone, max(times) / alone)


if __name__ == "__main__":
    main()
