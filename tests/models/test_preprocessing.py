"""The work on images and feature maps: smoothing, and turning."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

from certmatch_models.features import rotation
from certmatch_models.features.lookup import look_up
from certmatch_models.features.rotation import rotated_crops, rotated_points
from certmatch_models.features.smoothing import smoothed
from certmatch_models.features.view import View
from certmatch_models.matchers.otgm.handedness import Handedness
from certmatch_models.training.corpus import angle_between
from tests.helpers import TRUTH


def test_smoothing_is_scipys_gaussian(device):
    maps = torch.rand(2, 9, 9, 3, generator=torch.Generator().manual_seed(0))
    total, weight = (
        gaussian_filter(one, (0, 1.2, 1.2, 0), mode="constant", truncate=8) for one in (maps, maps * 0 + 1)
    )
    assert np.allclose(smoothed(maps.to(device), 1.2).cpu(), total / weight, atol=1e-4)


@pytest.mark.parametrize("quarters", range(4))
def test_rotated_points_stay_on_their_pixels(quarters):
    crop, points = torch.rand(1, 3, 8, 8), torch.rand(1, 5, 2)
    before, after = (one.permute(0, 2, 3, 1) for one in (crop, rotated_crops(crop, quarters)))
    assert torch.allclose(
        look_up(after, rotated_points(points, quarters)), look_up(before, points), atol=1e-5
    )


def test_a_rotated_image_is_rotated_back_on_either_side_and_under_pixel_noise(engine, example):
    matcher, (a, b), (points_a, points_b) = engine.registry.load("otgm").matcher, *example
    rotated = View.whole(b.image.transpose(Image.Transpose.ROTATE_90))
    points = torch.stack([points_b[:, 1], b.image.width - points_b[:, 0]], dim=1)
    assert [side.quarters for side in matcher.prepare(a, b).features] == [0, 0]
    forth, back = matcher.prepare(a, rotated), matcher.prepare(rotated, a)
    assert (forth.features[0].quarters - forth.features[1].quarters) % 4 == 1
    assert forth.match_once(points_a, points).tolist() == TRUTH
    assert back.match_once(points, points_a).tolist() == np.argsort(TRUTH).tolist()
    crops = (view.crop(matcher.crop_size)[None] for view in (a, rotated))
    units = a.to_unit(points_a)[None], rotated.to_unit(points)[None]
    assert matcher.match_crops(*crops, *units, False)[0].tolist() == TRUTH


def test_each_pair_of_a_batch_gets_the_rotations_that_it_would_get_alone(engine, example):
    matcher = engine.registry.load("otgm").matcher
    a, b = (view.crop(matcher.crop_size) for view in example[0])
    crops, backbone = (torch.stack([a, a]), torch.stack([b, rotated_crops(b, 1)])), matcher.backbone

    def chosen(crops):
        return rotation.choose_rotations(
            crops, [*map(backbone.encode, crops)], backbone.encode, backbone.deepest
        )

    (both, maps), (alone, its_maps) = chosen(crops), chosen([one[1:] for one in crops])
    assert both.tolist() == [[0, 0], *alone.tolist()] and alone.any()
    assert all(torch.allclose(one[1:], other, atol=1e-3) for one, other in zip(maps, its_maps, strict=True))


def test_a_rotation_that_the_whole_maps_do_not_bear_out_is_not_taken(engine, example, monkeypatch):
    monkeypatch.setattr(rotation, "_stand_alike", lambda *maps: torch.tensor([False]))
    monkeypatch.setattr(rotation, "_suggested_rotations", lambda *arguments: [(0, 1)])
    prepared = engine.registry.load("otgm").matcher.prepare(*example[0])
    assert [side.quarters for side in prepared.features] == [0, 0]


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
