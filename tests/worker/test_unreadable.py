"""A store that holds a record which is damaged, or of a later version."""

import json
import time

import pytest
from fastapi.testclient import TestClient

from certmatch_app.api.context import Service
from certmatch_app.api.factory import create_app
from certmatch_worker.jobs.migration import VERSION
from certmatch_worker.jobs.workers import WorkerRecord
from certmatch_worker.processes.worker import Stopping
from certmatch_worker.scheduling.runner import Runner
from tests.helpers import executor_for, request_for

OWNER = "anonymous"
SIGNATURE = {"weights": "1", "default noise": "4 px"}


def queue(jobs, request=None, owner=OWNER, key=None):
    return jobs.submit(request or request_for(model="slow", samples=0), owner, key).job.id


def stored(jobs, job_id):
    if jobs.settings.redis_url:
        return jobs.store.client.get(f"certmatch:job:{job_id}")
    return jobs.store._run("SELECT CAST(record AS BLOB) FROM jobs WHERE id = ?", job_id)[0][0]


def overwrite(jobs, job_id, content, kind="job"):
    if jobs.settings.redis_url:
        jobs.store.client.set(f"certmatch:{kind}:{job_id}", content)
    elif kind == "job":
        jobs.store._run("UPDATE jobs SET record = CAST(? AS TEXT) WHERE id = ?", content, job_id)
    else:
        jobs.store._run("UPDATE blobs SET data = ? WHERE id = ? AND kind = ?", content, job_id, kind)


def with_fields(**fields):
    return lambda content: json.dumps(json.loads(content) | fields).encode()


@pytest.fixture
def runner(jobs, engine):
    return Runner(jobs, "keypoints", executor_for(engine, "slow", **SIGNATURE))


@pytest.fixture
def http(jobs):
    app = create_app(jobs.settings)
    app.state.service = Service(jobs.settings, jobs, fleet=None)
    return TestClient(app)


SPOILERS = {
    "version": with_fields(format_version=VERSION + 1),
    "status": lambda content: content.replace(b'"queued"', b'"paused"'),
    "cut short": lambda content: content[:40],
    "not text": lambda content: b"\xff\xfe",
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_an_unreadable_record_harms_only_itself(jobs, runner, http, spoil):
    first, bad, theirs, last = queue(jobs), queue(jobs), queue(jobs, owner="you"), queue(jobs)
    for job_id in (bad, theirs):
        overwrite(jobs, job_id, spoil(stored(jobs, job_id)))
    before = stored(jobs, bad)
    jobs.recover()
    assert [runner.run_next() for _ in range(3)] == [True, True, False]

    page = http.get("/v1/jobs?limit=1").json()
    listed = page["jobs"] + http.get("/v1/jobs", params={"cursor": page["next"]}).json()["jobs"]
    assert [(job["id"], job["status"]) for job in listed] == [(last, "succeeded"), (first, "succeeded")]
    assert "later release" in http.get(f"/v1/jobs/{bad}").json()["detail"]
    assert [http.post(f"/v1/jobs/{one}/cancel").status_code for one in (bad, theirs)] == [409, 404]
    assert stored(jobs, bad) == before
    assert [http.delete(f"/v1/jobs/{one}").status_code for one in (bad, theirs)] == [204, 404]
    assert (http.get(f"/v1/jobs/{bad}").status_code, jobs.store.usage().unfinished.total()) == (404, 1)


def test_an_unreadable_record_expires_with_the_rest(jobs):
    jobs.settings.retention_seconds, ids = 0.01, [queue(jobs, key=key) for key in "ab"]
    for job_id in ids:
        jobs.cancel(job_id)
    overwrite(jobs, ids[0], SPOILERS["version"](stored(jobs, ids[0])))
    time.sleep(0.02)
    jobs.remove_expired()
    assert (jobs.store.usage().size, jobs.store.by_idempotency_key(OWNER, "a")) == ({}, None)


def test_an_unreadable_worker_is_passed_over(jobs):
    ours = WorkerRecord(id="ours", lane="keypoints", models=[])
    for worker in (ours, ours.model_copy(update={"id": "later", "state": "draining"})):
        jobs.store.put_worker(worker)
    assert jobs.store.workers() == [ours]


def test_a_damaged_request_fails_its_job(jobs, runner):
    overwrite(jobs, job_id := queue(jobs), b"{", "request")
    assert [runner.run_next() for _ in range(2)] == [True, False]
    assert jobs.store.get(job_id).job.error.code == "unreadable_job"


def test_a_damaged_result_is_named_and_can_be_deleted(jobs, runner, http):
    job_id, _ = queue(jobs), runner.run_next()
    overwrite(jobs, job_id, b"{}", "result")
    assert [http.request(how, f"/v1/jobs/{job_id}").status_code for how in ("GET", "DELETE")] == [409, 204]


@pytest.mark.parametrize(("change", "said"), [({}, []), ({"default noise": "3 px"}, ["default noise"])])
def test_a_retry_says_what_changed_since_the_first_claim(jobs, runner, engine, change, said):
    def interrupted(decoded):
        raise Stopping

    job_id, before = queue(jobs), executor_for(engine, "slow", **SIGNATURE | change)
    before.start = interrupted
    with pytest.raises(Stopping):
        Runner(jobs, "keypoints", before).run_next()
    runner.run_next()
    warnings = jobs.with_result(jobs.store.get(job_id)).result.warnings
    assert [name for name in SIGNATURE for warning in warnings if name in warning] == said
