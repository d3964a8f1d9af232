import pytest
import redis
import torch

from benchmarks.cluster import Cluster
from certmatch.cli import main
from certmatch_app.doctor.device import check_device
from certmatch_app.doctor.models import check_models
from certmatch_app.doctor.store import check_store
from certmatch_models.matchers.otgm.kernels.solver import FusedOtgm
from certmatch_worker.settings import Settings


def faults(check, **settings):
    return " ".join(one.text for one in check(Settings(**settings)) if one.is_fault)


def test_a_sound_installation_has_nothing_wrong_and_nothing_is_written(tmp_path, monkeypatch, capsys, device):
    monkeypatch.setenv("CERTMATCH_DATA_DIR", str(tmp_path / "new"))
    monkeypatch.setenv("CERTMATCH_DEVICE", device)
    assert main(["doctor"]) == 0
    printed = capsys.readouterr()
    for fact in (f"torch {torch.__version__[:4]}", "otgm: weights", "10 of 10", "the same matches", "SQLite"):
        assert fact in printed.out
    assert not printed.err
    assert not [*tmp_path.iterdir()]


def test_missing_weights_are_named_with_their_remedy(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CERTMATCH_WEIGHTS_DIR", str(tmp_path))
    monkeypatch.setenv("CERTMATCH_DATA_DIR", str(tmp_path))
    assert main(["doctor"]) == 1
    (problem,) = [line for line in capsys.readouterr().out.splitlines() if "PROBLEM" in line]
    assert "otgm" in problem and "certmatch download" in problem


@pytest.mark.slow
def test_kernels_that_miscalculate_are_caught(monkeypatch):
    plans = FusedOtgm.plans
    monkeypatch.setattr(FusedOtgm, "plans", lambda solver, a, b: plans(solver, a.round(decimals=1), b))
    assert "do not rely on its certificates" in faults(check_models, device="cpu")


@pytest.mark.parametrize(("build", "cause"), [(None, "built for the CPU alone"), ("13.0", "driver")])
def test_a_gpu_that_torch_cannot_use_is_a_fault(tmp_path, monkeypatch, build, cause):
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho NVIDIA H100\n")
    program.chmod(0o755)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "NVIDIA H100" in (found := faults(check_device)) and cause in found
    assert not faults(check_device, device="cpu")


def test_a_device_that_is_not_there_is_a_fault():
    assert "cuda:99" in faults(check_device, device="cuda:99")


def test_a_redis_that_may_lose_jobs_is_a_fault(tmp_path, redis_server):
    cluster = Cluster(tmp_path, workers=1)
    url, server = cluster.redis_url, redis.Redis.from_url(cluster.redis_url)
    assert "not a URL" in faults(check_store, redis_url="localhost")
    unreachable = faults(check_store, redis_url=url.replace("//", "//:secret@"))
    assert "CERTMATCH_REDIS_URL" in unreachable and "secret" not in unreachable
    cluster.start("redis")
    try:
        assert faults(check_store, redis_url=url).startswith("No worker is running")
        for name, value in (("maxmemory-policy", "allkeys-lru"), ("appendfsync", "no"), ("appendonly", "no")):
            assert name not in faults(check_store, redis_url=url)
            server.config_set(name, value)
            assert name in faults(check_store, redis_url=url)
        assert not server.keys()
    finally:
        cluster.kill("redis")


def test_a_running_service_shows_its_workers(service):
    found = [*check_store(Settings(redis_url=service.redis_url or None, data_dir=service.folder))]
    assert not any(one.is_fault for one in found)
    assert any("for keypoints" in one.text for one in found)
