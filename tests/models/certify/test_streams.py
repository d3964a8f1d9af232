"""The certificate rests on samples that are standard normal, and independent of each other."""

import numpy as np
import pytest
import torch
from scipy import stats

from certmatch_models.certify.noise import Stage, Stream
from certmatch_models.certify.philox import WORD, philox, standard_normal

KEYS = [
    (1, 0, 0),
    (1, 1, 0),
    (1, 2, 0),
    (1, 0, 1),
    (1, 1, 1),
    (2, 0, 0),
    (1 + 2**32, 0, 0),
    (2**53 - 1, 0, 0),
]


def drawn(key, samples, numbers, device, dtype=torch.float64):
    return Stream(*key, (numbers,), device, dtype).take(0, samples).cpu().double().numpy()


def are_independent(first, second):
    """Over a grid of 8 x 8 equally likely cells, which also sees what is uncorrelated but dependent."""
    table, *_ = np.histogram2d(stats.norm.cdf(first), stats.norm.cdf(second), 8, [(0, 1)] * 2)
    return stats.chisquare(table.ravel()).pvalue > 1e-4


@pytest.mark.parametrize(
    ("counter", "key", "words"),
    [
        ([0] * 4, 0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([WORD] * 4, 2**64 - 1, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            0x299F31D0_A4093822,
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_random123s_known_answers(counter, key, words, device):
    assert [int(one) for one in philox(tuple(torch.tensor(counter, device=device)), key)] == words


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_numbers_are_standard_normal_far_into_the_tails(dtype, device):
    numbers = drawn(KEYS[0], 100_000, 20, device, dtype).ravel()
    edges = np.array([-np.inf, -4, *np.linspace(-3.5, 3.5, 57), 4, np.inf])
    expected = np.diff(stats.norm.cdf(edges)) * len(numbers)
    assert stats.chisquare(np.histogram(numbers, edges)[0], expected).pvalue > 0.001
    assert stats.kstest(numbers[:200_000], "norm").pvalue > 0.001


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_least_and_greatest_words_give_finite_numbers(dtype):
    extremes = standard_normal([torch.tensor([0, WORD])] * 4, dtype)
    assert extremes.isfinite().all()
    assert extremes.max() > 6.7


def test_seeds_stages_and_sides_are_independent(device):
    streams = [drawn(key, 5000, 6, device).ravel() for key in KEYS]
    assert all(are_independent(one, other) for i, one in enumerate(streams) for other in streams[:i])


def test_samples_and_their_numbers_are_independent(device):
    numbers = drawn(KEYS[0], 30_000, 9, device)
    assert all(are_independent(numbers[:, i], numbers[:, j]) for i in range(9) for j in range(i))
    assert all(are_independent(numbers[:-lag].ravel(), numbers[lag:].ravel()) for lag in (1, 2, 256, 1024))


def test_that_check_fails_for_numbers_that_are_merely_uncorrelated():
    first, second = drawn(KEYS[0], 30_000, 2, "cpu").T
    assert not are_independent(first, np.abs(first) * np.sign(second))


def test_a_sample_is_the_same_however_the_stream_is_cut_and_on_any_device(device):
    stream = Stream(5, Stage.COUNT, 0, (101, 2), device)
    whole = stream.take(0, 350)
    assert torch.equal(whole, torch.cat([stream.take(i, i + 7) for i in range(0, 350, 7)]))
    assert torch.allclose(whole.cpu(), Stream(5, Stage.COUNT, 0, (101, 2)).take(0, 350), 0, 1e-12)
