"""The work on images and feature maps: smoothing, and turning."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from certmatch_models.features.smoothing import smoothed
from certmatch_models.matchers.otgm.handedness import Handedness
from certmatch_models.training.corpus import angle_between


def test_smoothing_is_scipys_gaussian(device):
    maps = torch.rand(2, 9, 9, 3, generator=torch.Generator().manual_seed(0))
    total, weight = (
        gaussian_filter(one, (0, 1.2, 1.2, 0), mode="constant", truncate=8) for one in (maps, maps * 0 + 1)
    )
    assert np.allclose(smoothed(maps.to(device), 1.2).cpu(), total / weight, atol=1e-4)


def test_handedness_tells_a_rotation_from_a_mirror_at_any_angle():
    points, module = torch.rand(1, 6, 2, generator=torch.Generator().manual_seed(0)), Handedness()
    module.direct.data[:, :4], module.direct.data[:, 4:8] = 1, -1  # it likes a rotation and dislikes a mirror
    rotated, plan, zeros = (
        points @ torch.tensor([[-0.6, 0.8], [-0.8, -0.6]]),
        torch.eye(6)[None],
        torch.zeros(1, 6, 6),
    )

    def cost(other):
        sides = module.directions(points, zeros), module.directions(other, zeros)
        return module(1, *sides, plan, [zeros] * 6)[0].diagonal()

    assert torch.allclose(cost(rotated), cost(points), atol=1e-3)
    assert cost(rotated).max() < 0 < cost(rotated * torch.tensor([1, -1])).min()


def test_labels_give_the_angle_between_objects_and_a_mirror_is_no_rotation():
    points = np.array([[0, 0], [4, 0], [4, 1], [0, 3], [np.nan, np.nan]])
    assert angle_between(points, points[:, ::-1] * [-1, 1]) == pytest.approx(np.pi / 2)
    assert angle_between(points, points * [-1, 1]) == 0
