"""The GPU's rows of `benchmarks.speed`, alone."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from benchmarks.bench import Bench, each_in_turn
from benchmarks.report import header, median_seconds, print_hardware, row
from benchmarks.service_speed import jobs_a_second
from certmatch.request import Options
from certmatch_app.training.certifiers import evidence_of
from certmatch_models.catalogue.entries import OBJECT_MODEL, SCENE_MODEL
from certmatch_models.features.view import View
from certmatch_models.geometry import warp_points
from certmatch_models.training.datasets.warps import random_homography, warp_image
from certmatch_worker.engine.resolve import Inputs, resolve
from certmatch_worker.engine.run_job import run_job

NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Sizes:
    jobs: int = 31
    samples: int = 1_000_000
    pixel_samples: int = 1000
    points: int = 512
    scene_points: int = 2000
    celery_jobs: int = 300


SMALL = Sizes(2, 500, 2, 12, 100, 0)  # for a rehearsal, whose device no other process has


def _timed(action: Callable[[], object], rounds: int = 3) -> str:
    """Each action ends by reading its counts, which waits for the device."""
    return f"{median_seconds(action, rounds=rounds)[0]:.3g} s"


def _job(bench: Bench, count: int) -> str:
    run = partial(run_job, model=OBJECT_MODEL, registry=bench.registry)
    return _timed(each_in_turn(run, count), count)


def _scene(bench: Bench, count: int) -> str:
    rng, image, loaded = np.random.default_rng(0), bench.view.image, bench.registry.load(SCENE_MODEL)
    homography, points = random_homography(image.size, rng, 0.2), np.array(bench.points(count))
    a, b = (torch.tensor(one, device=loaded.device) for one in (points, warp_points(points, homography)))
    inputs = Inputs((bench.view, View.whole(warp_image(image, homography))), (a, b))
    options = Options(allow_unmatched=True, selection_samples=100, seed=0)
    plan = resolve(options, inputs, loaded.matcher, loaded.model.description.noise)
    assert not plan.matches_nothing
    return _timed(partial(evidence_of, plan))


def _through_celery(bench: Bench, count: int) -> str:
    if not (count and shutil.which("redis-server")):
        return NOT_MEASURED + ", for lack of redis-server" * bool(count)
    return f"{jobs_a_second(str(bench.loaded.device), count):.0f} a second"


def on_a_gpu(sizes: Sizes | None = None) -> None:
    bench, sizes = Bench("cuda") if torch.cuda.is_available() else None, sizes or Sizes()
    rows: dict[str, Callable[[Bench], str]] = {
        "a job in the worker, with new images": partial(_job, count=sizes.jobs),
        f"{sizes.samples:,} samples": lambda one: _timed(one.sampling(samples=sizes.samples)),
        f"{sizes.pixel_samples * 11 // 10:,} pixel samples": lambda one: _timed(
            one.sampling(
                noise={"on": "pixels"},
                samples=sizes.pixel_samples,
                alpha=0.3,
                selection_samples=max(sizes.pixel_samples // 10, 1),
            )
        ),
        f"{sizes.points} points a side": lambda one: _timed(one.sampling(sizes.points)),
        f"`scene` at {sizes.scene_points:,} points, on a warp already made": partial(
            _scene, count=sizes.scene_points
        ),
        "jobs through HTTP and Celery": partial(_through_celery, count=sizes.celery_jobs),
    }
    header("on one GPU", "")
    for name, measure in rows.items():
        row(name, measure(bench) if bench else NOT_MEASURED)


if __name__ == "__main__":
    print_hardware()
    on_a_gpu(SMALL if "--small" in sys.argv else None)
