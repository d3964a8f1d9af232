import numpy as np
import pytest
import torch
from scipy.special import expit

from certmatch_models.calibration.logistic import fit_logistic
from certmatch_models.matchers.signals import _told_apart


def test_much_data_gives_the_planted_weights_and_a_constant_signal_keeps_its_own():
    rng = np.random.default_rng(0)
    signals = {"x": rng.normal(3, 2, 20_000), "y": rng.random(20_000), "constant": np.full(20_000, 2.0)}
    right = rng.random(20_000) < expit(0.7 * signals["x"] - 2 * signals["y"] - 1)
    fitted = fit_logistic([(signals, right, 20_000)], {"x": -1, "constant": 3}, firmness=1)
    assert fitted == pytest.approx({"x": 0.7, "y": -2, "constant": 3, "bias": -7}, abs=0.12)


def test_little_data_stays_near_the_prior_even_if_all_of_it_is_right():
    fitted = fit_logistic([({"x": np.array([-1.0, 1.0])}, np.array([True, True]), 1)], {"x": 2}, firmness=2)
    assert 0 < fitted["bias"] < 0.5
    assert fitted["x"] == pytest.approx(2, abs=0.2)


def test_told_apart_is_the_least_cosine_of_differences_from_the_other_pairs():
    a, b = torch.nn.functional.normalize(torch.randn(2, 6, 5, generator=torch.manual_seed(0)), dim=2)
    partners = torch.tensor([2, 0, -1, 5, 1, 3])
    ours = _told_apart(torch.rand(6, 6), a, b, partners)["told_apart"]
    for i, j in np.ndindex(6, 6):
        others = [(k, other) for k, other in enumerate(partners) if k != i and other not in (j, -1)]
        cosines = [torch.cosine_similarity(a[i] - a[k], b[j] - b[other], dim=0) for k, other in others]
        assert abs(ours[i, j] - min(cosines)) < 1e-4
