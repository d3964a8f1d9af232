"""The stores that past releases left behind, under today's service."""

import json
import sqlite3

import pytest
import redis

from benchmarks.cluster import Cluster, wait_until
from certmatch import Job
from certmatch.cli import main
from certmatch_worker.jobs.migration import VERSION
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs
from tests.helpers import LEFT, PLUG_INS, POINTS_A, TRUTH, body, ended, in_process, result_in
from tests.releases.recorded import LONG_JOB, RECEIVER, RELEASES, content_of, recorded

MATCHERS = json.dumps(PLUG_INS | {"Slow": "tests.plug_ins:ByHeight"})  # as the stored jobs name them


def restore(release, cluster, receiver=RECEIVER):
    """Into the cluster's store, with the owed webhook sent to that address, which must be as long."""
    name = "redis.json.xz" if cluster.redis_url else "jobs.sqlite3.xz"
    assert len(receiver) == len(RECEIVER)
    content = content_of(release, name).replace(RECEIVER.encode(), receiver.encode())
    if not cluster.redis_url:
        (cluster.folder / "jobs.sqlite3").write_bytes(content)
        return None
    cluster.start("redis")
    del cluster.commands["redis"]
    client = redis.Redis.from_url(cluster.redis_url, encoding="latin-1")
    for command in json.loads(content):
        client.execute_command(*command)
    return client


@pytest.fixture(params=["sqlite", "redis"])
def kind(request):
    if request.param == "redis":
        request.getfixturevalue("redis_server")
    return request.param


@pytest.fixture
def cluster(kind, tmp_path, hooks):
    cluster = Cluster(tmp_path, int(kind == "redis"), matchers=MATCHERS, device="cpu", **hooks.settings)
    yield cluster
    cluster.__exit__()


def jobs_of(cluster):
    return open_jobs(Settings(data_dir=cluster.folder, redis_url=cluster.redis_url or None))


def as_read_today(job):
    """With the defaults of the fields that came later."""
    job = Job(**job | {"error": job["error"] and {"code": "uncoded", "message": job["error"]}}).model_dump(
        mode="json"
    )
    return job | {"result": job["result"] and job["result"] | {"job_id": job["id"]}}


def assert_is_whole_and_can_be_cleared(cluster, before):
    listed = cluster.http.get("/v1/jobs").json()["jobs"]
    assert {one["id"] for one in listed} >= {one["id"] for one in before.values()}
    for name, job in before.items():
        if job["finished_at"] and not job.get("webhook"):
            assert cluster.http.get(f"/v1/jobs/{job['id']}").json() == as_read_today(job)
        if job["result"]:
            assert cluster.http.get(f"/v1/jobs/{job['id']}/overlay.png").is_success
        assert jobs_of(cluster).store.by_idempotency_key("anonymous", name).job.id == job["id"]
    assert jobs_of(cluster).store.usage().size.keys() == {"anonymous"}
    for job in listed:
        assert cluster.http.delete(f"/v1/jobs/{job['id']}").is_success
    assert jobs_of(cluster).store.usage().size == {}


@pytest.mark.parametrize("release", RELEASES)
def test_every_job_opens_whole(release, kind, cluster):
    restore(release, cluster)
    jobs, before = jobs_of(cluster), recorded(release, f"{kind}-jobs.json")
    if image := before.pop("image", None):
        assert jobs.uploads.read("anonymous", image["id"], "image")[0] == LEFT.read_bytes()
    for name, job in before.items():
        record = jobs.store.by_idempotency_key("anonymous", name)
        found, expected = jobs.with_result(record).model_dump(mode="json"), as_read_today(job)
        assert found | {"progress": None, "webhook": None} == expected | {"progress": None, "webhook": None}
        assert record.owes_webhook == (name == "owes a webhook")
        if job["status"] not in ("failed", "canceled"):
            request = jobs.request(record)
            assert (request.a.image, request.model or "otgm") == (LEFT.read_bytes(), record.model)
    assert len(jobs.store.page("anonymous", None, 99)) == len(before)
    assert jobs.store.usage().unfinished == {"anonymous": 2}


