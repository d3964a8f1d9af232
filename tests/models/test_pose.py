"""The pose in which b stands like a, from the images alone."""

import numpy as np
import pytest
import torch
from PIL import Image

from certmatch_models.features.lookup import look_up
from certmatch_models.features.pose import FLIP, Pose, pose_search, resampled
from certmatch_models.features.similarity_fit import CellMatches, fitted
from certmatch_models.features.view import View
from certmatch_models.geometry import warp_points
from certmatch_models.training.datasets.warps import rotated_view
from tests.helpers import TRUTH
from tests.specimens import CAT, POINTS, specimen


def test_a_planted_similarity_is_found_among_wrong_matches():
    generator = torch.Generator().manual_seed(0)
    a, wrong = torch.view_as_complex(torch.rand(2, 300, 2, generator=generator) - 0.5)
    factor, shift = 0.8 * np.exp(2j), 0.1 - 0.05j
    b = torch.where(torch.arange(300) < 180, complex(factor) * a + shift, wrong)
    found = fitted(CellMatches(a, b, torch.full((300,), 1 / 300)), torch.tensor([np.exp(1.7j)]).cfloat())
    assert abs(found.factor.item() - factor) < 0.02 and abs(found.shift.item() - shift) < 0.01
    assert found.support.item() == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize("flip", [np.eye(3), FLIP])
def test_points_stay_on_their_pixels_in_a_posed_crop(flip):
    steps = (torch.arange(40) + 0.5) / 40
    places = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))  # each pixel holds its own place
    pose = Pose(np.array([[0.5, -0.4, 0.45], [0.4, 0.5, 0.05], [0, 0, 1]]) @ flip)
    points = 0.4 + 0.2 * torch.rand(1, 5, 2, generator=torch.Generator().manual_seed(0))
    crop = resampled(places, pose.matrix[None], 64).permute(0, 2, 3, 1)
    assert torch.allclose(look_up(crop, pose.to_crop(points)), points, atol=1e-4)


@pytest.mark.parametrize("degrees", [0, 10, 65, 180, 230])
def test_the_pose_of_a_rotated_photo_is_its_rotation(engine, degrees):
    image, points = specimen(1)
    b, points = rotated_view(View.whole(image), np.array(points), np.radians(degrees))
    pose = pose_search(View.whole(CAT), b, engine.registry.load("otgm").backbone, 336).best(may_mirror=True)
    assert pose.is_upright == (degrees < 20) and not pose.is_mirrored and pose.probability > 0.9
    assert np.abs(warp_points(POINTS / 300, pose.matrix) - points / b.extent).max() < 0.1


def test_a_rotated_image_is_matched_on_either_side_and_under_pixel_noise(engine, example):
    matcher, (a, b), (points_a, points_b) = engine.registry.load("otgm").matcher, *example
    rotated = View.whole(b.image.transpose(Image.Transpose.ROTATE_90))
    points = torch.stack([points_b[:, 1], b.image.width - points_b[:, 0]], dim=1)
    assert matcher.prepare(a, b).features[1].pose.is_upright
    assert matcher.prepare(a, rotated).match_once(points_a, points).tolist() == TRUTH
    assert matcher.prepare(rotated, a).match_once(points, points_a).tolist() == np.argsort(TRUTH).tolist()
    # Each sample of a batch has a pose of its own.
    crops = (torch.stack([view.crop(matcher.crop_size) for view in side]) for side in ((a, a), (rotated, b)))
    units = a.to_unit(points_a).expand(2, -1, -1), torch.stack([rotated.to_unit(points), b.to_unit(points_b)])
    assert matcher.match_crops(*crops, *units, False).tolist() == [TRUTH, TRUTH]


def test_a_match_is_no_surer_than_its_pose(engine, example):
    matcher, views, points = engine.registry.load("otgm").matcher, *example
    search, analysis = pose_search(*views, matcher.backbone, 336), matcher.prepare(*views).analysis
    nudged = np.array([[1, 0, 0.01], [0, 1, 0], [0, 0, 1]])
    sure, unsure = (
        matcher.prepare_in(Pose(nudged, one), search, views, analysis, False).confidences(*points)[0].max()
        for one in (1, 0.6)
    )
    assert unsure <= 0.6 < sure
