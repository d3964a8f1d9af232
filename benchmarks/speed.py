"""Every speed and memory row, from one run. Ten points a side and 100 + 1,000 samples, unless said."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from PIL import Image
from transformers import Dinov2Model

from benchmarks.baselines import OursOnPotsProblem, PotBatched, PotPerSample, with_transport
from benchmarks.cluster import EXAMPLE_FILES, Cluster, wait_until
from benchmarks.report import header, median_seconds, print_hardware, row, seconds
from benchmarks.sampling import Bench, arithmetic_row, gpu_rows, scaling_rows
from certmatch import Client
from certmatch.request import JobRequest
from certmatch.sides import build_request
from certmatch_models.catalogue.entries import OBJECT_MODEL
from certmatch_worker.engine.run_job import run_job
from certmatch_worker.engine.sampling import gather_evidence
from certmatch_worker.engine.shelf import Shelf
from certmatch_worker.settings import Settings

SAMPLES, ROUNDS = 1100, 15
shades = count()


def with_new_images(sides: int = 2) -> JobRequest:
    """The example, with a corner repainted so that no cache knows it."""
    files: list = list(EXAMPLE_FILES)
    for index in (2, 0)[:sides]:
        files[index], shade = Image.open(files[index]), next(shades)
        files[index].paste((shade % 16 * 16, shade // 16 % 16 * 16, shade // 256 * 16), (0, 0, 8, 8))
    return build_request(*files, model=OBJECT_MODEL, seed=1)


def each_in_turn(client: Client, sides: int) -> Callable[[], object]:
    requests = iter([with_new_images(sides) for _ in range(ROUNDS + 1)])
    return lambda: client.run(next(requests))


def two_crops(bench: Bench) -> torch.Tensor:
    return torch.rand(2, 3, bench.matcher.crop_size, bench.matcher.crop_size)


def sampling_rows(bench: Bench, stock: Callable[[], object]) -> None:
    looped, batched, smaller = (
        with_transport(bench.matcher, kind) for kind in (PotPerSample, PotBatched, OursOnPotsProblem)
    )
    a_tenth = replace(bench.plan(matcher=looped, samples=100, selection_samples=10), batch_size=1)

    def whole_certificate() -> None:
        bench.matcher.backbone.encode(two_crops(bench))
        gather_evidence(bench.plan())

    plans = bench.plan(), a_tenth, bench.plan(matcher=batched), bench.plan(matcher=smaller)
    ours, loop, pot, ours_smaller, forward, whole = median_seconds(
        *(partial(gather_evidence, plan) for plan in plans), stock, whole_certificate
    )
    row("sampling, on cached features", f"{ours * 1000:.0f} ms")
    row(
        "features and sampling against the whole network per sample",
        f"{SAMPLES * forward / whole:.0f} x faster",
    )
    row("sampling against a per-sample loop over POT", f"{10 * loop / ours:.1f} x faster")
    row("sampling against POT's batched solver", f"{pot / ours:.2f} x faster")
    row("the same, with both on POT's smaller problem", f"{pot / ours_smaller:.2f} x faster")


def service_rows(way: str, cluster: Cluster, stock: Callable[[], object]) -> None:
    client, loaded, known = Client(cluster.url), Shelf(Settings()).load(OBJECT_MODEL), with_new_images(0)
    forward, new, half_new = median_seconds(
        stock, each_in_turn(client, 2), each_in_turn(client, 1), rounds=ROUNDS
    )
    measured = f"{new / forward:.2f} x ({new * 1000:.0f} ms against {forward * 1000:.0f} ms)"
    row(f"{way}: a job over HTTP against the stock forward pass", measured)
    row(f"{way}: a job with one image already seen", f"{half_new * 1000:.0f} ms")
    remote, local = median_seconds(
        partial(client.run, known), partial(run_job, known, loaded, Settings()), rounds=3 * ROUNDS
    )
    row(f"{way}: queue and HTTP", f"{(remote - local) * 1000:.0f} ms")


def forty_jobs(workers: int) -> float:
    with TemporaryDirectory() as folder, Cluster(Path(folder), workers, threads=1) as cluster:
        wait_until(lambda: f"certmatch_workers_ready {workers}" in cluster.http.get("/metrics").text)
        client, requests = Client(cluster.url), [with_new_images() for _ in range(44)]
        pairs = [(one.a.image, one.a.keypoints, one.b.image, one.b.keypoints) for one in requests]
        client.certify_many(pairs[:4], progress=False)
        return seconds(partial(client.certify_many, pairs[4:], progress=False))


def main() -> None:
    bench = Bench()
    stock = partial(
        Dinov2Model.from_pretrained("facebook/dinov2-small").requires_grad_(False), two_crops(bench)
    )
    print_hardware()
    header("", "measured")
    for way, workers in (("embedded", 0), ("Celery", 1)):
        with TemporaryDirectory() as folder, Cluster(Path(folder), workers) as cluster:
            service_rows(way, cluster, stock)
    row(
        "two one-thread Celery workers against one, 40 jobs",
        f"{forty_jobs(1) / forty_jobs(2):.2f} x faster",
    )
    if bench.device == "cpu":
        sampling_rows(bench, stock)
    arithmetic_row(bench)
    scaling_rows()
    gpu_rows(bench)


if __name__ == "__main__":
    main()
