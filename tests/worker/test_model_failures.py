"""A real service, most of whose own models are broken."""

import json
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from benchmarks.cluster import Cluster, wait_until
from certmatch_models.catalogue.entries import SHIPPED
from certmatch_worker.engine.registry import ModelFailed, ModelRegistry
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs
from tests.helpers import TRUTH, body, ended, job_when, request_for, submit

OTGM = SHIPPED / "otgm.safetensors"
CAUSES = {
    "truncated": "not a certmatch checkpoint",
    "missing": "no such file",
    "new-key": "colour",
    "new-setting": "heads",
    "unimportable": "No module named 'nowhere'",
    "exits-on-import": "SystemExit",
    "raises": "no licence",
    "exits": "SystemExit",
    "panics": "panic",
    "dies": "the process died",
}


def copy_with_header(path, change):
    with safe_open(OTGM, "numpy") as file:
        header = json.loads(file.metadata()["certmatch"])
    change(header)
    save_file(load_file(OTGM), path, {"certmatch": json.dumps(header)})


@pytest.fixture(
    scope="module",
    params=[pytest.param(workers, marks=pytest.mark.slow) for workers in (0, 1)],
    ids=["embedded", "celery"],
)
def cluster(request, tmp_path_factory):
    if request.param:
        request.getfixturevalue("redis_server")
    folder = tmp_path_factory.mktemp("failures")
    paths = {name: folder / name for name in ("truncated", "missing", "new-key", "new-setting", "mine")}
    paths["truncated"].write_bytes(OTGM.read_bytes()[:50_000])
    copy_with_header(paths["new-key"], lambda header: header.update(colour="red"))
    copy_with_header(paths["new-setting"], lambda header: header["settings"].update(heads=4))
    shutil.copy(OTGM, paths["mine"])
    (folder / "leaving.py").write_text("raise SystemExit(0)")
    (folder / "dying.py").write_text("import os; os._exit(1)")
    matchers = {
        # On import, or as it is built, which takes longer to reach.
        "dies": "tests.plug_ins:fatal_at_load" if request.param else "dying:Thing",
        "unimportable": "nowhere:Thing",
        "exits-on-import": "leaving:Thing",
        "raises": "tests.plug_ins:raising_at_load",
        "exits": "tests.plug_ins:exiting_at_load",
        "panics": "tests.plug_ins:panicking_at_load",
        "slow": "tests.plug_ins:Slow",
    }
    settings = {"models": json.dumps(paths, default=str), "matchers": json.dumps(matchers)}
    cluster = Cluster(folder, request.param, device="cpu", lease_seconds=1.5, **settings)
    cluster.environment["PYTHONPATH"] += f":{folder}"
    with cluster:
        yield cluster


def test_the_models_that_load_work(cluster):
    for model in ("otgm", "mine", "slow"):
        result = ended(cluster, submit(cluster, model=model, samples=0))["result"]
        assert [match["b"] for match in result["matches"]] == TRUTH


@pytest.mark.parametrize(("name", "cause"), CAUSES.items())
def test_a_model_that_fails_says_why_wherever_one_looks(cluster, name, cause):
    listed, ready = cluster.http.get("/v1/models").json(), cluster.http.get("/readyz")
    error = {one["name"]: one["error"] for one in listed["failed"]}[name]
    assert cause in error
    assert name not in [one["name"] for one in listed["models"]]
    assert (ready.status_code, error in ready.json()["detail"]) == (200, True)
    refusal = cluster.http.post("/v1/jobs", json=body(model=name)).json()
    assert (refusal["status"], refusal["field"], error in refusal["detail"]) == (422, "model", True)


def test_a_job_that_was_accepted_before_its_model_failed_ends_with_the_cause(cluster):
    jobs = open_jobs(Settings(data_dir=cluster.folder, redis_url=cluster.redis_url or None))
    job_id = jobs.submit(request_for(model="raises"), "anonymous").job.id
    assert "no licence" in ended(cluster, f"/v1/jobs/{job_id}")["error"]["message"]


@pytest.mark.parametrize("fault", [RuntimeError("CUDA driver initialization failed"), OSError("I/O error")])
def test_a_fault_of_the_machine_leaves_the_model_on_offer_so_that_its_jobs_wait(fault):
    registry = ModelRegistry(Settings())
    registry.loader = Mock(load=Mock(side_effect=fault))
    with pytest.raises(ModelFailed):
        registry.load("otgm")
    offered = registry.offered()
    assert [one.name for one in offered.models] == [one.name for one in offered.failed] == ["otgm"]


@pytest.mark.slow
def test_a_mended_checkpoint_comes_back_without_a_restart(cluster):
    shutil.copy(OTGM, cluster.folder / "truncated")
    wait_until(lambda: "truncated" not in cluster.http.get("/readyz").json()["detail"])
    assert ended(cluster, submit(cluster, model="truncated", samples=0))["status"] == "succeeded"


@pytest.mark.slow
def test_a_job_that_is_retried_on_other_weights_says_so(cluster):
    location = submit(cluster, model="mine", samples=20_000)
    job_when(cluster, location, lambda job: job["status"] == "running")
    copy_with_header(cluster.folder / "mine", lambda header: header["noise"].update(correlation=0.1))
    for child in cluster.workers():
        child.kill()
    result = ended(cluster, location)["result"]
    assert result["noise"]["correlation"] == 0.1
    assert "had changed: the model's weights, its default noise." in result["warnings"][-1]


def test_a_worker_can_publish_its_models_before_it_imports_torch():
    script = (
        "import sys; from certmatch_worker.engine.registry import ModelRegistry, Settings; "
        "registry = ModelRegistry(Settings()); [*map(registry.read, registry.entries)]; "
        "print(len(registry.offered().models), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "9 False\n"
