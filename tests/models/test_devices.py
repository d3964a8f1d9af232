"""Cards and drivers that torch lists or finds, and cannot use."""

import warnings
from types import SimpleNamespace

import pytest
import torch

from certmatch.cli import main
from certmatch_app.doctor.device import check_device
from certmatch_models.certify import samplers
from certmatch_models.certify.noise import Stage
from certmatch_models.devices import selection
from certmatch_models.matchers.loading import Loader
from certmatch_worker.processes.fleet import Fleet
from certmatch_worker.processes.model_loading import ModelLoading
from certmatch_worker.processes.presence import Presence
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs

TOO_OLD = "compute capability 6.1, and this build of torch needs 7.5"


@pytest.fixture
def old_card(monkeypatch):
    def ones(*shape, device=None, real=torch.ones, **named):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return real(*shape, device=device, **named)

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90", "sm_120", "compute_120"])


def test_auto_falls_back_from_an_old_card_and_doctor_blames_no_setting(old_card):
    assert Loader().device == "cpu"
    (fault,) = (one.text for one in check_device(Settings()) if one.is_fault)
    assert TOO_OLD in fault and "CERTMATCH_DEVICE" not in fault


def test_readiness_gives_the_cause(old_card, tmp_path, monkeypatch):
    monkeypatch.setattr("certmatch_worker.engine.registry.ModelRegistry.load", _loads_nothing)
    jobs = open_jobs(Settings(data_dir=tmp_path))
    ModelLoading(jobs.settings, Presence(jobs, "worker", "keypoints"))
    fleet = SimpleNamespace(alive=jobs.store.workers)
    assert any(TOO_OLD in fault for fault in Fleet.require_ready(fleet))


def _loads_nothing(registry, name):
    model = registry.read(name)
    registry.loaded[name] = SimpleNamespace(model=model, device=torch.device(registry.loader.device))


def test_an_old_driver_is_the_cause(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn("driver too old", stacklevel=1))
    device, cause = selection.choose_device("auto")
    assert device == "cpu" and "driver too old" in cause


def test_a_named_device_does_not_fall_back(old_card):
    with pytest.raises(selection.DeviceUnusable, match=TOO_OLD):
        Loader("cuda")


@pytest.mark.slow
def test_a_service_on_a_named_device_that_is_not_there_does_not_start(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("CERTMATCH_DEVICE", "cuda:99")
    monkeypatch.setenv("CERTMATCH_DATA_DIR", str(tmp_path))
    assert main(["serve", "--port", "0"]) == 1
    assert "CERTMATCH_DEVICE is cuda:99" in capsys.readouterr().err


@pytest.mark.parametrize(("card", "budget"), [(8, 2), (80, 8)])
def test_two_workers_batches_fit_on_the_card(monkeypatch, card, budget):
    properties = SimpleNamespace(total_memory=card * 2**30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    assert selection.memory_budget(torch.device("cuda")) == budget * 2**30


def test_a_batch_on_a_gpu_is_tried_again_and_never_halved(monkeypatch):
    monkeypatch.setattr(samplers, "PAUSES", (0, 0))
    sizes = []

    def draw(stage, start, stop):
        sizes.append(stop - start)
        if len(sizes) != 2:
            raise torch.cuda.OutOfMemoryError
        return torch.zeros(stop - start, 1)

    batches = samplers.Sampler(draw, 1, 1, on_gpu=True).batches(Stage.COUNT, range(16), 8)
    assert len(next(batches)) == 8
    with pytest.raises(MemoryError, match="CERTMATCH_MEMORY_BUDGET"):
        next(batches)
    assert sizes == [8] * 4
