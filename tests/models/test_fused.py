"""The CPU's compiled kernels, against the torch network that they stand in for."""

import pytest
import torch

from certmatch_models.catalogue.checkpoint import Preprocessing
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.otgm.network import Otgm


def scattered(samples, n, m):
    """In the example's pixels, and some way off it."""
    generator = torch.Generator().manual_seed(0)
    return [torch.rand(samples, count, 2, generator=generator).double() * 400 - 20 for count in (n, m)]


def differences(prepared, points):
    """Of each sample's plan."""
    on_maps = prepared._on_maps(*points)
    return (
        (prepared.fused.plans(*on_maps) - prepared.assigner.plan(*prepared._graphs(on_maps)))
        .abs()
        .amax(dim=(1, 2))
    )


@pytest.mark.parametrize("model", ["otgm", "otgm-willow"])
@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (2, 3), (10, 10), (16, 16), (17, 9), (33, 47), (140, 150)])
def test_plans_are_the_networks(engine, example, model, partial, n, m):
    prepared = engine.registry.load(model).matcher.prepare(*example[0], partial)
    apart = differences(prepared, scattered(7 if n < 100 else 1, n, m))
    assert apart.median() < 1e-3
    assert apart.max() < 0.02


@pytest.mark.parametrize("settings", [{}, {"width": 48}, {"width": 16, "transport_steps": 2, "sweeps": 1}])
def test_so_they_are_for_a_network_of_other_sizes(loader, example, settings):
    torch.manual_seed(0)
    backbone = loader.backbone("dinov2-small")
    network = Otgm(backbone.spec.widths, Otgm.Settings(**settings))
    prepared = NetworkMatcher(backbone, network, Preprocessing(crop_size=112)).prepare(*example[0])
    assert differences(prepared, scattered(4, 9, 11)).max() < 1e-3


def test_a_width_that_the_kernels_do_not_take_runs_in_torch(loader, example):
    backbone = loader.backbone("dinov2-small")
    network = Otgm(backbone.spec.widths, Otgm.Settings(width=20))  # no CPU has vectors that divide it
    prepared = NetworkMatcher(backbone, network, Preprocessing(crop_size=112)).prepare(*example[0])
    assert prepared.fused is None
    assert sorted(prepared.match_once(*example[1])) == list(range(10))


def test_a_plan_is_the_same_to_the_last_bit_in_any_batch_and_on_any_thread(engine, example, monkeypatch):
    fused = engine.registry.load("otgm").matcher.prepare(*example[0]).fused
    a, b = (side / 400 for side in scattered(9, 12, 20))
    a[4, 0, 0], b[5, 1, 1], a[6] = torch.nan, torch.inf, 1e30
    alone = torch.cat([fused.plans(a[i : i + 1], b[i : i + 1]) for i in reversed(range(9))]).flip(0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    torch.testing.assert_close(fused.plans(a, b), alone, rtol=0, atol=0, equal_nan=True)
    assert alone[4:6].isnan().all()
    assert alone[[0, 1, 2, 3, 7, 8]].isfinite().all()
