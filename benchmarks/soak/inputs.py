"""Costly input, and legal input at two sizes, to an API that is capped at 2 GB."""

import io
import json
import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import numpy as np
import psutil
from PIL import Image
from scipy.io import savemat

from benchmarks.cluster import Cluster
from benchmarks.report import row
from benchmarks.soak.costly_files import REFUSED, black_png
from benchmarks.soak.service import api_processes, photo, read_for_the_page, saved, service, upload

CAP = 2 * 2**30
ROUNDS = 3


def points(count: int) -> np.ndarray:
    return (np.random.default_rng(0).random((count, 2)) * (360, 240) + 5).round(2)


def table(count: int) -> bytes:
    return "".join(
        ["label,x,y\n", *(f"point {i},{x},{y}\n" for i, (x, y) in enumerate(points(count)))]
    ).encode()


def coco(count: int) -> bytes:
    flat = [value for x, y in points(17).tolist() for value in (x, y, 2)]
    return json.dumps({"annotations": [{"id": i, "keypoints": flat} for i in range(count)]}).encode()


def mat(count: int) -> bytes:
    savemat(buffer := io.BytesIO(), {"pts_coord": points(count).T}, do_compression=True)
    return buffer.getvalue()


def deep_tiff(megapixels: float) -> bytes:
    grey = np.asarray(photo(megapixels).convert("L")) // 32
    return saved(Image.fromarray(grey.astype(np.uint16) * 512), "TIFF", compression="tiff_adobe_deflate")


# Each makes its file at one or ten times the usual size.
LEGAL: dict[str, tuple[str, Callable[[int], bytes]]] = {
    "a table of 1,000 labelled points": ("keypoints_a", lambda times: table(1000 * times)),
    "JSON of 1,000 points": ("keypoints_a", lambda times: json.dumps(points(1000 * times).tolist()).encode()),
    "a .mat of 1,000 points": ("keypoints_a", lambda times: mat(1000 * times)),
    "a COCO file of 2,000 objects": ("keypoints_a", lambda times: coco(2000 * times)),
    "a JPEG of 6 megapixels": ("image_a", lambda times: saved(photo(6 * times), "JPEG", quality=85)),
    "a PNG of 1 megapixel": ("image_a", lambda times: saved(photo(times), "PNG", compress_level=1)),
    "a 16-bit TIFF of 6 megapixels": ("image_a", lambda times: deep_tiff(6 * times)),
}


def kilobytes(processes: list[psutil.Process], figure: str) -> int:
    texts = (Path(f"/proc/{one.pid}/status").read_text() for one in processes)
    return sum(int(text.partition(f"{figure}:")[2].split()[0]) for text in texts)


def cost(cluster: Cluster, send: Callable[[], httpx.Response]) -> tuple[httpx.Response, float, int]:
    """The reply, its seconds, and the peak in MB of the API with its sandbox, libraries included."""
    for process in api_processes(cluster):
        process.rlimit(resource.RLIMIT_AS, (CAP, CAP))
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # the peak starts anew
    started, reply = time.perf_counter(), send()
    return reply, time.perf_counter() - started, kilobytes(api_processes(cluster), "VmHWM") // 1024


def costly(way: str, cluster: Cluster) -> None:
    http, deep = cluster.http, {"image_a": black_png(8000, 8000, 16)}
    sends: dict[str, Callable[[], httpx.Response]] = {}
    for name, one in REFUSED.items():
        sends[name] = partial(upload, http, {one.field: one.content()})
        if one.field == "keypoints_a":
            sends[f"{name}, for the page"] = partial(read_for_the_page, http, one.content())
    overlay = f"{upload(http, deep, wait=True, samples=0).headers['Location']}/overlay.png"
    sends |= {
        "the overlay of an 8000² 16-bit PNG": partial(http.get, overlay),
        "a chunked 1 GB body": partial(http.post, "/v1/jobs", content=iter([b" " * 2**20] * 1024)),
        "JSON nested ten million deep": partial(http.post, "/v1/jobs", content=b"[" * 10**7),
        "an 8000² 16-bit PNG": partial(upload, http, deep, samples=0),
    }
    for name, send in sends.items():
        reply, seconds, peak = cost(cluster, send)
        row(way, name, f"{reply.status_code} after {seconds:.2f} s, in {peak} MB")
    upload(http, {}, wait=True, samples=0)


def legal(way: str, cluster: Cluster) -> None:
    for name, (field, make) in LEGAL.items():
        options: dict[str, Any] = {"model": "scene" if "points" in name else "otgm", "samples": 0}
        options |= {"a": {"object": 0}} if "COCO" in name else {}
        files, figures = (
            [{field: make(times)} for times in (1, 10)],
            [list[list[float]](), list[list[float]]()],
        )
        for _ in range(ROUNDS):
            for sent, found in zip(files, figures, strict=True):
                reply, seconds, peak = cost(cluster, partial(upload, cluster.http, sent, **options))
                job = cluster.http.get(
                    reply.raise_for_status().headers["Location"], headers={"Prefer": "wait=100"}
                )
                assert job.json()["status"] == "succeeded", job.text
                found.append([seconds, seconds + job.elapsed.total_seconds(), peak])
        usual, large = ([median(column) for column in zip(*found, strict=True)] for found in figures)
        accepted, whole, memory = (ten / one for one, ten in zip(usual, large, strict=True))
        row(
            way,
            f"ten times {name}",
            f"{accepted:.1f} x the time to accept ({large[0]:.2f} s), {whole:.1f} x that to a result, "
            f"{memory:.1f} x the memory ({large[2]:.0f} MB)",
        )


def run(way: str, workers: int) -> None:
    with service(workers) as cluster:
        costly(way, cluster)
        legal(way, cluster)
