"""The speed of `models/` alone, on the CPU or a GPU. It needs none of the service's packages."""

import argparse
import json
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.report import header, median_seconds, print_hardware, row, seconds
from certmatch_models.catalogue.entries import DEFAULT_MODEL, catalogue
from certmatch_models.certify.noise import PointNoise
from certmatch_models.certify.samplers import MEMORY_BUDGET, Sampler, keypoint_sampler, pixel_sampler
from certmatch_models.certify.smoothing import Smoothing, certify
from certmatch_models.features.backbone import DEFAULT_BACKBONE, Backbone
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import Loader
from certmatch_models.matchers.network import NetworkMatcher

EXAMPLE = Path(__file__).parents[1] / "examples/motorcycle"


class Bench:
    """The default model, on the example's left image against itself."""

    def __init__(self, random_weights: bool = False) -> None:
        loader, self.model = Loader(), catalogue()[DEFAULT_MODEL]
        if random_weights:
            from transformers import Dinov2Config, Dinov2Model

            network = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518))
            loader.backbones[DEFAULT_BACKBONE] = Backbone(DEFAULT_BACKBONE, network.to(loader.device))
        matcher = loader.matcher(self.model)
        assert isinstance(matcher, NetworkMatcher)
        self.matcher, self.device = matcher, loader.device
        self.view = View.whole(Image.open(EXAMPLE / "left.jpg"))

    def points(self, count: int) -> tuple[Tensor, Tensor]:
        scattered = np.random.default_rng(0).uniform(0, self.view.image.size, (count, 2))
        chosen = json.loads((EXAMPLE / "left.json").read_bytes()) if count == 10 else scattered
        points = torch.tensor(chosen, dtype=torch.float64, device=self.device)
        return points, points.flip(0)

    def sampler(self, count: int = 10, matcher: NetworkMatcher | None = None) -> Sampler:
        noise = PointNoise(self.model.description.noise.sigma(count, self.view.extent), 0, count)
        match = (matcher or self.matcher).prepare(self.view, self.view)
        return keypoint_sampler(match, self.points(count), (noise, noise), seed=0)

    def run(self, sampler: Sampler, samples: int = 1000) -> None:
        certify(sampler, Smoothing(samples, 100), sampler.batch_size(MEMORY_BUDGET[self.device]))


def time_and_peak(points: int, samples: int) -> tuple[float, float]:
    """Seconds and peak megabytes of a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, points, samples).result()


def _measured(points: int, samples: int) -> tuple[float, float]:
    bench = Bench()
    bench.run(bench.sampler(), 100)
    taken = seconds(partial(bench.run, bench.sampler(points), samples))
    # Not getrusage: its peak is inherited from the parent, and would hide this process's own.
    peak = re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]
    return taken, int(peak) / 1024


def arithmetic_row(bench: Bench) -> None:
    sampler, square = bench.sampler(), torch.rand(2048, 2048, device=bench.device)
    with FlopCounterMode(display=False) as counter:
        bench.run(sampler)
    ours, product = median_seconds(partial(bench.run, sampler), lambda: (square @ square)[0, 0].item())
    rate, peak = counter.get_total_flops() / ours / 1e9, 2 * 2048**3 / product / 1e9
    row(
        "share of the matrix-multiply rate",
        f"{rate / peak:.0%} ({rate:.0f} of {peak:.0f} GFLOPS)",
        "aim: 50 %",
    )


def scaling_rows() -> None:
    (few, small), (many, large) = time_and_peak(10, 1000), time_and_peak(10, 100_000)
    row(
        "100,000 samples against 1,000: time per sample",
        f"{many / 100_100 / (few / 1100):.2f} x ({many:.1f} s)",
        "linear",
    )
    row(
        "100,000 samples against 1,000: peak memory",
        f"{large / small:.2f} x ({large:.0f} MB)",
        "at most 1.1 x",
    )
    row("100 points a side", f"{time_and_peak(100, 1000)[0]:.1f} s", "under 30 s")
    row("512 points a side", "{:.0f} s, {:.0f} MB".format(*time_and_peak(512, 1000)), "under 4 GB")


def gpu_rows(bench: Bench) -> None:
    on_pixels = pixel_sampler(bench.matcher, (bench.view, bench.view), bench.points(10), 0.25, seed=0)
    for name, run, target in (
        ("100,000 keypoint samples", partial(bench.run, bench.sampler(), 100_000), "1 s"),
        ("1,100 pixel samples", partial(bench.run, on_pixels), "3 s"),
    ):
        measured = f"{median_seconds(run, rounds=3)[0]:.2f} s" if bench.device == "cuda" else "not measured"
        row(f"GPU: {name}", measured, f"{target} on an H100")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--random-weights", action="store_true", help="where the backbone cannot be downloaded"
    )
    chosen = Bench(parser.parse_args().random_weights)
    print_hardware()
    header("", "measured", "target")
    arithmetic_row(chosen)
    gpu_rows(chosen)
