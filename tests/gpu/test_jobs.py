"""Each kind of job on a GPU, real or pretend, beside the same job on the CPU."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from certmatch_app.doctor.models import disagreement
from certmatch_models.matchers.assigner import shapes
from research.synthetic import decoys
from tests.helpers import MATCHERS, partners, request_for
from tests.worker.test_decoys import PHOTOS

pytestmark = pytest.mark.gpu
BANNER = decoys.TRUE_MOTION["banner"](PHOTOS, np.random.default_rng(1)).images
OTHER = PHOTOS[1]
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
    "a proof on objects": {
        "model": "auto",
        "a": {"max_error": 2},
        "image_b": OTHER,
        "points_b": [[9, 9], [50, 70]],
    },
    "a registration": {
        "model": "auto",
        "points_a": None,
        "points_b": None,
        "transform": "affine",
        "samples": 0,
    },
    "given matches, deformable": {"model": "auto", "matches": [(0, 0), (1, 1)], "transform": "deformable"},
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


class HostWork(TorchFunctionMode):
    """Counts the numbers that torch computes on the host, and on the device."""

    def __init__(self):
        super().__init__()
        self.numbers = Counter()

    def __torch_function__(self, function, types, arguments=(), named=None):
        answer = function(*arguments, **named or {})
        is_copy = function.__name__ in ("cpu", "contiguous", "permute", "__getitem__")
        if isinstance(answer, torch.Tensor) and not is_copy:
            self.numbers[answer.device.type] += answer.numel()
        return answer


@pytest.mark.parametrize("kind", ["a proof on objects", "a registration", "transfer between objects"])
def test_torch_does_next_to_no_work_on_the_host(gpu_engine, kind):
    """`benchmarks.host_share` relies on it. The backbone's work is cached by the first run."""
    request = request_for(**{"samples": 0} | KINDS[kind])
    gpu_engine.run(request)
    with HostWork() as work:
        gpu_engine.run(request)
    assert 0 < work.numbers["cpu"] < work.numbers["cuda"] / 10  # it makes the crops, for their hash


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
