"""The speed of sampling alone, on the CPU or a GPU. It needs no server, store or queue."""

import argparse
import json
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.report import header, median_seconds, print_hardware, row, seconds
from certmatch.request import Options
from certmatch_models.catalogue.backbones import BACKBONES, DEFAULT_BACKBONE
from certmatch_models.catalogue.entries import OBJECT_MODEL, catalogue
from certmatch_models.features.backbone import Backbone, dinov2_config
from certmatch_models.features.view import View
from certmatch_models.matchers.architectures import build_network
from certmatch_models.matchers.loading import Loader
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_worker.engine.plan import Inputs, Plan, resolve
from certmatch_worker.engine.sampling import gather_evidence

EXAMPLE = Path(__file__).parents[1] / "examples/motorcycle"


class Bench:
    """The default model, on the example's left image against itself."""

    def __init__(self, random_weights: bool = False) -> None:
        loader, self.model = Loader(), catalogue()[OBJECT_MODEL].read()
        if random_weights:
            from transformers import Dinov2Model

            network = Dinov2Model(dinov2_config(BACKBONES[DEFAULT_BACKBONE]))
            backbone = Backbone(DEFAULT_BACKBONE, network.to(loader.device))
        else:
            backbone = loader.backbone(DEFAULT_BACKBONE)
        network = build_network(self.model, backbone.spec.widths)
        self.matcher = NetworkMatcher(backbone, network, self.model.description.sight)
        self.device = loader.device
        self.view = View.whole(Image.open(EXAMPLE / "left.jpg"))

    def points(self, count: int) -> tuple[Tensor, Tensor]:
        scattered = np.random.default_rng(0).uniform(0, self.view.image.size, (count, 2))
        chosen = json.loads((EXAMPLE / "left.json").read_bytes()) if count == 10 else scattered
        points = torch.tensor(chosen, dtype=torch.float64, device=self.device)
        return points, points.flip(0)

    def plan(self, count: int = 10, matcher: NetworkMatcher | None = None, **options: Any) -> Plan:
        chosen = Options(**{"selection_samples": 100, "seed": 0} | options)
        inputs = Inputs((self.view, self.view), self.points(count))
        return resolve(chosen, inputs, matcher or self.matcher, self.model.description.noise)


def time_and_peak(points: int, samples: int) -> tuple[float, float]:
    """Seconds and peak megabytes of a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, points, samples).result()


def _measured(points: int, samples: int) -> tuple[float, float]:
    bench = Bench()
    gather_evidence(bench.plan(samples=100))
    taken = seconds(partial(gather_evidence, bench.plan(points, samples=samples)))
    # Not getrusage: its peak is inherited from the parent, and would hide this process's own.
    peak = re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]
    return taken, int(peak) / 1024


def arithmetic_row(bench: Bench) -> None:
    run, square = partial(gather_evidence, bench.plan()), torch.rand(2048, 2048, device=bench.device)
    with FlopCounterMode(display=False) as counter:
        run()
    ours, product = median_seconds(run, lambda: (square @ square)[0, 0].item())
    rate, peak = counter.get_total_flops() / ours / 1e9, 2 * 2048**3 / product / 1e9
    row("share of the matrix-multiply rate", f"{rate / peak:.0%} ({rate:.0f} of {peak:.0f} GFLOPS)")


def scaling_rows() -> None:
    (few, small), (many, large) = time_and_peak(10, 1000), time_and_peak(10, 100_000)
    each = many / 100_100 / (few / 1100)
    row("100,000 samples against 1,000: time per sample", f"{each:.2f} x ({many:.1f} s)")
    row("100,000 samples against 1,000: peak memory", f"{large / small:.2f} x ({large:.0f} MB)")
    row("100 points a side", f"{time_and_peak(100, 1000)[0]:.1f} s")
    row("512 points a side", "{:.0f} s, {:.0f} MB".format(*time_and_peak(512, 1000)))


def gpu_rows(bench: Bench) -> None:
    for name, plan in (
        ("100,000 keypoint samples", bench.plan(samples=100_000)),
        ("1,100 pixel samples", bench.plan(noise={"on": "pixels"})),
    ):
        run = partial(gather_evidence, plan)
        row(
            f"GPU: {name}",
            f"{median_seconds(run, rounds=3)[0]:.2f} s" if bench.device == "cuda" else "not measured",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--random-weights", action="store_true", help="where the backbone cannot be downloaded"
    )
    chosen = Bench(parser.parse_args().random_weights)
    print_hardware()
    header("", "measured")
    arithmetic_row(chosen)
    gpu_rows(chosen)
