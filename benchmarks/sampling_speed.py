"""Sampling alone on the CPU: beside release 0.1's, beside POT, and as the count grows."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.baselines import PotBatched, PotPerSample, with_transport
from benchmarks.bench import Bench
from benchmarks.cluster import EXAMPLE_FILES
from benchmarks.release import Release
from benchmarks.report import header, median_seconds, row, seconds
from certmatch_worker.engine.sampling import gather_evidence

RELEASED_SAMPLING = """
import json, sys, torch
from PIL import Image
from models.catalogue import DEFAULT_MODEL, catalogue
from models.certify.noise import PointNoise
from models.certify.samplers import MEMORY_BUDGET, keypoint_sampler
from models.certify.smoothing import Smoothing, certify
from models.loading import Loader
from models.matcher import View

model, view = catalogue()[DEFAULT_MODEL], View.whole(Image.open(sys.argv[1]))
match = Loader("cpu").matcher(model).prepare(view, view)
for line in sys.stdin:
    points = torch.tensor(json.loads(line), dtype=torch.float64)
    noise = PointNoise(model.description.noise.sigma(len(points), view.extent), 0, len(points))
    sampler = keypoint_sampler(match, (points, points.flip(0)), (noise, noise), seed=0)
    certify(sampler, Smoothing(1000, 100), sampler.batch_size(MEMORY_BUDGET["cpu"]))
    print("null")
"""


def beside_the_release(bench: Bench, release: Release) -> None:
    header("sampling on cached features", "s", "release 0.1's, s", "times as fast")
    with release.conversing(RELEASED_SAMPLING, EXAMPLE_FILES[0]) as sample:
        for count, rounds in ((10, 31), (100, 3), (512, 0)):
            both = bench.sampling(count), partial(sample, bench.points(count))
            ours, theirs = (
                median_seconds(*both, rounds=rounds) if rounds else (seconds(both[0]), seconds(both[1]))
            )
            row(f"{count} points a side", f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}")


def beside_other_ways(bench: Bench) -> None:
    looped, batched = (with_transport(bench.matcher, kind) for kind in (PotPerSample, PotBatched))
    a_tenth = replace(bench.plan(matcher=looped, samples=100, selection_samples=10), batch_size=1)
    ours, loop, pot, stock, features = median_seconds(
        bench.sampling(),
        partial(gather_evidence, a_tenth),
        bench.sampling(matcher=batched),
        bench.stock_forward_pass(),
        partial(bench.matcher.backbone.encode, bench.crops()),
    )
    (few, small), (many, large) = _time_and_peak(10, 1000), _time_and_peak(10, 100_000)
    header("sampling", "")
    whole = f"{1100 * stock / (features + ours):,.0f} × faster"
    row("with the features, against the stock backbone for each sample", whole)
    row("against a loop over POT", f"{10 * loop / ours:.0f} × faster")
    row("against POT's batched solver", f"{pot / ours:.1f} × faster")
    row(
        "100,000 samples against 1,000: time for each",
        f"{many / 100_100 / (few / 1100):.2f} × ({many:.1f} s in all)",
    )
    row("100,000 samples against 1,000: peak memory", f"{large / small:.2f} × ({large:,.0f} MB)")
    row("512 points a side: peak memory", f"{_time_and_peak(512, 100)[1]:,.0f} MB")


def _time_and_peak(points: int, samples: int) -> tuple[float, float]:
    """Seconds and peak megabytes of a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, points, samples).result()


def _measured(points: int, samples: int) -> tuple[float, float]:
    bench = Bench("cpu")
    bench.sampling(samples=100)()
    taken = seconds(bench.sampling(points, samples=samples))
    # Not getrusage: its peak is inherited from the parent, and would hide this process's own.
    peak = re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]
    return taken, int(peak) / 1024
