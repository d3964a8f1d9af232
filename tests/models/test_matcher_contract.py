"""What certification needs of every matcher."""

import pytest
import torch

from certmatch_models.certify.noise import Stage, Stream
from certmatch_models.matchers.loading import Loader
from certmatch_models.matchers.prepared import valid_or_unmatched
from tests.helpers import MATCHERS, POINTS_A, POINTS_B, TRUTH, request_for

pytestmark = pytest.mark.parametrize("name", MATCHERS)


@pytest.fixture
def prepare(name, device, engine, example):
    loaded = (
        engine.registry.load(name) if device == "cpu" else Loader(device).load(engine.registry.read(name))
    )
    return lambda: loaded.matcher.prepare(*example[0])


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


def test_the_same_noisy_points_from_other_clean_ones_get_the_same_result(name, engine, monkeypatch):
    """Through the engine, which holds the clean points. Here they move onto their neighbours' places, and
    the noise takes them back; the default sigma must not follow them either."""
    first = engine.run(request_for(model=name, samples=10, noise={"correlation": 0}))
    clean = torch.tensor([POINTS_A, POINTS_B], dtype=torch.float64)
    elsewhere = torch.stack([clean[0].roll(1, dims=0), clean[1].roll(3, dims=0)]) * 0.6
    take = Stream.take

    def taking_back(stream, start, stop):
        return take(stream, start, stop) + (clean - elsewhere)[stream.side] / first.noise.sigma[stream.side]

    monkeypatch.setattr(Stream, "take", taking_back)
    points = {"points_a": elsewhere[0].numpy(), "points_b": elsewhere[1].numpy()}
    second = engine.run(request_for(model=name, samples=10, noise={"correlation": 0}, **points))
    assert [(one.b, one.count) for one in second.matches] == [(one.b, one.count) for one in first.matches]
    assert (second.certificate, second.noise) == (first.certificate, first.noise)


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
