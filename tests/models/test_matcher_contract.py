"""What certification needs of every matcher."""

import pytest
import torch

from certmatch_models.catalogue.entries import catalogue
from certmatch_models.certify.noise import PointNoise, Stage, Stream
from certmatch_models.certify.samplers import keypoint_sampler
from certmatch_models.matchers.loading import Loader
from certmatch_models.matchers.prepared import valid_or_unmatched
from tests.helpers import MATCHERS, PLUG_INS, TRUTH

pytestmark = pytest.mark.parametrize("name", MATCHERS)


@pytest.fixture
def prepare(name, device, loader, trained_solvers, example):
    on_device = loader if device == "cpu" else Loader(device)
    matcher = on_device.matcher(catalogue(trained_solvers, PLUG_INS)[name])
    return lambda: matcher.prepare(*example[0])


def noisy(points, samples=12, sigma=15):
    return [
        side + sigma * Stream(0, Stage.COUNT, i, side.shape).take(0, samples) for i, side in enumerate(points)
    ]


def test_it_finds_the_planted_permutation(prepare, example):
    assert prepare()(*(side[None] for side in example[1]))[0].tolist() == TRUTH


def test_an_answer_depends_on_no_other_sample_or_earlier_call(prepare, example):
    match, (a, b) = prepare(), noisy(example[1], sigma=30)
    together = match(a, b)
    assert len(together.unique(dim=0)) > 1
    assert torch.equal(together, torch.cat([prepare()(a[i : i + 1], b[i : i + 1]) for i in range(len(a))]))
    assert torch.equal(together, match(a.flip(0), b.flip(0)).flip(0))


def test_the_same_noisy_points_from_other_clean_ones_get_the_same_answer(prepare, example):
    noises, points = (PointNoise(15, 0.2, 10),) * 2, example[1]
    first, second = (
        [
            noise.colour(Stream(seed, Stage.COUNT, side, (10, 2)).take(0, 1))[0]
            for side, noise in enumerate(noises)
        ]
        for seed in (1, 2)
    )
    elsewhere = [clean + one - other for clean, one, other in zip(points, first, second, strict=True)]
    answers = [
        keypoint_sampler(prepare(), clean, noises, seed).draw(Stage.COUNT, 0, 1)
        for clean, seed in ((points, 1), (elsewhere, 2))
    ]
    assert torch.equal(*answers)


@pytest.mark.parametrize(("n", "m"), [(2, 2), (6, 10), (10, 3)])
def test_the_smaller_side_is_matched_whole(prepare, example, n, m):
    a, b = noisy(example[1], samples=3, sigma=100)  # far off the image, too
    answer = valid_or_unmatched(prepare()(a[:, :n], b[:, :m]), 3, n, m)
    assert (answer >= 0).sum(dim=1).tolist() == [min(n, m)] * 3


@pytest.mark.parametrize(
    "points", [[[50, 50], [100, 100], [150, 150]], [[50, 50], [50, 50], [90, 70]], [[9, 9]] * 3]
)
def test_collinear_and_duplicate_points(prepare, points):
    points = torch.tensor([points], dtype=torch.float64)
    assert sorted(prepare()(points, points)[0].tolist()) == [0, 1, 2]
