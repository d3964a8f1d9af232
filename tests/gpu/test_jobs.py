"""Each kind of job on a GPU, real or pretend, beside the same job on the CPU."""

import numpy as np
import pytest
import torch

from certmatch_app.doctor.models import disagreement
from certmatch_models.matchers.assigner import shapes
from research.synthetic import decoys
from tests.helpers import MATCHERS, partners, request_for
from tests.worker.test_decoys import PHOTOS

pytestmark = pytest.mark.gpu
BANNER = decoys.TRUE_MOTION["banner"](PHOTOS, np.random.default_rng(1)).images
KINDS = {
    "dense": {"model": "dense", "a": {"max_error": 2}},
    "whole scene": {"model": "scene", "a": {"max_error": 2}},
    "partial": {"allow_unmatched": True},
    "a target": {"target_radius": 2},
    "no samples": {"samples": 0},
    "pixels": {"noise": {"on": "pixels"}, "samples": 2, "alpha": 0.3},
    "scene": {"model": "scene"},
    "transfer in a scene": {"model": "auto", "points_b": None},
    "transfer between objects": {"points_b": None},
    "found in a scene": {"model": "auto", "points_a": None, "points_b": None, "samples": 10},
    "found on objects": {"points_a": None, "points_b": None},
    "under a banner": {"image_a": BANNER[0], "image_b": BANNER[1], "samples": 0},
}


@pytest.mark.parametrize("model", MATCHERS)
def test_each_model_counts_as_on_the_cpu(gpu_engine, engine, model):
    ours, theirs = (one.run(request_for(model=model, samples=15)) for one in (gpu_engine, engine))
    assert ours.provenance.device.startswith("cuda") and partners(ours) == partners(theirs)
    assert disagreement(ours, theirs) <= 0.2  # the backbones' precisions differ


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_job_trusts_what_the_cpu_does(gpu_engine, engine, kind):
    request = request_for(**{"samples": 40} | KINDS[kind])
    ours, theirs = (one.run(request) for one in (gpu_engine, engine))
    assert ours.related == pytest.approx(theirs.related, abs=0.1)
    assert len(ours.trusted_points()[0]) == pytest.approx(len(theirs.trusted_points()[0]), rel=0.05, abs=3)


def test_recorded_graphs_change_no_result(gpu_engine, monkeypatch):
    monkeypatch.setattr("certmatch_models.matchers.assigner.shapes", lambda: shapes()[:1])
    loaded, request = gpu_engine.registry.load("otgm"), request_for(samples=100, noise={"sigma": 15})
    before = gpu_engine.run(request)
    loaded.warm_up()
    assert len(loaded.backbone._encode.graphs) == 2
    assert all(one.padded.graphs for one in loaded.matcher.assigners.values())
    assert gpu_engine.run(request) == before


def test_float32_is_not_tf32(gpu_engine):
    gpu_engine.registry.load("otgm")
    assert not (torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32)
