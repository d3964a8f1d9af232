"""One suite, for `Client`, `AsyncClient` and `Local`."""

import asyncio
import gc
import inspect
import tracemalloc

import httpx
import numpy as np
import pytest
from PIL import Image

from benchmarks.cluster import EXAMPLE_FILES
from certmatch import AsyncClient, Client, InputError, Local, Result, ServiceError
from tests.client.clients import REMOTE, Recording
from tests.helpers import LEFT, POINTS_A, POINTS_B, RIGHT, TRUTH, partners, request_for

PAIR = dict(zip(("image_a", "keypoints_a", "image_b", "keypoints_b"), EXAMPLE_FILES, strict=True))
QUICK = {"model": "otgm", "samples": 0, "seed": 7}
ENDLESS = {"model": "slow", "samples": 10**6, "seed": 1}


@pytest.fixture(params=["sync", "async", "local"])
def client(request, embedded, engine):
    if request.param == "local":
        (local := Local())._engine = engine  # whose models are loaded
        yield local
    else:
        with REMOTE[request.param](embedded.url) as client:
            yield client


@pytest.fixture(params=REMOTE.values(), ids=REMOTE)
def remote(request):
    return request.param


def open_jobs(service):
    return [job for job in service.http.get("/v1/jobs?limit=20").json()["jobs"] if not job["finished_at"]]


@pytest.mark.parametrize("method", ["certify", "certify_many", "certify_each"])
def test_they_take_the_same_arguments(method):
    def arguments(client):
        return [
            (one.name, one.kind, one.default)
            for one in inspect.signature(getattr(client, method)).parameters.values()
        ]

    assert arguments(Client) == arguments(AsyncClient) == arguments(Local)


def test_a_seed_gives_one_result_which_knows_its_job(client, engine):
    options = {"model": "otgm", "seed": 7, "samples": 100, "noise": {"sigma": 10}, "metadata": {"row": "7"}}
    result = client.certify(*EXAMPLE_FILES, **options)
    assert (result, result.metadata) == (engine.run(request_for(**options)), {"row": "7"})
    assert result != engine.run(request_for(**options | {"seed": 8}))
    assert (
        result.job_id is None
        if isinstance(client, Local)
        else client.get(result.job_id).metadata == {"row": "7"}
    )


def test_each_pair_has_its_own_options_and_fails_alone(client):
    boxed = PAIR | {"a": {"box": [0, 20, 370, 250]}, "metadata": {"row": "2"}}
    pairs = [
        (LEFT, [[1, 2], [999, 2]], RIGHT, POINTS_B),
        EXAMPLE_FILES,
        boxed,
        ("gone.jpg", RIGHT),
        (5, 6),
        LEFT,
    ]
    options = {"a": {"labels": list("abcdefghij")}, "metadata": {"run": "1"}}
    bad, plain, own, *others = client.certify_many(iter(pairs), **QUICK, **options)
    assert (type(bad), bad.field, partners(plain)) == (InputError, "a.labels", TRUTH)
    assert [one.provenance.a.box for one in (plain, own)] == [(0, 0, 370, 250), (0, 20, 370, 250)]
    assert (own.matches[0].label_a, own.metadata) == ("a", {"run": "1", "row": "2"})
    assert [*map(type, others)] == [FileNotFoundError, InputError, InputError]


def test_pairs_are_read_lazily_and_may_share_a_buffer(client):
    frame, taken = np.array(Image.open(RIGHT)), []

    def pairs():
        while True:
            frame[0, 0] = len(taken)
            taken.append(True)
            yield LEFT, POINTS_A, frame, POINTS_B

    outcomes = client.certify_each(pairs(), 2, **QUICK | {"model": "slow"})
    ended = dict(next(outcomes) for _ in range(3))
    outcomes.close()
    assert len(taken) <= 5 and len({one.provenance.b.image_sha256 for one in ended.values()}) == 3


def test_failed_pairs_hold_no_images(client):
    tracemalloc.start()
    pairs = ((bytes([number]) * 2**20, POINTS_A, RIGHT, POINTS_B) for number in range(12))
    errors = client.certify_many(pairs, **QUICK)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert {one.field for one in errors} == {"a.image"} and held < 4 * 2**20


def test_a_timeout_stops_the_job(client, embedded):
    with pytest.raises(TimeoutError):
        client.certify(*EXAMPLE_FILES, timeout=0.3, **ENDLESS)
    late, good = client.certify_many([PAIR | ENDLESS, PAIR], 1, timeout=0.3, **QUICK | {"model": "slow"})
    assert (type(late), open_jobs(embedded)) == (TimeoutError, []) and isinstance(good, Result | TimeoutError)


def test_results_come_as_they_end_and_leaving_cancels_the_rest(remote, embedded):
    with remote(embedded.url) as client:
        outcomes = client.certify_each([PAIR | ENDLESS, PAIR], **QUICK)
        assert next(outcomes)[0] == 1
        outcomes.close()
    assert open_jobs(embedded) == []


def test_a_template_is_sent_once_and_deleted_after(remote, embedded):
    pairs = [(LEFT, POINTS_A, RIGHT.read_bytes() + bytes(number), POINTS_B) for number in range(5)]
    with remote(embedded.url, transport=(wire := Recording())) as client:
        results = client.certify_many(pairs, **QUICK)
        assert (
            sum(len(one.content) for one in wire.requests) < LEFT.stat().st_size + 5.2 * RIGHT.stat().st_size
        )
        assert results[0] == client.certify(*EXAMPLE_FILES, **QUICK)
    (deletion,) = wire.to("DELETE", "/v1/images/")
    assert embedded.http.get(deletion.url.path).status_code == 404


@pytest.mark.parametrize(
    "answer",
    [
        {"status_code": 404},
        {"status_code": 429},
        {"status_code": 201, "json": {"id": "gone", "size": [1, 1], "expires_at": 0}},
    ],
    ids=["refused", "store full", "expired"],
)
def test_an_image_that_is_not_stored_goes_with_its_job(embedded, answer):
    wire = Recording(lambda request: httpx.Response(**answer) if request.url.path == "/v1/images" else None)
    with Client(embedded.url, transport=wire) as client:
        assert [*map(partners, client.certify_many([EXAMPLE_FILES] * 2, **QUICK))] == [TRUTH] * 2


def test_an_async_source_may_wait_for_results_and_a_canceled_call_cancels_its_job(embedded):
    async def run():
        answered, indices = asyncio.Event(), []

        async def pairs():
            yield PAIR
            await answered.wait()
            yield PAIR

        async with AsyncClient(embedded.url) as client:
            async for index, _ in client.certify_each(pairs(), **QUICK):
                indices.append(index)
                answered.set()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.certify(*EXAMPLE_FILES, **ENDLESS), 0.3)
        return indices

    assert (asyncio.run(asyncio.wait_for(run(), 60)), open_jobs(embedded)) == ([0, 1], [])


def test_a_failed_job_is_a_service_error(engine):
    (local := Local())._engine = engine
    assert isinstance(local.certify_many([PAIR], model="raising")[0], ServiceError)
    with pytest.raises(InputError, match="webhook: this needs a service"):
        local.certify(**PAIR, webhook="http://127.0.0.1/")
