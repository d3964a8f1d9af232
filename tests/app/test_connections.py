"""Callers who stall or leave, on an API with few files to spare and no worker."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from benchmarks.cluster import Cluster, wait_until
from benchmarks.soak.inputs import kilobytes
from benchmarks.soak.service import api_processes, bearer, head, opened
from certmatch import Result
from certmatch_app.api import traffic
from certmatch_worker.engine.registry import ModelRegistry
from certmatch_worker.jobs.workers import WorkerRecord
from certmatch_worker.settings import Settings, owner_of
from certmatch_worker.stores import open_jobs
from tests.helpers import body, request_for, submit
from tests.releases.recorded import recorded_results

SILENCE, MEGABYTE = 1.5, 2**20
FLOOD = bearer("flood")


@pytest.fixture(scope="module")
def api(tmp_path_factory, redis_server):
    cluster = Cluster(tmp_path_factory.mktemp("api"), 1, api_keys="flood,quiet", max_silence_seconds=SILENCE)
    del cluster.commands["worker0"]
    cluster.commands["api"] = ["sh", "-c", 'ulimit -n 400; exec "$@"', "sh", *cluster.commands["api"]]
    cluster.http.headers.update(bearer("quiet"))
    cluster.start("redis")
    (registry := ModelRegistry(Settings())).read("otgm")
    cluster.jobs = open_jobs(Settings(redis_url=cluster.redis_url))
    absent = WorkerRecord(
        id="absent",
        lane="keypoints",
        models=registry.offered().models,
        state="ready",
        alive_until=1e12,
    )
    cluster.jobs.store.put_worker(absent)
    try:
        cluster.start("api")
        cluster.wait_ready()
        yield cluster
    finally:
        cluster.__exit__()


def rest_of(connection):
    """All that comes until the service hangs up."""
    received = b""
    with connection, suppress(ConnectionError):
        while piece := connection.recv(MEGABYTE):
            received += piece
    return received


@pytest.mark.slow
def test_more_unfinished_requests_than_there_are_files_silence_nothing_and_are_dropped(api):
    connections = [opened(api.url, b"GET /healthz HT" * (number % 2)) for number in range(450)]
    assert api.http.get("/healthz").is_success
    assert {rest_of(one) for one in connections} == {b""}
    assert "Too many open files" not in api.log()


@pytest.mark.parametrize("key", ["flood", "wrong"])
def test_a_body_that_trickles_is_cut_off(api, key):
    connection = opened(api.url, head("POST", "/v1/jobs", Content_Length=10_000, **bearer(key)))
    with connection, pytest.raises(ConnectionError):
        for _ in range(600):
            connection.sendall(b" ")
            time.sleep(0.1)


def test_a_refused_body_is_dropped_at_a_bounded_pace_and_a_small_one_keeps_its_connection(api):
    start = head("POST", "/v1/jobs", Content_Length=80 * MEGABYTE, **bearer("wrong"))
    with opened(api.url, start) as connection, pytest.raises(ConnectionError):
        connection.sendall(bytes(80 * MEGABYTE))  # which would outlast a silence
    assert api.http.post("/v1/jobs", content=bytes(MEGABYTE), headers=bearer("wrong")).status_code == 401
    assert api.http.get("/v1/jobs").is_success


@pytest.mark.slow
def test_uploads_that_stop_short_hold_bounded_memory_and_let_others_by(api):
    content, before = bytes(80 * MEGABYTE - 1), kilobytes(api_processes(api)[:1], "VmRSS")

    def stall(_):
        connection = opened(api.url, head("POST", "/v1/jobs", Content_Length=len(content) + 1, **FLOOD))
        with suppress(ConnectionError):
            connection.sendall(content)
        return connection.recv(12)[-3:], connection.close()

    with ThreadPoolExecutor(12) as pool:
        stalled = pool.map(stall, range(12))
        wait_until(lambda: kilobytes(api_processes(api)[:1], "VmRSS") > before + 100_000)
        for key in ("flood", "quiet"):
            assert api.http.post("/v1/jobs", json=body(), headers=bearer(key)).status_code == 202
        assert {status for status, _ in stalled} == {b"408", b"429"}
    assert kilobytes(api_processes(api)[:1], "VmHWM") < before + 400_000


def test_more_large_bodies_than_fit_at_once_all_arrive_in_turn(monkeypatch):
    monkeypatch.setattr(traffic, "LEAST_IN_FLIGHT", 0)
    settings = Settings(max_body_bytes=4 * MEGABYTE, max_silence_seconds=30, api_keys=list("abcdefgh"))
    shared, held, (ours, theirs, *_) = traffic.Traffic(settings, 100), [], settings.owners
    shared.rate_limit.excess = lambda _: 0

    async def send(owner, pieces, then):
        async def stream():
            for _ in range(pieces):
                yield bytes(MEGABYTE // 2)
                held.append(shared._bytes.total())
                await asyncio.sleep(0)
            await asyncio.sleep(then)

        async with shared.body(SimpleNamespace(stream=stream, headers={}), owner) as received:
            return len(received.content)

    async def beside_a_key_that_stalls():
        stalled = [asyncio.create_task(send(theirs, 8, 1000)) for _ in range(10)]
        await asyncio.sleep(0.05)
        sizes = await asyncio.gather(*(send(ours, 8, 0) for _ in range(3)), return_exceptions=True)
        return sizes, [one.cancel() for one in stalled]

    assert asyncio.run(beside_a_key_that_stalls())[0] == [4 * MEGABYTE] * 3
    assert max(held) <= 12 * MEGABYTE
    assert (shared._bytes.total(), shared._passes) == (0, {})


@pytest.mark.slow
def test_long_polls_fill_only_their_keys_share_and_end_with_their_callers(api):
    location = api.http.post("/v1/jobs", json=body(), headers=FLOOD).headers["Location"]
    with ExitStack() as polls:
        for _ in range(120):
            polls.enter_context(opened(api.url, head("GET", location, Prefer="wait=300", **FLOOD)))
        wait_until(lambda: api.http.get(location, headers=FLOOD).status_code == 429, 20)
        submit(api)
    wait_until(lambda: api.http.get(location, headers=FLOOD).is_success, 20)


def test_a_wait_may_last_longer_than_a_silence_and_ends_with_its_job(api):
    location = submit(api)
    with opened(api.url, head("GET", location, Prefer="wait=300", **bearer("quiet"))) as poll:
        time.sleep(1.2 * SILENCE)
        api.http.delete(location)
        assert poll.recv(12).endswith(b"404")


def test_a_large_reply_comes_whole_unless_it_is_not_read(api):
    result = Result(**recorded_results()["default"] | {"warnings": ["x" * 12 * MEGABYTE]})
    job_id = api.jobs.submit(request_for(), owner_of(b"quiet")).job.id
    api.jobs.succeed(api.jobs.claim(job_id, "keypoints", {"otgm": {}}), result)
    assert Result(**api.http.get(f"/v1/jobs/{job_id}").json()["result"]) == result
    reader = opened(api.url, b"")
    reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    reader.sendall(head("GET", f"/v1/jobs/{job_id}", **bearer("quiet")))
    (process, *_), port = api_processes(api), reader.getsockname()[1]
    reader.recv(1)
    wait_until(lambda: port not in [one.raddr.port for one in process.net_connections() if one.raddr], 30)
    assert len(rest_of(reader)) < 12 * MEGABYTE
