"""One template against many images: what it costs through the client, and how right `transfer` is.

Name `cost` or `labels` to run one part.
"""

import io
import sys
from contextlib import redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
from pycocotools.coco import COCO

from benchmarks.bench import Bench, with_new_images
from benchmarks.cluster import EXAMPLE_FILES
from benchmarks.data import DATA
from benchmarks.report import header, print_hardware, row, seconds
from benchmarks.service_speed import service
from benchmarks.soak.service import FILES, unseen_pair
from certmatch import Client, Result
from certmatch.cli import main
from certmatch.sides import build_request
from certmatch_worker.engine.decoding import Decoded, decode
from certmatch_worker.engine.run_job import start_job

IMAGES = 200


class CountingTransport(httpx.HTTPTransport):
    sent = 0

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        self.sent += len(request.read()) + sum(len(name + value) for name, value in request.headers.raw)
        return super().handle_request(request)


def cost() -> None:
    """Half of the reference runs before the batch, and half after. Each side has its own images."""
    options: dict[str, Any] = {"model": "otgm", "seed": 1}
    bench = Bench("cpu")
    template, points_a, points_b = unseen_pair(2 * IMAGES)["image_a"], FILES["keypoints_a"], EXAMPLE_FILES[3]
    pairs = [(template, points_a, unseen_pair(number)["image_b"], points_b) for number in range(2 * IMAGES)]

    def alone(some: list[Any]) -> float:
        """Seconds, without the decoding before and the report after."""
        decoded = (decode(build_request(*pair, **options), bench.loaded) for pair in some)
        return sum(seconds(partial(features_and_samples, one)) for one in decoded)

    def features_and_samples(decoded: Decoded) -> None:
        sampling = start_job(decoded, "otgm", bench.registry).sampling
        assert sampling
        sampling.alone()

    def through_the_client() -> None:
        results = client.certify_many(pairs[:IMAGES], progress=False, **options)
        assert all(isinstance(one, Result) for one in results)

    with (
        service(0) as cluster,
        Client(cluster.url, transport=(counter := CountingTransport())) as client,
    ):
        client.run(with_new_images())
        alone([(template, points_a, *EXAMPLE_FILES[2:])])
        counter.sent = 0
        floor = alone(pairs[IMAGES::2])
        spent = seconds(through_the_client)
        floor += alone(pairs[IMAGES + 1 :: 2])
    whole = sum(
        len(build_request(*pair, **options).model_dump_json(exclude_defaults=True)) for pair in pairs[:IMAGES]
    )
    header(f"one template, {IMAGES} images", "through the client", "against", "ratio")
    row(
        "time, against the new images' features and samples",
        f"{spent:.1f} s",
        f"{floor:.1f} s",
        spent / floor,
    )
    sizes = (f"{size / 2**20:.1f} MB" for size in (counter.sent, whole))
    row("bytes sent, against both images in each request", *sizes, counter.sent / whole)


def labels() -> None:
    """A category's template is its first object that has every point. Right is within a tenth of the longer
    side of the object's box."""
    header("transfer", "model", "objects", "s for each", "right, %", "trusted, %", "right among trusted, %")
    with service(0) as cluster, TemporaryDirectory() as folder:
        for name in ("salmon20", "mice"):
            truth = _opened(path := DATA / name / "keypoints.json")
            for category, model in product(truth.cats.values(), ("auto", "otgm")):
                objects = truth.loadAnns(truth.getAnnIds(catIds=category["id"]))
                template = next(one for one in objects if all(one["keypoints"][2::3]))
                image = path.parent / truth.imgs[template["image_id"]]["file_name"]
                out = Path(
                    folder, f"{name}-{category['id']}-{model}.json"
                )  # a run goes on from an earlier one
                command = "transfer", image, path, path, "--out", out, "--url", cluster.url, "--model", model
                spent = seconds(partial(main, [*map(str, command)]))
                transferred = [one for one in _opened(out).anns.values() if one["id"] != template["id"]]
                right, trusted = np.hstack([_judged(one, truth) for one in transferred])
                shares = (f"{100 * one.mean():.1f}" for one in (right, trusted, right[trusted]))
                row(category["name"], model, len(transferred), spent / len(objects), *shares)


def _opened(path: Path) -> COCO:
    with redirect_stdout(io.StringIO()):
        return COCO(path)


def _judged(transferred: dict[str, Any], truth: COCO) -> np.ndarray:
    """Right and trusted, (2, n), for the points that the truth has."""
    true = truth.anns[transferred["id"]]
    ours, theirs = (np.reshape(one["keypoints"], (-1, 3)) for one in (transferred, true))
    is_near = np.linalg.norm(ours[:, :2] - theirs[:, :2], axis=1) < max(true["bbox"][2:]) / 10
    return np.array([is_near & (ours[:, 2] > 0), transferred["trusted"]])[:, theirs[:, 2] > 0]


if __name__ == "__main__":
    print_hardware()
    for part in sys.argv[1:] or ("cost", "labels"):
        {"cost": cost, "labels": labels}[part]()
