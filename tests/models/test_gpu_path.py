"""The code that a GPU runs. With none, it runs on CPU tensors, and on meta ones, which have no values."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from certmatch_models.certify.noise import PointNoise, Stage
from certmatch_models.certify.smoothing import keypoint_sampler
from certmatch_models.devices import cuda_graphs
from certmatch_models.devices.cuda_graphs import Graphed
from certmatch_models.matchers.assigner import Assigner, PaddingAssigner, shapes
from certmatch_models.matchers.loading import Loader

MODELS = pytest.mark.parametrize("model", ["otgm", "otgm-willow"])
PARTIAL = pytest.mark.parametrize("partial", [False, True])


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: it keeps each operation with its tensors, and replays no Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        result = operation(*arguments, **named or {})
        self.operations.append((operation, arguments, named or {}, result))
        return result

    def replay(self):
        for operation, arguments, named, result in self.operations:
            again = operation(*arguments, **named)
            if not operation.is_view:
                for kept, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                    if isinstance(kept, torch.Tensor):
                        kept.copy_(new)


@pytest.fixture
def can_record(device, monkeypatch):
    def capture(function, inputs):
        with Tape() as tape:
            return tape.replay, function(*inputs)

    if device == "cpu":
        monkeypatch.setattr(cuda_graphs, "capture", capture)


@pytest.fixture
def matcher(model, device, engine):
    return (
        engine.registry.load(model) if device == "cpu" else Loader(device).load(engine.registry.read(model))
    ).matcher


def graphs(matcher, example, n, m, samples=5):
    prepared, generator = matcher.prepare(*example[0]), torch.Generator().manual_seed(n)
    points = torch.rand(samples, max(n, m), 2, generator=generator)
    return [seen.graph(points[:, :count]) for seen, count in zip(prepared.features, (n, m), strict=True)]


@pytest.mark.slow
@MODELS
@PARTIAL
@pytest.mark.parametrize(("n", "m"), [(2, 2), (10, 10), (12, 12), (5, 13), (20, 9)])
@pytest.mark.parametrize("with_scores", [False, True])
def test_padding_changes_no_answer(matcher, example, partial, n, m, with_scores):
    a, b = graphs(matcher, example, n, m)
    scores = -20 * torch.cdist(a.points, b.points) if with_scores else None
    (plans, partners), (padded_plans, padded_partners) = (
        kind(matcher.network, partial)(a, b, scores) for kind in (Assigner, PaddingAssigner)
    )
    apart = (padded_plans - plans).abs().amax(dim=(1, 2))
    assert apart.median() < 1e-3 and apart.max() < 0.02  # sums round by their length
    assert torch.equal(padded_partners, partners)


@pytest.mark.slow
@MODELS
@PARTIAL
def test_one_recording_serves_every_count_that_fits_it(matcher, example, partial, can_record, monkeypatch):
    monkeypatch.setattr("certmatch_models.matchers.assigner.shapes", lambda: shapes()[:1])
    recorded, plain = (PaddingAssigner(matcher.network, partial) for _ in range(2))
    recorded.record(lambda samples, count: graphs(matcher, example, count, count, samples)[0])
    recorded.padded.function = None
    for n, m in (3, 12), (10, 10), (8, 4):
        a, b = graphs(matcher, example, n, m)
        torch.testing.assert_close(recorded(a, b), plain(a, b))


def test_the_backbone_can_be_recorded(device, can_record):
    backbone = Loader(device, precision="float32" if device == "cpu" else "auto").backbone("dinov2-small")
    expected = backbone.encode(crop := torch.rand(1, 3, 56, 56))
    backbone.record(1, 56)
    backbone._encode.function = None
    torch.testing.assert_close(backbone.encode(crop), expected)


def test_a_recording_that_would_answer_wrongly_is_not_kept(device, can_record):
    scaled = Graphed(lambda values: (values * values.max().item(),))
    scaled.record(torch.ones(3, device=device))
    assert not scaled.graphs
    assert scaled(torch.full((3,), 2.0, device=device))[0].tolist() == [4, 4, 4]


@pytest.mark.parametrize("model", ["otgm", "otgm-willow", "transport"])
@PARTIAL
@pytest.mark.parametrize("count", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_a_batch_neither_waits_for_the_device_nor_copies_to_it(engine, example, model, partial, count):
    """Reading a meta tensor's values raises, and a constant from the host would show on the tape."""
    prepared = engine.registry.load(model).matcher.prepare(*example[0], partial)
    network = deepcopy(engine.registry.load(model).matcher.network).to("meta")
    seen = [
        replace(one, raw=one.raw.to("meta"), maps=tuple(x.to("meta") for x in one.maps))
        for one in prepared.features
    ]
    assigner = (PaddingAssigner if network.heeds_padding else Assigner)(network, partial)
    table = None if prepared.table is None else prepared.table.to("meta")
    prepared = replace(prepared, assigner=assigner, features=seen, fused=None, table=table)
    points = torch.empty(count, 2, dtype=torch.float64, device="meta")
    sampler = keypoint_sampler(prepared, (points, points), (PointNoise(3, 0.2, count),) * 2, seed=0)
    with Tape() as tape:
        (partners,) = sampler.batches(Stage.COUNT, range(64), 64)
    tensors = [
        one for one in tree_leaves([step[1:] for step in tape.operations]) if isinstance(one, torch.Tensor)
    ]
    assert partners.shape == (64, count)
    assert {one.device.type for one in tensors if one.dim()} == {"meta"}
