"""Real processes, killed in mid-job."""

import signal
import time

import pytest

from benchmarks.cluster import Cluster, wait_until
from certmatch_worker.queue.fleet import Fleet
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.settings import Settings
from tests.helpers import PLUG_INS_ONLY, body, ended, in_process, job_when, request_for, submit, under_way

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
    settings = PLUG_INS_ONLY | {"lease_seconds": 2, "batch_size": 50}
    with Cluster(tmp_path_factory.mktemp("recovery"), request.param, **settings) as cluster:
        yield cluster


def parent_of_the_runner(cluster):
    return "worker0" if cluster.redis_url else "api"


def record(cluster, location):
    settings = Settings(data_dir=cluster.folder, redis_url=cluster.redis_url or None)
    return Jobs(settings).store.get(location.rpartition("/")[2])


def test_a_killed_child_is_replaced_and_the_job_goes_on(cluster, undisturbed):
    under_way(cluster, location := submit(cluster, **JOB))
    for child in cluster.children(parent_of_the_runner(cluster)):
        child.kill()
    assert job_when(cluster, location, lambda job: job["status"] == "queued")["progress"]["done"] > 0
    assert ended(cluster, location)["result"] == undisturbed


def test_every_process_may_be_killed(cluster, undisturbed):
    for name in cluster.commands:
        under_way(cluster, location := submit(cluster, **JOB))
        cluster.kill(name)
        if name == "redis":
            assert cluster.http.post("/v1/jobs", json=body(**QUICK)).status_code == 503
            time.sleep(2.5)  # past the lease and the job's end
        cluster.start(name)
        assert ended(cluster, location)["result"] == undisturbed, name
        assert ended(cluster, submit(cluster, **QUICK))["status"] == "succeeded"


@pytest.mark.slow_on_celery
def test_sigterm_hands_a_long_job_back_with_its_ranges(cluster, undisturbed):
    under_way(cluster, location := submit(cluster, **JOB))
    name = parent_of_the_runner(cluster)
    cluster.processes[name].send_signal(signal.SIGTERM)
    cluster.processes[name].wait(60)
    left = record(cluster, location)
    assert (left.job.status, left.attempts, left.job.progress.done > 0) == ("queued", 0, True)
    cluster.start(name)
    assert ended(cluster, location)["result"] == undisturbed


@pytest.mark.slow
def test_a_child_that_gets_sigterm_hands_its_job_back_and_leaves(cluster, undisturbed):
    under_way(cluster, location := submit(cluster, **JOB))
    (child,) = cluster.children(parent_of_the_runner(cluster))
    child.terminate()
    assert ended(cluster, location)["result"] == undisturbed
    assert (record(cluster, location).attempts, child.is_running()) == (1, False)


def test_cancel_stops_a_running_job_within_a_batch(cluster):
    under_way(cluster, location := submit(cluster, model="tallying", samples=10**6))
    assert cluster.http.post(f"{location}/cancel").json()["status"] == "canceled"
    begun = (cluster.folder / "batches").stat().st_size
    assert ended(cluster, submit(cluster, **QUICK))["status"] == "succeeded"
    assert (cluster.folder / "batches").stat().st_size - begun <= 1 < begun


def test_a_matcher_that_exits_fails_its_job(cluster):
    assert ended(cluster, submit(cluster, model="exiting"))["error"] == "SystemExit: 2"


def test_a_job_that_no_worker_offers_fails_at_the_deadline(tmp_path):
    settings = Settings(data_dir=tmp_path, weights_dir=tmp_path, deadline_seconds=0.5)
    jobs = Jobs(settings)
    job_id, fleet = jobs.submit(request_for(model="removed"), "me").job.id, Fleet(jobs)
    try:
        assert "no worker offered the model removed" in wait_until(lambda: jobs.store.get(job_id).job.error)
    finally:
        fleet.close()


@pytest.mark.slow_on_celery
def test_a_job_that_keeps_killing_its_worker_fails_and_says_so(cluster):
    job = ended(cluster, submit(cluster, model="fatal"))
    assert (job["status"], "3 tries" in job["error"]) == ("failed", True)
    assert wait_until(lambda: ended(cluster, submit(cluster, **QUICK)))["status"] == "succeeded"
