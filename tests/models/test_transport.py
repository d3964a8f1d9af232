import numpy as np
import ot
import pytest
import torch
from torch.nn import functional

from certmatch_models.features.lookup import look_up
from certmatch_models.matchers.otgm.alignment import Alignment
from certmatch_models.matchers.transport import GromovCost, distances, transport


def random(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def test_one_step_is_pots_sinkhorn(device):
    cost = random(1, 6, 6)
    plan = transport(lambda *_: cost.to(device) / 0.2, cost.to(device), steps=1, sweeps=200).exp()
    assert plan[0].cpu().numpy() == pytest.approx(
        ot.sinkhorn(np.ones(6), np.ones(6), cost[0].numpy(), 0.2), abs=1e-7
    )


def test_fused_transport_is_pots_proximal_point_solver(device):
    nodes, a, b = random(1, 7, 7), distances(random(1, 7, 2, seed=1)), distances(random(1, 7, 2, seed=2))
    edges, fused = GromovCost(a[..., None].to(device), b[..., None].to(device)), 0.8 * nodes.to(device)
    ours = transport(lambda step, plan: (fused + 0.4 * edges(plan)) / 0.3, fused, steps=5, sweeps=300).exp()
    # POT's gradient of the quadratic term carries a factor 2.
    theirs = ot.gromov.entropic_fused_gromov_wasserstein(
        nodes[0].numpy(), a[0].numpy(), b[0].numpy(), epsilon=0.3, alpha=0.2, solver="PPA", max_iter=5
    )
    assert ours[0].cpu().numpy() / 7 == pytest.approx(theirs, abs=1e-5)


def test_the_factorised_cost_equals_the_four_way_sum():
    a, b, plan = random(2, 4, 4, 3), random(2, 5, 5, 3, seed=1), random(2, 4, 5, seed=2)
    apart = (a[:, :, None, :, None] - b[:, None, :, None, :]).square().sum(dim=-1)
    expected = torch.einsum("sijkl,skl->sij", apart, plan / plan.sum(dim=(1, 2), keepdim=True))
    assert torch.allclose(GromovCost(a, b)(plan), expected)


def test_an_alignment_answers_the_same_however_often_it_is_asked():
    alignment, plan = Alignment(random(2, 8, 2), random(2, 8, 2, seed=1), random(6)), random(2, 8, 8)
    (misfit, fit), (again, _) = (alignment.refit(plan, alignment.first_fit()) for _ in range(2))
    assert torch.equal(misfit, again)
    assert not torch.equal(misfit, alignment.refit(plan, fit)[0])


def test_spare_points_go_to_the_dummy_row():
    cost = 1 - torch.eye(7)[[5, 0, 3]][None]
    plan = transport(lambda *_: 5 * cost, cost, steps=6, sweeps=5).exp()[0]
    assert plan[:3].argmax(dim=1).tolist() == [5, 0, 3]
    assert plan[3].tolist() == pytest.approx([0, 1, 1, 0, 1, 0, 1], abs=0.1)


def test_huge_costs_stay_finite():
    cost = (random(3, 8, 9) * 1e6).float()
    assert transport(lambda *_: cost, cost, steps=6, sweeps=3).exp().isfinite().all()


@pytest.mark.parametrize("maps", [1, 3])
def test_lookup_is_bilinear_with_the_border_value_outside(maps, device):
    features, points = random(maps, 5, 7, 4).to(device), (random(3, 20, 2) * 1.6 - 0.3).to(device)
    grid = features.expand(3, -1, -1, -1).permute(0, 3, 1, 2)
    expected = functional.grid_sample(
        grid, points[:, None] * 2 - 1, padding_mode="border", align_corners=False
    )
    assert torch.allclose(look_up(features, points), expected[:, :, 0].mT)
