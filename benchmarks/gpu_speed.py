"""The GPU's rows of `benchmarks.speed`, alone."""

import shutil
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from benchmarks.bench import Bench, each_in_turn
from benchmarks.report import header, median_seconds, print_hardware, row
from benchmarks.service_speed import jobs_a_second
from certmatch.request import Options
from certmatch_models.catalogue.entries import SCENE_MODEL
from certmatch_models.datasets.warps import random_homography, warp_image, warp_points
from certmatch_models.features.view import View
from certmatch_worker.engine.choice import choose
from certmatch_worker.engine.plan import Inputs, resolve
from certmatch_worker.engine.run_job import run_job
from certmatch_worker.engine.sampling import gather_evidence

NOT_MEASURED = "not measured"


def _timed(action: Callable[[], object], rounds: int = 3) -> str:
    """Each action ends by reading its counts, which waits for the device."""
    return f"{median_seconds(action, rounds=rounds)[0]:.3g} s"


def _job(bench: Bench) -> str:
    run = partial(run_job, loaded=bench.loaded, settings=bench.shelf.settings)
    return _timed(each_in_turn(run, 31), 31)


def _scene(bench: Bench) -> str:
    rng, image, loaded = np.random.default_rng(0), bench.view.image, bench.shelf.load(SCENE_MODEL)
    homography, points = random_homography(image.size, rng, 0.2), np.array(bench.points(2000))
    a, b = (torch.tensor(one, device=loaded.device) for one in (points, warp_points(points, homography)))
    inputs = Inputs((bench.view, View.whole(warp_image(image, homography))), (a, b))
    options = Options(allow_unmatched=True, selection_samples=100, seed=0)
    field = choose(loaded, options, inputs.views, (2000, 2000)).scene
    assert field and not field.matches_nothing
    plan = resolve(options, inputs, loaded.matcher, loaded.model.description.noise, prepared=field)
    return _timed(partial(gather_evidence, plan))


def _through_celery(bench: Bench) -> str:
    if not shutil.which("redis-server"):
        return f"{NOT_MEASURED}, for lack of redis-server"
    return f"{jobs_a_second(str(bench.loaded.device), 300):.0f} a second"


ROWS: dict[str, Callable[[Bench], str]] = {
    "a job in the worker, with new images": _job,
    "1,000,000 samples": lambda bench: _timed(bench.sampling(samples=1_000_000)),
    "1,100 pixel samples": lambda bench: _timed(bench.sampling(noise={"on": "pixels"})),
    "512 points a side": lambda bench: _timed(bench.sampling(512)),
    "`scene` at 2,000 points, on a field already made": _scene,
    "jobs through HTTP and Celery": _through_celery,
}


def on_a_gpu() -> None:
    bench = Bench("cuda") if torch.cuda.is_available() else None
    header("on one GPU", "")
    for name, measure in ROWS.items():
        row(name, measure(bench) if bench else NOT_MEASURED)


if __name__ == "__main__":
    print_hardware()
    on_a_gpu()
