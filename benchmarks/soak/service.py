"""What the parts share: a service, its processes, and jobs to send it."""

import io
import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import psutil
from PIL import Image

from benchmarks.cluster import EXAMPLE_FILES, Cluster

FIELDS = ("image_a", "keypoints_a", "image_b", "keypoints_b")
FILES = {name: path.read_bytes() for name, path in zip(FIELDS, EXAMPLE_FILES, strict=True)}
WAIT = {"Prefer": "wait=100"}


@contextmanager
def service(workers: int, folder: Path | None = None, **settings: Any) -> Iterator[Cluster]:
    """With every worker ready. Celery's get a thread each, since they share the machine."""
    settings |= {"threads": 1} if workers else {}
    with TemporaryDirectory() as own, Cluster(folder or Path(own), workers, **settings) as cluster:
        cluster.http.headers.update(
            bearer(settings["api_keys"].split(",")[0]) if "api_keys" in settings else {}
        )
        cluster.wait_for_workers(workers or 1)
        yield cluster


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def upload(http: httpx.Client, files: dict[str, bytes], wait: bool = False, **options: Any) -> httpx.Response:
    """The example, with these files in the place of its own."""
    data = {"options": json.dumps(options)}
    return http.post("/v1/jobs/upload", files=FILES | files, data=data, headers=WAIT if wait else {})


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def unseen_pair(number: int) -> dict[str, bytes]:
    """The example's images, changed so that no cache has them."""
    images = {name: Image.open(io.BytesIO(FILES[name])) for name in ("image_a", "image_b")}
    for image in images.values():
        image.paste(Image.fromarray(np.random.default_rng(number).integers(0, 256, (8, 8), np.uint8)))
    return {name: saved(image, "JPEG", quality=95) for name, image in images.items()}


def photo(megapixels: float, seed: int = 0) -> Image.Image:
    """The example's left image, enlarged, with a sensor's grain. At 12 megapixels its JPEG has about 3 MB."""
    width = round((megapixels * 1e6 * 4 / 3) ** 0.5)
    pixels = np.array(Image.open(EXAMPLE_FILES[0]).resize((width, width * 3 // 4))) // 8 * 7
    return Image.fromarray(
        pixels + np.random.default_rng(seed).integers(0, 18, (*pixels.shape[:2], 1), np.uint8)
    )


def api_processes(cluster: Cluster) -> list[psutil.Process]:
    return [psutil.Process(cluster.processes["api"].pid), *cluster.running("api", "sandbox")]


def opened(url: str, start: bytes) -> socket.socket:
    """A connection on which so much of a request has been sent."""
    address = httpx.URL(url)
    connection = socket.create_connection((address.host, address.port), timeout=60)
    connection.sendall(start)
    return connection


def head(method: str, path: str, **headers: object) -> bytes:
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in {"Host": "localhost", **headers}.items()]
    return "\r\n".join([f"{method} {path} HTTP/1.1", *lines, "", ""]).encode()


def read_for_the_page(http: httpx.Client, content: bytes) -> httpx.Response:
    return http.post("/v1/page/points", files={"file": content, "options": b'{"size": [370, 250]}'})