@pytest.mark.slow
def test_the_jobs_of_version_1_go_on(kind, cluster):
    before = recorded("0.1.0", f"{kind}-jobs.json")
    restore("0.1.0", cluster)
    with cluster:
        for name in ("running", "queued"):
            matches = ended(cluster, f"/v1/jobs/{before[name]['id']}")["result"]["matches"]
            assert [match["b"] for match in matches] == TRUTH
        assert_is_whole_and_can_be_cleared(cluster, before)


def test_a_long_job_of_version_3_keeps_its_ranges(kind, cluster):
    restore("0.3.0", cluster)
    record = jobs_of(cluster).store.by_idempotency_key("anonymous", "half done")
    assert record.first_signature == record.sharing.signature and record.sharing.unassigned > 1200
    assert [bool(one.worker) for one in record.sharing.assignments] == [True]


@pytest.mark.slow
def test_the_jobs_and_webhooks_of_version_2_go_on(kind, cluster, hooks, engine):
    before = recorded("0.2.0", f"{kind}-jobs.json")
    image, owed = before.pop("image"), before["owes a webhook"]["id"]
    restore("0.2.0", cluster, hooks.url.split("/")[2])
    with cluster:
        queued, long = (
            result_in(ended(cluster, f"/v1/jobs/{before[one]['id']}")) for one in ("queued", "half done")
        )
        assert queued == in_process(engine, samples=50)
        # Samples of two releases are never added up, so it starts again.
        assert long["notices"].pop()["changed"] == ["the release"] and long["warnings"].pop()
        assert long == in_process(engine, **LONG_JOB)
        assert wait_until(lambda: [one for one in hooks.events if one["data"]["id"] == owed])

        assert cluster.http.get(f"/v1/images/{image['id']}").json() == image
        on_it = body(samples=0) | {"a": {"image_id": image["id"], "keypoints": POINTS_A}}
        assert ended(cluster, cluster.http.post("/v1/jobs", json=on_it).headers["Location"])["result"]
        assert cluster.http.delete(f"/v1/images/{image['id']}").is_success
        assert_is_whole_and_can_be_cleared(cluster, before)


@pytest.mark.parametrize("kind", ["redis"], indirect=True)
def test_what_the_first_release_erased_or_left_behind_in_a_version_2_store_is_mended(cluster):
    client, before = restore("0.2.0", cluster), recorded("0.2.0", "redis-jobs.json")
    erased, deleted = (before[one]["id"] for one in ("queued", "transferred"))
    record = json.loads(client.get(f"certmatch:job:{erased}"))
    client.set(f"certmatch:job:{erased}", json.dumps({k: v for k, v in record.items() if k != "images"}))
    client.delete(f"certmatch:job:{deleted}")
    images, jobs = len(client.keys("certmatch:image:*")), jobs_of(cluster)

    restored = jobs.store.get(erased)
    assert (restored.model, restored.images, jobs.request(restored).samples) == ("otgm", record["images"], 50)
    assert len(client.keys("certmatch:image:*")) == images - 1
    assert (client.keys("certmatch:additions:*"), int(client.get("certmatch:version"))) == ([], VERSION)


def test_a_store_of_a_later_release_is_refused_in_one_line_and_left_alone(cluster, monkeypatch, capsys):
    if client := restore("0.2.0", cluster):
        client.set("certmatch:version", VERSION + 1)
    else:
        sqlite3.connect(cluster.folder / "jobs.sqlite3").execute(f"PRAGMA user_version = {VERSION + 1}")
    monkeypatch.setenv("CERTMATCH_DATA_DIR", str(cluster.folder))
    monkeypatch.setenv("CERTMATCH_REDIS_URL", cluster.redis_url)
    for command in ("serve", "keys", *["worker"] * bool(client)):
        assert main([command]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert f"has version {VERSION + 1}" in line and "upgrade certmatch" in line
    assert not client or client.keys("certmatch:additions:*")
