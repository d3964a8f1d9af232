"""Sampling alone on the CPU: beside the same network in torch, beside POT, and as the count grows."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.baselines import PotBatched, PotPerSample, with_transport
from benchmarks.bench import Bench
from benchmarks.report import header, median_seconds, row, seconds
from certmatch_app.training.certifiers import evidence_of


def beside_torch(bench: Bench) -> None:
    header("sampling on cached features", "kernels, s", "torch, s", "times as fast")
    in_torch = copy(bench.matcher)
    in_torch.may_fuse = False
    for count, samples, rounds in ((10, 1000, 15), (100, 1000, 3), (512, 20, 1)):
        options = {"samples": samples, "selection_samples": samples // 10}
        both = (bench.sampling(count, matcher=one, **options) for one in (bench.matcher, in_torch))
        ours, theirs = median_seconds(*both, rounds=rounds)
        row(
            f"{count} points a side, {samples} samples",
            f"{ours:.3g}",
            f"{theirs:.3g}",
            f"{theirs / ours:.1f}",
        )


def beside_other_ways(bench: Bench) -> None:
    looped, batched = (with_transport(bench.matcher, kind) for kind in (PotPerSample, PotBatched))
    a_tenth = replace(bench.plan(matcher=looped, samples=100, selection_samples=10), batch_size=1)
    ours, loop, pot, stock, features = median_seconds(
        bench.sampling(),
        partial(evidence_of, a_tenth),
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
