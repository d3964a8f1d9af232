"""Matchers for tests. Most misbehave in a known way."""

import ctypes
import os
import signal
import time
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from certmatch_models.plugins import UNMATCHED, DefaultNoise, Matcher, PixelMatcher, pairwise


@pairwise
def nearest(a, points_a, b, points_b):
    rows, columns = linear_sum_assignment(cdist(points_a / a.extent, points_b / b.extent))
    partners = np.full(len(points_a), UNMATCHED)
    partners[rows] = columns
    return partners


class ByHeight(Matcher, PixelMatcher):
    """Every optional member, with a plain function from `prepare` and argument names of its own."""

    max_points, allows_unmatched, crop_size = 20, True, 8
    noise = DefaultNoise((10,), (1.5,), 0.1, 0.3)

    def __init__(self, device):
        assert isinstance(device, str)

    def prepare(self, left, right, partial):
        return lambda points_a, points_b: self.ranked(
            left.to_unit(points_a), right.to_unit(points_b), partial
        )

    def match_crops(self, left, right, points_a, points_b, partial):
        shade = (left - right).flatten(1)[:, :10, None]
        return self.ranked(points_a + shade / 100, points_b, partial)

    def ranked(self, points_a, points_b, partial):
        partners = points_b[..., 1].argsort().gather(1, points_a[..., 1].argsort().argsort())
        return torch.where((points_a[..., 0] > 0.6) & partial, UNMATCHED, partners)


class Slow:
    """A millisecond a sample, on any machine. Its answer depends on the noise, so a wrong seed shows."""

    identity = "1"

    def __init__(self, device):
        pass

    def prepare(self, a, b, allow_unmatched=False):
        def match(points_a, points_b):
            time.sleep(len(points_a) / 1000)
            return points_b[..., 1].argsort().gather(1, points_a[..., 1].argsort().argsort())

        return match


class Tallying(Slow):
    """Adds a byte to a file as each batch starts."""

    def prepare(self, a, b, allow_unmatched=False):
        match = super().prepare(a, b)

        def tally(points_a, points_b):
            with Path(os.environ["CERTMATCH_DATA_DIR"], "batches").open("ab") as file:
                file.write(b".")
            return match(points_a, points_b)

        return tally


class Fatal(Slow):
    def prepare(self, a, b, allow_unmatched=False):
        os.kill(os.getpid(), signal.SIGKILL)


class Identity(Slow):
    def prepare(self, a, b, allow_unmatched=False):
        return lambda points_a, points_b: torch.arange(points_a.shape[1]).expand(len(points_a), -1)


class Locking(Slow):
    """It never returns, and never lets another thread run."""

    def prepare(self, a, b, allow_unmatched=False):
        Path(os.environ["CERTMATCH_DATA_DIR"], "locked").touch()
        ctypes.PyDLL(None).sleep(10**6)


class Leaking(Slow):
    kept = []

    def prepare(self, a, b, allow_unmatched=False):
        self.kept.append(b"x" * 100 * 2**20)
        return super().prepare(a, b)


class Sizeless(Slow):
    def match_crops(self, *arguments):
        raise NotImplementedError


@pairwise
def nonsense(a, points_a, b, points_b):
    return "no idea"


@pairwise
def fitful(a, points_a, b, points_b):
    """It fails wherever the noise has moved the example's first point to the right."""
    return [0] * len(points_a) if points_a[0, 0] > 240.2 else range(len(points_a))


def raising_at_load(device):
    raise RuntimeError("no licence")


def exiting_at_load(device):
    raise SystemExit(0)


def panicking_at_load(device):
    raise BaseException("a Rust extension's panic")


def fatal_at_load(device):
    os._exit(1)


@pairwise
def exiting(a, points_a, b, points_b):
    raise SystemExit(2)


@pairwise
def raising(a, points_a, b, points_b):
    raise RuntimeError("the licence server is down")
