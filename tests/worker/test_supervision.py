"""Workers and plug-ins that hang, grow, answer nonsense, disagree or cannot finish."""

import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from benchmarks.cluster import wait_until
from certmatch.errors import InputError, ServiceError
from certmatch.result import FailedModel
from certmatch_worker.jobs.forecast import require_time
from certmatch_worker.jobs.records import Sharing
from certmatch_worker.jobs.workers import Pace, WorkerRecord
from certmatch_worker.processes import fleet
from certmatch_worker.processes.memory_growth import MemoryGrowth
from certmatch_worker.scheduling.runner import Runner
from tests.helpers import executor_for, request_for

WATCHED = """
import ctypes, sys, time
from certmatch_worker.processes.watchdog import Watched
watched = Watched(patience=1)
time.sleep(0.1)  # its first pulse says that it is loading
watched.end_loading()
time.sleep(float(sys.argv[1]))
print("it may sleep", flush=True)
ctypes.PyDLL(None).sleep(600)
"""


def worker_with(engine, model, name="one", **fields):
    engine.registry.load(model)
    models = [one.model_copy() for one in engine.registry.offered().models if one.name == model]
    return WorkerRecord(
        id=name, lane="keypoints", models=models, **{"state": "ready", "alive_until": 1e12} | fields
    )


@pytest.fixture
def upkeep(jobs, monkeypatch):
    """A fleet that starts no workers."""
    monkeypatch.setattr(fleet.EmbeddedWorkers, "_ensure_running", lambda *_: None)
    monkeypatch.setattr(fleet, "UPKEEP_SECONDS", 0.05)
    yield (running := fleet.Fleet(jobs))
    running.close()


@pytest.mark.slow
@pytest.mark.parametrize("after", ["0", "2.5"])
def test_the_watchdog_kills_a_process_that_keeps_the_interpreters_lock(after):
    done = subprocess.run([sys.executable, "-c", WATCHED, after], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout, "has not answered" in done.stderr) == (-9, "it may sleep\n", True)


def test_growth_counts_after_a_models_first_job_and_allows_for_long_jobs(monkeypatch):
    sizes = SimpleNamespace(now=1000)
    monkeypatch.setattr(MemoryGrowth, "_size", lambda _: sizes.now)
    growth, verdicts = MemoryGrowth(allowed=100), []
    for sizes.now, model, long_jobs in (
        (5000, "a", 0),
        (5090, "a", 0),
        (6000, "b", 0),
        (6090, "a", 1),
        (6090, "a", 0),
    ):
        verdicts.append(growth.is_excessive(model, long_jobs))
    assert verdicts == [False, False, False, False, True]


@pytest.mark.parametrize("options", [{"samples": 0}, {"samples": 20}, {"samples": 20, "target_radius": 1}])
def test_a_job_in_which_every_sample_failed_fails(engine, options):
    with pytest.raises(ServiceError, match=r"no valid answer in (\d+) of \1 samples"):
        engine.run(request_for(model="nonsense", **options))


def test_failed_samples_are_counted_and_blamed_rather_than_the_noise(engine):
    result = engine.run(request_for(model="fitful", samples=200))
    certificate = result.certificate
    assert 70 < certificate.failed_samples == 200 - certificate.count < 130
    assert "no valid answer" in certificate.reason and "sigma" not in certificate.reason
    assert certificate.reason in result.warnings


def test_a_plug_in_without_a_crop_size_is_told_so_and_still_takes_keypoint_noise(engine):
    with pytest.raises((InputError, ServiceError), match="crop_size"):
        engine.run(request_for(model="sizeless", noise={"on": "pixels"}))
    assert engine.run(request_for(model="sizeless", samples=20)).matches


@pytest.mark.parametrize("jobs", ["sqlite"], indirect=True)
@pytest.mark.parametrize("model", ["otgm", "slow"])
def test_workers_with_different_weights_are_announced(jobs, engine, upkeep, model):
    def warnings():
        job_id = jobs.submit(request_for(model=model, samples=0), "me").job.id
        Runner(jobs, "keypoints", executor_for(engine, model)).run_until_idle()
        result = jobs.with_result(jobs.store.get(job_id)).result
        places = result.warnings, upkeep.models().warnings, upkeep.require_ready()
        return [any(f"different versions of {model}" in one for one in place) for place in places]

    for name in ("one", "two"):
        worker = worker_with(engine, model, name)
        worker.identities = engine.registry.identities()
        jobs.store.put_worker(worker)
    assert warnings() == [False] * 3
    worker.models[0].weights_sha256 = worker.models[0].weights_sha256 and "other"
    jobs.store.put_worker(worker.model_copy(update={"identities": {model: "other"}}))
    assert warnings() == [True] * 3


@pytest.mark.parametrize("jobs", ["sqlite"], indirect=True)
def test_a_job_whose_only_worker_cannot_load_waits_a_while_and_fails_with_the_cause(jobs, engine, upkeep):
    jobs.settings.lease_seconds, failed = 0.03, [FailedModel(name="slow", error="the hub is down")]
    jobs.store.put_worker(worker_with(engine, "slow", state="failed", failed=failed))
    started, job_id = time.monotonic(), jobs.submit(request_for(model="slow"), "me").job.id
    assert "the hub is down" in wait_until(lambda: jobs.store.get(job_id).job.error, 20).cause
    assert time.monotonic() - started > fleet.MACHINE_GRACE_LEASES * 0.03


def test_only_what_plainly_cannot_finish_is_refused_and_the_advice_fits(engine):
    def ask(workers, **options):
        require_time(request_for(model="slow", **options), "slow", "keypoints", workers, deadline=600)

    one = worker_with(
        engine, "slow", paces={"slow": Pace(seconds=0.001, power=1)}
    )  # 0.1 s for 10 x 10 points
    with pytest.raises(InputError, match="about 3 hours .* deadline is 10 minutes; 3000 samples would fit"):
        ask([one], samples=100_000)
    ask([one], samples=3000)
    ask([one], samples=100_000, target_radius=1)
    ask([one] * 10, samples=100_000)
    ask([one, worker_with(engine, "slow")], samples=100_000)


@pytest.mark.parametrize("jobs", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("options", "done", "status"),
    [({}, 100, "failed"), ({}, 5000, "running"), ({"target_radius": 1}, 100, "running")],
)
def test_a_job_that_proves_hopeless_is_ended_early(jobs, options, done, status):
    job_id = jobs.submit(request_for(samples=10**6, **options), "me").job.id
    sharing = Sharing(
        lease=jobs.claim(job_id, "keypoints", {"otgm": {}}).lease,
        signature={},
        seconds=1000,
        ranges_timed=10,
        best_rate=done / 100,
    )
    jobs.store.update(job_id, lambda record: record.model_copy(update={"sharing": sharing}))
    jobs.recover()
    job = jobs.store.get(job_id).job
    assert (job.status, "10000 samples would fit" in str(job.error)) == (status, status == "failed")
