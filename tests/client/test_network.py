"""The two clients, where the service or the way to it is at fault."""

import asyncio
import pickle
import socket
import ssl
import threading
import time
import traceback
import tracemalloc
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import trustme

from benchmarks.cluster import EXAMPLE_FILES, free_port
from certmatch import InputError, Result, ServiceError
from certmatch.http import calls
from tests.client.clients import REMOTE, Recording
from tests.helpers import POINTS_A, POINTS_B
from tests.releases.recorded import recorded_results

KEY = "very-secret-key"
JOB = {"id": "1", "status": "succeeded", "progress": {"done": 0, "total": 0}, "created_at": 0}


@pytest.fixture(params=REMOTE.values(), ids=REMOTE)
def remote(request):
    return request.param


@pytest.fixture
def nowhere():
    return f"http://127.0.0.1:{free_port()}"


def finished(request=None):
    return httpx.Response(202, json=JOB | {"result": recorded_results()["no samples"]})


def refusing(request):
    raise httpx.ConnectError("refused")


def test_a_timeout_holds_through_retries(remote, nowhere, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(calls, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: asyncio.to_thread(time.sleep, seconds))
    with remote(nowhere, transport=Recording(refusing)) as client, pytest.raises(TimeoutError) as failure:
        client.wait("1", timeout=1)
    assert clock[0] == pytest.approx(1) and "cannot reach" in str(pickle.loads(pickle.dumps(failure.value)))
    assert isinstance(failure.value, ServiceError)


def test_a_timeout_holds_against_a_server_that_says_nothing(remote):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        remote(f"http://127.0.0.1:{silent.getsockname()[1]}") as client,
        pytest.raises(TimeoutError, match="did not answer within 0.05 s"),
    ):
        client.wait("1", timeout=0.05)


@pytest.mark.parametrize("fault", [refusing, lambda _: httpx.Response(503), lambda _: httpx.Response(401)])
def test_an_outage_stops_a_batch_once_and_keeps_what_ended(remote, nowhere, fault):
    pairs = [(bytes([number]), POINTS_A, bytes([0, number]), POINTS_B) for number in range(50)]
    wire = Recording(lambda request: finished() if len(wire.requests) <= 3 else fault(request))
    with remote(nowhere, retry_seconds=0, transport=wire) as client:
        outcomes = client.certify_many(iter(pairs), 2)
        assert (len(outcomes), sum(isinstance(one, Result) for one in outcomes)) == (50, 3)
        assert len(wire.requests) <= 5 and isinstance(outcomes[-1], ServiceError)
        with pytest.raises(ServiceError):
            next(client.certify_each(pairs))


@pytest.mark.slow
@pytest.mark.parametrize("count", [300, pytest.param(2500, marks=pytest.mark.slow)])
def test_memory_stays_flat(remote, nowhere, count):
    pairs = ((number.to_bytes(20_000), POINTS_A, b"b", POINTS_B) for number in range(count))
    transport = httpx.MockTransport(
        lambda request: finished() if "jobs" in request.url.path else httpx.Response(404)
    )
    with remote(nowhere, transport=transport) as client:
        tracemalloc.start()
        held = [
            tracemalloc.get_traced_memory()[0]
            for _, outcome in client.certify_each(pairs)
            if isinstance(outcome, Result)
        ]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert len(held) == count and peak < 5 * 2**20
    if count > 2000:  # the client remembers the latest thousand images
        assert min(held[-200:]) - min(held[-1200:-1000]) < 1000 * 250


def test_space_around_a_key_is_dropped(remote, nowhere):
    with remote(nowhere, f" {KEY}\r\n", transport=(wire := Recording(finished))) as client:
        client.get("1")
    assert wire.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def raising(request):
    raise KeyError(request.headers["Authorization"])


@pytest.mark.parametrize(
    "answer",
    [
        raising,
        refusing,
        lambda request: httpx.Response(500, text=request.headers["Authorization"]),
        lambda request: httpx.Response(200, text=request.headers["Authorization"]),
        lambda request: httpx.Response(422, headers={"Content-Type": "application/problem+json"}, text="{"),
        lambda request: httpx.Response(302, headers={"Location": "/login"}),
    ],
)
def test_only_service_errors_escape_and_they_hold_no_secret(remote, nowhere, answer):
    for url in (nowhere, nowhere.replace("//", f"//user:{KEY}@")):
        with (
            remote(url, KEY, 0, transport=Recording(answer)) as client,
            pytest.raises(ServiceError) as failure,
        ):
            client.certify(*EXAMPLE_FILES)
        assert KEY not in "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize(
    "wrong",
    [
        {"api_key": f"{KEY}\nmore"},
        {"proxy": f"ftp://me:{KEY}@host"},
        {"verify": "nowhere.pem"},
        {"url": f"http://me:{KEY}@host:x"},
    ],
)
def test_a_wrong_argument_is_named_and_not_quoted(remote, wrong):
    with pytest.raises(InputError) as failure:
        remote(**wrong)
    assert [failure.value.field] == [*wrong] and KEY not in "".join(traceback.format_exception(failure.value))


def test_a_proxy_is_used(remote, nowhere):
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        def do_DELETE(self):
            asked.append(self.path)
            self.send_response(204)
            self.end_headers()

    with (
        HTTPServer(("127.0.0.1", 0), Proxy) as proxy,
        remote(nowhere, proxy=f"http://127.0.0.1:{proxy.server_port}") as client,
    ):
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        client.delete("1")
    assert asked == [f"{nowhere}/v1/jobs/1"]


def test_a_private_ca_is_trusted_only_when_it_is_named(remote, tmp_path):
    class Empty(BaseHTTPRequestHandler):
        def do_DELETE(self):
            self.send_response(204)
            self.end_headers()

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HTTPServer(("127.0.0.1", 0), Empty) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        with remote(url) as client, pytest.raises(ServiceError, match="CERTIFICATE_VERIFY_FAILED"):
            client.delete("1")
        with remote(url, verify=tmp_path / "ca.pem") as client:
            client.delete("1")
        server.shutdown()


def test_a_queue_that_is_full_of_the_batchs_own_jobs_is_waited_out(remote, nowhere):
    def answer(request):
        submits = len(wire.to("POST", "/v1/jobs"))
        if request.method == "POST" and submits in (2, 3):
            return httpx.Response(429)
        return finished() if submits > 3 else httpx.Response(200, json=JOB | {"status": "running"})

    async def in_turn(request):
        await asyncio.sleep(0.01)
        return wire._answer(request)

    wire = Recording(answer)
    wire.handle_async_request = in_turn
    with remote(nowhere, retry_seconds=0.15, transport=wire) as client:
        outcomes = client.certify_many([(b"a", b"b"), (b"c", b"d")])
    assert [*map(type, outcomes)] == [Result] * 2


def test_an_outage_is_raised_while_an_async_source_waits(nowhere):
    async def pairs():
        yield EXAMPLE_FILES
        await asyncio.Event().wait()

    with (
        REMOTE["async"](nowhere, retry_seconds=0) as client,
        pytest.raises(ServiceError, match="cannot reach"),
    ):
        next(client.certify_each(pairs()))
