import numpy as np
import pytest
from scipy.stats import binom, binomtest

from certmatch.request import fewest_samples
from certmatch_models.certify.confidence_sequence import confidence_sequence
from certmatch_models.certify.smoothing import clopper_pearson, mahalanobis_radius, required_matches


@pytest.mark.parametrize(
    ("count", "p_lower", "radius"),
    [
        (1000, 0.99311605, 2.463263),
        (990, 0.97603619, 1.978010),
        (950, 0.92504678, 1.439862),
        (550, 0.50067596, 0.001694),
        (549, 0.49967306, None),
        (0, 0, None),
    ],
)
def test_reference_values(count, p_lower, radius):
    bound = clopper_pearson(count, 1000, 0.001)
    assert bound == pytest.approx(p_lower, abs=1e-8)
    assert mahalanobis_radius(bound) == pytest.approx(radius, abs=1e-6)


@pytest.mark.parametrize(("count", "samples"), [(1, 7), (30, 30), (77, 100), (99_990, 100_000)])
def test_clopper_pearson_agrees_with_scipy(count, samples):
    exact = binomtest(count, samples, alternative="greater").proportion_ci(0.99).low
    assert clopper_pearson(count, samples, 0.01) == pytest.approx(exact, abs=1e-9)


def test_exactly_one_half_abstains():
    assert mahalanobis_radius(0.5) is None


@pytest.mark.parametrize(
    ("similarity", "core", "required"), [(0.56, 25, 14), (0.9, 10, 9), (0.9, 11, 10), (1, 7, 7), (1e-9, 5, 1)]
)
def test_similarity_is_the_decimal_that_was_typed(similarity, core, required):
    assert required_matches(similarity, core) == required


def chance_of_ever_overshooting(bound, p, alpha, horizon=150):
    """Exact: the mass of the paths on which the bound exceeds p at some count."""
    alive = np.ones(1)
    for samples in range(1, horizon + 1):
        alive = np.convolve(alive, binom.pmf([0, 1], 1, p))
        alive[[bound(count, samples, alpha) > p for count in range(samples + 1)]] = 0
    return 1 - alive.sum()


@pytest.mark.parametrize("p", [0.5, 0.8, 0.95])
def test_the_sequence_holds_under_any_stopping_and_clopper_pearson_does_not(p):
    assert chance_of_ever_overshooting(confidence_sequence, p, 0.1) <= 0.1
    assert chance_of_ever_overshooting(clopper_pearson, p, 0.1) > 0.1


@pytest.mark.parametrize("alpha", [0.3, 0.01, 0.001, 1e-9])
@pytest.mark.parametrize("bound", [clopper_pearson, confidence_sequence])
def test_admission_knows_the_fewest_samples_that_can_certify(alpha, bound):
    fewest = fewest_samples(alpha, anytime=bound is confidence_sequence)
    assert bound(fewest - 1, fewest - 1, alpha) <= 0.5 < bound(fewest, fewest, alpha)
