"""The release's stores under today's service, and its processes beside today's on one Redis."""

import json

import pytest
import redis

from benchmarks.cluster import EXAMPLE_FILES, Cluster, wait_until
from certmatch import Client
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.records import LANES, JobRecord, WorkerRecord
from certmatch_worker.settings import Settings
from tests.helpers import PLUG_INS_ONLY, LaterRequest, ended, in_process, request_for, result_in, submit
from tests.releases.record import submitted
from tests.releases.release import (
    RECORDED,
    RELEASED_PLUG_INS,
    as_read_today,
    as_released,
    lend_noise,
    recorded,
    recorded_requests,
)

NEAREST = {"model": "nearest", "samples": 50}


def service_with_released_plug_ins(folder, workers, **settings):
    cluster = Cluster(
        folder, workers, **settings | {"matchers": json.dumps(RELEASED_PLUG_INS), "device": "cpu"}
    )
    cluster.environment["PYTHONPATH"] += f":{RECORDED}"
    return cluster


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_a_released_store_opens_whole_and_its_jobs_go_on(kind, request, engine, tmp_path):
    before, requests = json.loads(recorded(f"{kind}-jobs.json")), recorded_requests()
    cluster = service_with_released_plug_ins(tmp_path, int(kind == "redis"))
    if kind == "sqlite":
        (tmp_path / "jobs.sqlite3").write_bytes(recorded("jobs.sqlite3.xz"))
    else:
        request.getfixturevalue("redis_server")
        cluster.start("redis")
        client = redis.Redis.from_url(cluster.redis_url)
        for command in json.loads(recorded("redis.json.xz")):
            client.execute_command(*command)
        cluster.kill("redis")

    with cluster:
        after = {status: ended(cluster, f"/v1/jobs/{job['id']}") for status, job in before.items()}
        for status in ("succeeded", "failed", "canceled"):
            result = before[status]["result"] and as_read_today(
                before[status]["result"] | {"job_id": before[status]["id"]}
            )
            assert after[status] == before[status] | {"result": result, "metadata": {}, "webhook": None}
        for status, name in (("running", "slow plug-in"), ("queued", "no samples")):
            assert result_in(after[status]) == engine.run(requests[name]).model_dump(mode="json")
        assert len(cluster.http.get("/v1/jobs").json()["jobs"]) == len(before)
        assert submitted(cluster, requests["default"], "succeeded") == before["succeeded"]["id"]
        assert cluster.http.get(f"/v1/jobs/{before['succeeded']['id']}/overlay.png").is_success


def test_a_released_worker_runs_todays_jobs_and_leaves_those_that_it_cannot(
    release, redis_server, engine, tmp_path, monkeypatch
):
    lend_noise(release, monkeypatch)
    cluster = service_with_released_plug_ins(tmp_path, 1)
    release.take_over(cluster, "worker0")
    with cluster:
        jobs, fields = Jobs(Settings(redis_url=cluster.redis_url)), dict(request_for(**NEAREST))
        pointless = jobs.submit(request_for(points_b=None), "anonymous").job.id
        used, unused = (jobs.submit(LaterRequest(**fields, effort=n), "anonymous").job.id for n in (2, 1))
        for location in (f"/v1/jobs/{unused}", submit(cluster, **NEAREST)):
            assert result_in(ended(cluster, location)) == as_read_today(
                as_released(in_process(engine, **NEAREST))
            )
        for job_id in (used, pointless):
            assert (jobs.store.get(job_id).job.status, jobs.store.get(job_id).attempts) == ("queued", 0)
        hooked = jobs.submit(
            request_for(**NEAREST, webhook="http://unlisted.invalid", metadata={"a": "b"}), "anonymous"
        )
        job = ended(cluster, f"/v1/jobs/{hooked.job.id}")
        assert (job["status"], job["metadata"]) == ("succeeded", {"a": "b"})
        wait_until(lambda: "sends no webhooks" in (jobs.store.get(job["id"]).job.webhook.error or ""))
        for options in ({}, {"allow_unmatched": True}):  # it has no `auto`
            job = ended(cluster, submit(cluster, model=None, samples=0, **options))
            assert job["result"]["provenance"]["model"] == "otgm"


def test_a_released_api_serves_todays_worker_and_erases_nothing(release, redis_server, engine, tmp_path):
    cluster = service_with_released_plug_ins(tmp_path, 1, **PLUG_INS_ONLY)
    release.take_over(cluster, "api")
    with cluster:
        result = ended(cluster, submit(cluster, **NEAREST))["result"]
        assert as_released(result) == as_released(in_process(engine, **NEAREST))
        with Client(cluster.url) as client:  # which says how it read its files, unless that is refused
            assert client.certify(*EXAMPLE_FILES, model="nearest", samples=0).matches

        # Its upkeep rewrites the record of a job whose worker went silent.
        jobs = Jobs(Settings(redis_url=cluster.redis_url, lease_seconds=0.01))
        job_id = jobs.submit(request_for(model="elsewhere"), "anonymous").job.id
        jobs.claim(job_id, "keypoints", {"elsewhere": {"weights": "1"}})
        wait_until(lambda: jobs.store.get(job_id).job.status == "queued")
        assert b"first_footing" not in jobs.store.client.get(f"certmatch:job:{job_id}")
        assert jobs.store.get(job_id).first_footing == {"weights": "1"}


def test_the_release_reads_every_lane_status_and_state_that_we_can_write(release):
    program = """
        import json
        from worker.stores.base import JobRecord, WorkerRecord

        print(json.dumps([JobRecord.model_json_schema(), WorkerRecord.model_json_schema()]))
    """
    job, worker = release.run(program)
    assert job["properties"]["lane"]["enum"] == worker["properties"]["lane"]["enum"] == list(LANES)
    assert (
        job["properties"]["format_version"] == JobRecord.model_json_schema()["properties"]["format_version"]
    )
    assert worker["properties"]["state"] == WorkerRecord.model_json_schema()["properties"]["state"]
