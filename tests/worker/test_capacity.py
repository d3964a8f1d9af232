"""Keys' shares of the queue and the store, and a store whose disk or memory is full."""

import os
import random
import time
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import redis

from benchmarks.cluster import Cluster, wait_until
from benchmarks.soak.full_store import fill, small_disk
from benchmarks.soak.service import photo, saved, upload
from certmatch import Result
from certmatch.errors import CodedError
from certmatch.images import decode_image
from certmatch_app.overlay import draw_overlay
from certmatch_worker.jobs.quota import capacity_for
from certmatch_worker.jobs.store import StoreFull
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs
from tests.helpers import PLUG_INS_ONLY, body, ended, request_for, submit, under_way

MEGABYTE = 2**20


def queue(jobs, owner="me", size=0):
    return jobs.submit(request_for(**{"image_a": os.urandom(size)} if size else {}), owner).job.id


@pytest.mark.parametrize(("limit", "keys"), [(256, 1), (256, 2), (256, 7), (3, 2), (10, 40)])
def test_in_any_order_the_limit_holds_and_no_key_takes_anothers_part(limit, keys):
    owners, held, rng = [str(key) for key in range(keys)], Counter(), random.Random(0)
    for owner in rng.sample(owners, keys):
        while capacity_for(owner, held, limit, owners) > 0:
            held[owner] += 1
    assert held.total() == limit
    assert min(held.values()) >= limit // (2 * keys)
    assert len(held) >= min(keys, limit // 2 + 1)


@pytest.mark.parametrize(
    ("limit", "size", "accepted"),
    [({"max_queued_jobs": 8}, 0, [6, 2]), ({"max_stored_bytes": 9 * MEGABYTE}, MEGABYTE, [6, 2])],
    ids=["queue", "store"],
)
def test_one_key_cannot_fill_it_for_another(jobs, limit, size, accepted):
    vars(jobs.settings).update(limit, api_keys=["one", "two"])
    for owner, count in zip(jobs.settings.owners, accepted, strict=True):
        for _ in range(count):
            queue(jobs, owner, size)
        with pytest.raises(CodedError, match="this key's share"):
            queue(jobs, owner, size)


def test_a_photo_job_keeps_only_previews_and_its_overlay_is_the_same(embedded):
    store = open_jobs(Settings(data_dir=embedded.folder)).store
    files = {"image_a": saved(photo(3), "JPEG", quality=97)}
    before, reply = (
        store.usage().size.total(),
        upload(embedded.http, files, True, model="slow", samples=0, seed=1),
    )
    assert len(files["image_a"]) > MEGABYTE
    assert store.usage().size.total() - before < 2048 * MEGABYTE / 5000 / 2
    assert reply.json()["result"]["provenance"]["a"]["size"] == [2000, 1500]
    pictures = (
        embedded.http.get(f"{reply.headers['Location']}/overlay.png").content,
        draw_overlay(request_for(image_a=files["image_a"]), Result(**reply.json()["result"])),
    )
    stored, original = (np.asarray(decode_image(one), float) for one in pictures)
    assert np.abs(stored - original).mean() < 2


def test_a_database_that_cannot_grow_says_so_and_can_be_cleared(tmp_path):
    jobs = open_jobs(Settings(data_dir=tmp_path))
    first = queue(jobs, size=MEGABYTE)
    jobs.store.file.run(f"PRAGMA max_page_count = {jobs.store.file.run('PRAGMA page_count')[0][0] + 20}")
    with pytest.raises(StoreFull, match="disk is full"):
        queue(jobs, size=MEGABYTE)
    jobs.store.delete(first)
    assert {queue(jobs, size=MEGABYTE)} == jobs.store.unfinished_ids()


@pytest.mark.parametrize("jobs", ["redis"], indirect=True)
def test_a_large_job_that_did_not_fit_marks_the_store_as_full_only_for_a_while(jobs, monkeypatch):
    jobs.store.client.config_set("maxmemory", 8 * MEGABYTE)
    with pytest.raises(StoreFull):
        queue(jobs, size=5 * MEGABYTE)
    with pytest.raises(StoreFull):
        jobs.require_space()
    monkeypatch.setattr(
        "certmatch_worker.jobs.lifecycle.time", SimpleNamespace(time=lambda: time.time() + 60)
    )
    jobs.require_space()


def while_full(cluster, cause, running, waiting, doomed):
    refusal = cluster.http.post("/v1/jobs", json=body(model="slow"))
    assert (refusal.status_code, cause in refusal.json()["detail"]) == (503, True)
    assert cause in cluster.http.get("/readyz").json()["detail"]
    assert cluster.http.post(f"{running}/cancel").json()["status"] == "canceled"
    assert ended(cluster, waiting)["status"] == "succeeded"
    assert cluster.http.get(f"{waiting}/overlay.png").is_success
    assert cluster.http.delete(doomed).status_code == 204


def three_jobs(cluster):
    doomed = submit(cluster, model="slow", samples=0)
    under_way(cluster, running := submit(cluster, model="slow", samples=10**6))
    return running, submit(cluster, model="slow", samples=1500), doomed


def test_at_maxmemory_only_submits_fail_and_they_resume_by_themselves(distributed):
    server, jobs = (
        redis.Redis.from_url(distributed.redis_url),
        open_jobs(Settings(redis_url=distributed.redis_url)),
    )
    locations, workers = three_jobs(distributed), distributed.workers()
    unannounced = jobs.submit(request_for(model="absent", samples=0), "anonymous")
    server.config_set("maxmemory", 1)
    try:
        while_full(distributed, "maxmemory", *locations)
        # The workers are idle by now, and must be woken for it.
        runnable = unannounced.model_copy(update={"model": "slow"})
        jobs.store.update(unannounced.job.id, lambda _: runnable)
        assert ended(distributed, f"/v1/jobs/{unannounced.job.id}")["status"] == "succeeded"
    finally:
        server.config_set("maxmemory", 0)
    assert ended(distributed, submit(distributed, model="slow", samples=0))["status"] == "succeeded"
    assert (distributed.workers(), "maxmemory" in distributed.log()) == (workers, True)


@pytest.mark.slow
def test_a_service_starts_on_a_full_redis(tmp_path, redis_server):
    cluster = Cluster(tmp_path, 1, **PLUG_INS_ONLY)
    try:
        cluster.start("redis")
        job_id = (
            open_jobs(Settings(redis_url=cluster.redis_url))
            .submit(request_for(model="slow"), "anonymous")
            .job.id
        )
        redis.Redis.from_url(cluster.redis_url).config_set("maxmemory", 1)
        cluster.start("api")
        cluster.start("worker0")
        assert ended(cluster, f"/v1/jobs/{job_id}")["status"] == "succeeded"
    finally:
        cluster.__exit__()


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount a small disk")
def test_on_a_full_disk_only_submits_fail_even_after_a_restart(tmp_path):
    with small_disk(48 * MEGABYTE) as folder:
        cluster = Cluster(tmp_path, **PLUG_INS_ONLY)
        cluster.environment |= {"CERTMATCH_DATA_DIR": str(folder), "TMPDIR": str(folder)}
        with cluster:
            large = open_jobs(Settings(data_dir=folder)).submit(
                request_for(image_a=os.urandom(12 * MEGABYTE), model="absent"), "anonymous"
            )
            locations = three_jobs(cluster)
            fill(folder)
            while_full(cluster, "disk is full", *locations)
            assert "disk is full" in cluster.log()
            cluster.processes["api"].terminate()
            cluster.processes["api"].wait()
            fill(folder)
            cluster.start("api")
            wait_until(lambda: cluster.http.get(locations[1]).is_success)
            # Until the worker has imported its plug-ins, a submit is refused for that reason instead.
            wait_until(lambda: cluster.http.get("/v1/models").is_success)
            fill(folder)
            assert (
                "disk is full" in upload(cluster.http, {"image_a": saved(photo(2), "BMP")}).json()["detail"]
            )
            assert cluster.http.delete(f"/v1/jobs/{large.job.id}").status_code == 204
            assert ended(cluster, submit(cluster, model="slow", samples=0))["status"] == "succeeded"
            cluster.wait_ready()
