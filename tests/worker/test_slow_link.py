"""The timeout towards Redis bounds a stall, however long a transfer takes."""

import itertools
import os
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from certmatch.errors import CodedError
from certmatch_worker.jobs.store import StoreUnavailable
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs
from certmatch_worker.stores.redis_commit import Commit
from tests.helpers import LEFT, request_for

pytestmark = pytest.mark.parametrize("jobs", ["redis"], indirect=True)
BYTES_PER_SECOND = 50e6 / 8


class Link(socketserver.ThreadingTCPServer):
    """A relay to Redis at 50 Mbit/s, which stalls once it has carried `limit` bytes there."""

    daemon_threads, carried, limit = True, 0, float("inf")

    def finish_request(self, caller, _):
        with socket.create_connection(self.target) as server, suppress(OSError):
            threading.Thread(target=self.answer, args=(server, caller), daemon=True).start()
            while data := caller.recv(2**16):
                self.carried += len(data)
                time.sleep(len(data) / BYTES_PER_SECOND)
                if self.carried < self.limit:
                    server.sendall(data)

    def answer(self, server, caller):
        with suppress(OSError):
            while data := server.recv(2**16):
                caller.sendall(data)


@pytest.fixture
def link(jobs):
    with Link(("127.0.0.1", 0), None) as link:
        link.target = "127.0.0.1", urlsplit(jobs.store.url).port
        link.jobs = open_jobs(Settings(redis_url=f"redis://127.0.0.1:{link.server_address[1]}/0"))
        threading.Thread(target=link.serve_forever, daemon=True).start()
        yield link
        link.shutdown()


def large_request(megabytes):
    return request_for(image_a=LEFT.read_bytes() + os.urandom(megabytes * 2**20))


def staged(jobs):
    return jobs.store.client.keys("certmatch:staged:*")


def test_a_large_job_is_sent_once_and_lands_while_others_keep_coming(jobs, link):
    request = large_request(20)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(link.jobs.submit, request, "me")
        for _ in range(90):
            if not sending.done():
                jobs.submit(request_for(), "other")
                time.sleep(0.1)
        record = sending.result(0)
    assert jobs.request(record) == request and link.carried < 22 * 2**20
    assert jobs.store.client.ttl(f"certmatch:image:{record.images['a']}") == -1 and not staged(jobs)
    assert jobs.store.usage().size["me"] > 20 * 2**20
    jobs.store.delete(link.jobs.submit(request, "me").job.id)
    assert link.carried < 22 * 2**20  # what Redis holds is not sent again
    jobs.store.delete(record.job.id)
    assert not jobs.store.usage().size["me"]


def test_a_large_result_stays_for_good(jobs, link):
    job_id, result = jobs.submit(request_for(), "me").job.id, os.urandom(3 * 2**20)
    link.jobs.store.update(job_id, lambda record: record, {"result": result})
    assert jobs.store.blob(job_id, "result") == result
    assert jobs.store.client.ttl(f"certmatch:result:{job_id}") == -1 and not staged(jobs)


def test_a_stall_is_an_outage_that_leaves_only_what_expires(jobs, link):
    link.limit = 2**20
    with pytest.raises(StoreUnavailable, match="Timeout"):
        link.jobs.submit(large_request(3), "me")
    assert not jobs.store.unfinished() and [jobs.store.client.ttl(key) > 0 for key in staged(jobs)] == [True]


def test_a_job_that_loses_the_last_place_while_it_is_sent_leaves_nothing(jobs, link):
    link.jobs.settings.max_queued_jobs = 1
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(link.jobs.submit, large_request(6), "me")
        while not staged(jobs) and not sending.done():
            time.sleep(0.01)
        jobs.submit(request_for(), "me")
        with pytest.raises(CodedError, match="queue"):
            sending.result()
    assert not staged(jobs)


def test_an_image_that_goes_while_a_job_counts_on_it_is_sent_after_all(jobs, monkeypatch):
    earlier = [jobs.submit(request := large_request(1), "me").job.id]
    monkeypatch.setattr(jobs.store, "require_space", lambda _: earlier and jobs.store.delete(earlier.pop()))
    assert jobs.request(jobs.submit(request, "me")) == request


def test_a_piece_that_redis_lost_leaves_no_hole(jobs):
    client, count = jobs.store.client, itertools.count()

    def losing_the_second(*words):
        return 1 if next(count) == 1 else client.eval(*words)

    with pytest.raises(StoreUnavailable):
        Commit(SimpleNamespace(eval=losing_the_second)).set("value", bytes(2**21)).run()
    assert not client.exists("value")


def test_nothing_is_written_if_redis_has_lost_a_staged_value(jobs):
    client = jobs.store.client
    with Commit(client) as commit, pytest.raises(StoreUnavailable, match="is gone"):
        commit.add("SET", "first", 1).set("second", bytes(2**20))
        client.delete(*staged(jobs))
        commit.run()
    assert not client.exists("first", "second")
