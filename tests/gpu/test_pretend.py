"""The pretend device catches what a GPU would, and counts how often the host waits for it."""

import pytest
import torch

from certmatch_models.certify.noise import PointNoise, Stage
from certmatch_models.certify.smoothing import keypoint_sampler
from certmatch_models.devices import cuda_graphs
from tests.gpu import pretend
from tests.helpers import SOLVERS

pytestmark = pytest.mark.pretend


@pytest.mark.parametrize(
    "fault",
    [
        lambda ours, hosts: ours + hosts,
        lambda ours, hosts: torch.cat([ours, hosts]),
        lambda ours, hosts: hosts[ours.long()],
        lambda ours, hosts: hosts.add_(ours.sum()),
    ],
)
def test_a_mix_of_devices_is_refused(fault):
    with pytest.raises(RuntimeError, match="same device"):
        fault(torch.ones(3, device="cuda"), torch.ones(3))


@pytest.mark.parametrize(
    "fault",
    [lambda x: x * x.max().item(), lambda x: x[x > 0], lambda x: x.cpu(), lambda x: x.new_tensor([1, 2])],
)
def test_a_wait_in_a_capture_is_refused(fault):
    with pytest.raises(RuntimeError, match="capturing"):
        cuda_graphs.capture(lambda values: (fault(values),), [torch.ones(3, device="cuda")])


@pytest.mark.parametrize("model", ["otgm", "otgm-willow", "transport", "scene", *SOLVERS])
def test_a_batch_seldom_waits_for_the_device(gpu_engine, example, model):
    prepared = gpu_engine.registry.load(model).matcher.prepare(*example[0])
    points = tuple(side.cuda() for side in example[1])
    sampler = keypoint_sampler(prepared, points, (PointNoise(3, 0.2, 10),) * 2, seed=0)
    for _ in range(2):  # the first batch may copy constants over
        pretend.waits.clear()
        (partners,) = sampler.batches(Stage.COUNT, range(16), 16)
    assert partners.shape == (16, 10)
    assert pretend.waits.total() <= (8 if model in SOLVERS else 0), pretend.waits
