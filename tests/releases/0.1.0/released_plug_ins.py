"""Plug-ins as release 0.1.0's manual has them written. They must keep working unchanged."""

import time

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from models.default_noise import DefaultNoise
from models.matcher import UNMATCHED, Matcher, PixelMatcher, View
from models.pairwise import pairwise


@pairwise
def nearest(a: View, points_a, b: View, points_b):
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


class Slow(ByHeight):
    def ranked(self, points_a, points_b, partial):
        time.sleep(len(points_a) / 1000)
        return super().ranked(points_a, points_b, partial)


@pairwise
def raising(a, points_a, b, points_b):
    raise RuntimeError("the licence server is down")
