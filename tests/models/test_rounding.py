import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from certmatch_models.matchers.rounding import LEAST_MASS, round_on_device, round_plans
from certmatch_models.matchers.transport import transport


def plans_of(n, m, sharpness=20):
    cost = torch.rand(50, n, m, generator=torch.Generator().manual_seed(0))
    return transport(lambda *_: cost * sharpness, cost, steps=1, sweeps=10).exp()[:, :n]


def optimum(plans):
    return np.stack([linear_sum_assignment(one, maximize=True)[1] for one in plans.numpy()])


@pytest.mark.parametrize(("n", "m"), [(3, 3), (3, 5), (30, 30)])
def test_the_cpu_rounds_optimally_from_either_side(n, m):
    plans = plans_of(n, m)
    assert (round_plans(plans).numpy() == optimum(plans)).all()
    assert (round_plans(plans.mT).gather(1, round_plans(plans)) == torch.arange(n)).all()


@pytest.mark.parametrize(("n", "m"), [(1, 1), (2, 2), (10, 10), (6, 13), (30, 30), (70, 80)])
def test_the_auction_nearly_always_finds_scipys_optimum(n, m, device):
    plans = plans_of(n, m)
    assert (round_on_device(plans.to(device)).cpu().numpy() == optimum(plans)).mean() > 0.98


@pytest.mark.parametrize(("n", "m"), [(16, 16), (60, 64), (300, 300)])
@pytest.mark.parametrize("mass", [0.0, 0.1])
def test_the_auction_gives_a_whole_assignment_even_of_a_flat_plan(n, m, mass, device):
    (partners,) = round_on_device(torch.full((1, n, m), mass, device=device)).tolist()
    assert len(set(partners) & set(range(m))) == n


@pytest.mark.parametrize("rounding", [round_plans, round_on_device])
def test_a_failed_sample_spoils_only_itself(rounding, device):
    plans = plans_of(3, 5).to(device)
    before, plans[0, 1, 1] = rounding(plans), torch.nan
    assert rounding(plans).tolist() == [[-1] * 3, *before[1:].tolist()]


@pytest.mark.parametrize("rounding", [round_plans, round_on_device])
def test_partial_rounding_keeps_a_pair_that_shares_its_mass_and_drops_a_faint_one(rounding):
    plan = torch.tensor([[[0.4, 0.3, 0.0], [0.0, 0.1, 0.2]]])
    assert rounding(plan, LEAST_MASS).tolist() == [[0, -1]]
