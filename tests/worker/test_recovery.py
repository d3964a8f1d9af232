"""Real processes, killed in mid-job."""

import signal
import time

import pytest

from benchmarks.cluster import Cluster, free_port, wait_until
from certmatch.cli import main
from certmatch_worker.processes.fleet import Fleet
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs
from tests.helpers import (
    PLUG_INS_ONLY,
    body,
    ended,
    in_process,
    job_when,
    request_for,
    result_in,
    submit,
    under_way,
)

JOB = {"model": "slow", "samples": 2000, "noise": {"sigma": 2}}
QUICK = {"model": "slow", "samples": 0}


@pytest.fixture(scope="module")
def undisturbed(engine):
    result = in_process(engine, **JOB)
    assert 0 < result["certificate"]["count"] < 2000
    return result


@pytest.fixture(scope="module", params=[0, 1], ids=["embedded", "celery"])
def cluster(request, tmp_path_factory):
    if request.param:
        request.getfixturevalue("redis_server")
    settings = PLUG_INS_ONLY | {"lease_seconds": 2, "batch_size": 50, "max_worker_growth_bytes": 250 * 2**20}
    with Cluster(tmp_path_factory.mktemp("recovery"), request.param, **settings) as cluster:
        yield cluster


def parent_of_the_runner(cluster):
    return "worker0" if cluster.redis_url else "api"


def record(cluster, location):
    settings = Settings(data_dir=cluster.folder, redis_url=cluster.redis_url or None)
    return open_jobs(settings).store.get(location.rpartition("/")[2])


@pytest.mark.slow
def test_a_killed_child_is_replaced_and_the_job_goes_on(cluster, undisturbed):
    under_way(cluster, location := submit(cluster, **JOB))
    killed = cluster.children(parent_of_the_runner(cluster))
    for child in killed:
        child.kill()
    assert not record(cluster, location).job.finished_at
    done = []
    job = job_when(cluster, location, lambda job: done.append(job["progress"]["done"]) or job["finished_at"])
    assert min(done) > 0 and result_in(job) == undisturbed
    assert cluster.workers() and not set(cluster.workers()) & set(killed)
    assert record(cluster, location).attempts <= 2  # one, if the new child joined before the lease ran out


@pytest.mark.slow
def test_every_process_may_be_killed(cluster, undisturbed):
    for name in cluster.commands:
        under_way(cluster, location := submit(cluster, **JOB))
        cluster.kill(name)
        if name == "redis":
            assert cluster.http.post("/v1/jobs", json=body(**QUICK)).status_code == 503
            time.sleep(2.5)  # past the lease and the job's end
        cluster.start(name)
        assert result_in(ended(cluster, location)) == undisturbed, name
        assert ended(cluster, submit(cluster, **QUICK))["status"] == "succeeded"


@pytest.mark.slow
def test_sigterm_hands_a_long_job_back_with_its_ranges(cluster, undisturbed):
    under_way(cluster, location := submit(cluster, **JOB))
    name = parent_of_the_runner(cluster)
    cluster.processes[name].send_signal(signal.SIGTERM)
    cluster.processes[name].wait(60)
    left = record(cluster, location)
    assert (left.job.status, left.attempts, left.job.progress.done > 0) == ("queued", 0, True)
    cluster.start(name)
    assert result_in(ended(cluster, location)) == undisturbed


@pytest.mark.slow
def test_a_child_that_gets_sigterm_hands_its_job_back_and_leaves(cluster, undisturbed):
    under_way(cluster, location := submit(cluster, **JOB))
    (child,) = cluster.workers()
    child.terminate()
    assert result_in(ended(cluster, location)) == undisturbed
    assert (record(cluster, location).attempts, child.is_running()) == (1, False)


@pytest.mark.slow
def test_cancel_stops_a_running_job_within_a_batch(cluster):
    under_way(cluster, location := submit(cluster, model="tallying", samples=10**6))
    assert cluster.http.post(f"{location}/cancel").json()["status"] == "canceled"
    begun = (cluster.folder / "batches").stat().st_size
    assert ended(cluster, submit(cluster, **QUICK))["status"] == "succeeded"
    assert (cluster.folder / "batches").stat().st_size - begun <= 1 < begun


@pytest.mark.slow
def test_a_matcher_that_exits_fails_its_job(cluster):
    assert ended(cluster, submit(cluster, model="exiting"))["error"]["message"] == "SystemExit: 2"


def test_a_second_service_on_one_folder_is_refused(embedded, monkeypatch, capsys):
    monkeypatch.setenv("CERTMATCH_DATA_DIR", str(embedded.folder))
    monkeypatch.setattr("certmatch_app.cli.serve.configure_logging", lambda: None)
    assert main(["serve", "--port", str(free_port())]) == 1
    assert "another service is running" in capsys.readouterr().err
    assert embedded.http.get("/readyz").is_success


@pytest.mark.slow
def test_a_worker_that_hangs_with_the_lock_is_replaced_and_outlives_nothing(cluster):
    for ending in ("replaced", "orphaned"):
        (locked := cluster.folder / "locked").unlink(missing_ok=True)
        location = submit(cluster, model="locking")
        wait_until(locked.exists)
        (worker,), name = cluster.workers(), parent_of_the_runner(cluster)
        cluster.http.post(f"{location}/cancel")
        if ending == "orphaned":
            cluster.processes[name].kill()
        wait_until(lambda: not worker.is_running() or worker.status() == "zombie", 30)  # noqa: B023
        if ending == "orphaned":
            cluster.start(name)
            cluster.wait_ready()
        assert ended(cluster, submit(cluster, **QUICK))["status"] == "succeeded"


@pytest.mark.slow
def test_a_worker_that_keeps_growing_is_replaced_between_jobs(cluster):
    ended(cluster, submit(cluster, **QUICK))
    before, locations = cluster.workers(), [submit(cluster, model="leaking", samples=0) for _ in range(6)]
    assert [ended(cluster, one)["status"] for one in locations] == ["succeeded"] * 6
    assert cluster.workers() != before
    assert [record(cluster, one).attempts for one in locations] == [1] * 6


def test_a_job_that_no_worker_offers_fails_at_the_deadline(tmp_path):
    settings = Settings(data_dir=tmp_path, weights_dir=tmp_path, deadline_seconds=0.5)
    jobs = open_jobs(settings)
    job_id, fleet = jobs.submit(request_for(model="removed"), "me").job.id, Fleet(jobs)
    try:
        assert wait_until(lambda: jobs.store.get(job_id).job.error).code == "model_not_offered"
    finally:
        fleet.close()


@pytest.mark.slow
def test_a_job_that_keeps_killing_its_worker_fails_and_says_so(cluster):
    job = ended(cluster, submit(cluster, model="fatal"))
    assert (job["status"], job["error"]["tries"]) == ("failed", 3)
    assert wait_until(lambda: ended(cluster, submit(cluster, **QUICK)))["status"] == "succeeded"
