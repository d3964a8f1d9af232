import asyncio
import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.cluster import wait_until
from benchmarks.soak.service import FILES, WAIT
from certmatch_app.api.job_waiters import JobWaiters
from certmatch_worker.processes.fleet import Fleet
from tests.helpers import (
    MATCHERS,
    POINTS_A,
    TRUTH,
    body,
    ended,
    in_process,
    request_for,
    result_in,
    submit,
    under_way,
)


def job_ids(cluster):
    return [job["id"] for job in cluster.http.get("/v1/jobs?limit=200").json()["jobs"]]


@pytest.mark.parametrize(
    "left_out", [("b",), pytest.param(("a", "b"), marks=pytest.mark.slow)], ids=["transferred", "found"]
)
def test_keypoints_may_be_left_out_in_both_ways_of_running(service, engine, left_out):
    options, points = {"model": "auto", "seed": 7, "samples": 20}, {f"points_{key}": None for key in left_out}
    files = {name: file for name, file in FILES.items() if name.removeprefix("keypoints_") not in left_out}
    expected = in_process(engine, **options, **points)
    assert expected["provenance"]["model"] == "scene" and (expected["matches"] or expected["transferred"])
    for reply in (
        service.http.post("/v1/jobs", json=body(**options, **points), headers=WAIT),
        service.http.post(
            "/v1/jobs/upload", files=files, data={"options": json.dumps(options)}, headers=WAIT
        ),
    ):
        assert result_in(reply.json()) == expected


def test_json_and_upload_give_the_in_process_result_in_both_ways_of_running(service, engine):
    options = {"seed": 7, "noise": {"sigma": 10}}
    expected = in_process(engine, **options)
    assert 0 < expected["certificate"]["count"] < 1000
    for reply in (
        service.http.post("/v1/jobs", json=body(**options), headers=WAIT),
        service.http.post(
            "/v1/jobs/upload", files=FILES, data={"options": json.dumps(options)}, headers=WAIT
        ),
    ):
        assert (reply.status_code, result_in(reply.json())) == (202, expected)
        assert service.http.get(reply.headers["Location"]).json() == reply.json()


@pytest.mark.parametrize("model", MATCHERS)
def test_every_matcher_is_listed_and_certifies_the_example(embedded, model):
    assert model in [one["name"] for one in embedded.http.get("/v1/models").json()["models"]]
    result = ended(embedded, submit(embedded, model=model, samples=60, noise={"sigma": 0.5}))["result"]
    assert ([match["b"] for match in result["matches"]], result["certificate"]["certified"]) == (TRUTH, True)


def test_the_openapi_example_works(embedded):
    operation = embedded.http.get("/openapi.json").json()["paths"]["/v1/jobs"]["post"]
    example = operation["requestBody"]["content"]["application/json"]["example"]
    assert embedded.http.post("/v1/jobs", json=example, headers=WAIT).json()["result"]["certificate"][
        "certified"
    ]


@pytest.mark.slow
def test_a_pixel_job_shows_progress_holds_up_no_other_and_cancels(service):
    location = submit(service, noise={"on": "pixels"}, samples=10_000)
    assert under_way(service, location)["progress"]["total"] == 11_000
    assert ended(service, submit(service, samples=20))["status"] == "succeeded"
    assert service.http.get(location, headers={"Prefer": "wait=0.1"}).json()["status"] == "running"
    assert service.http.get(f"{location}/overlay.png").status_code == 409
    assert service.http.post(f"{location}/cancel").json()["status"] == "canceled"


def test_listing_pages_newest_first_and_delete_removes(service):
    locations = [submit(service, samples=0) for _ in range(3)]
    first = service.http.get("/v1/jobs?limit=2").json()
    second = service.http.get("/v1/jobs", params={"limit": 1, "cursor": first["next"]}).json()
    assert [f"/v1/jobs/{job['id']}" for job in first["jobs"] + second["jobs"]] == locations[::-1]
    assert service.http.delete(locations[0]).status_code == 204
    assert service.http.get(locations[0]).status_code == 404


def test_an_idempotency_key_gives_one_job_and_refuses_another_body(service):
    def post(seed):
        return service.http.post(
            "/v1/jobs", json=body(samples=0, seed=seed), headers={"Idempotency-Key": "once"}
        )

    with ThreadPoolExecutor(6) as pool:
        assert len({reply.json()["id"] for reply in pool.map(post, [None] * 6)}) == 1
    assert (post(1).status_code, post(1).json()["field"]) == (422, "Idempotency-Key")


def test_a_matcher_that_raises_fails_its_job_and_shows_in_metrics_and_logs(service):
    job = ended(service, submit(service, model="raising"))
    assert (job["status"], job["error"]["code"]) == ("failed", "job_crashed")
    assert job["error"]["message"] == "RuntimeError: the licence server is down"
    ended(service, submit(service, samples=20))
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    samples = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert samples["certmatch_jobs_total", "failed"] == 1
    assert samples["certmatch_samples_per_second", "keypoints"] > 0
    lines = [json.loads(line) for line in service.log().splitlines() if job["id"] in line]
    assert {"job queued", "job running", "job failed"} <= {line["event"] for line in lines}


def many_points(count):
    return {key: body()[key] | {"keypoints": [[5 + i / 2, 9] for i in range(count)]} for key in "ab"}


def side(**changes):
    return {"a": body()["a"] | changes}


@pytest.mark.parametrize(
    ("change", "field", "code", "cause"),
    [
        (side(image=base64.b64encode(b"text").decode()), "a.image", "unknown_image_format", "not an image"),
        (
            side(image=base64.b64encode(FILES["image_a"][:9000]).decode()),
            "a.image",
            "damaged_image",
            "cannot be decoded",
        ),
        (side(image="https://example.com/a.jpg"), "a.image", "invalid_value", "fetches no URLs"),
        (side(keypoints=[[1, 2], [float("nan"), 2]]), "a.keypoints.1.0", "invalid_value", "finite"),
        (side(keypoints=[[1, 2], [2, float("inf")]]), "a.keypoints.1.1", "invalid_value", "finite"),
        (
            side(keypoints=[[1, 2], None, [999, 2]]),
            "a.keypoints.2",
            "point_outside_image",
            "outside the 370 x 250 image",
        ),
        (side(keypoints=[[1, 2], None]), "a.keypoints", "too_few_points", "at least 2"),
        (side(keypoints=[[0.1, 0.2], [0.5, 0.9]]), "a.keypoints", "normalised_points", "[0, 1]"),
        (
            side(keypoints=[point[::-1] for point in POINTS_A]),
            "a.keypoints.2",
            "point_outside_image",
            "swapped",
        ),
        (side(keypoints=[[5, 5]] * 513), "a.keypoints", "too_many_points", "limit of 512"),
        (side(keypoints=[[5, 5]] * 65) | {"model": "rrwm"}, "a.keypoints", "too_many_points", "limit of 64"),
        (side(labels=["x"]), "a.labels", "wrong_length", "length is 1, for 10"),
        (side(labels=["x" * 201] * 10), "a.labels.0", "over_limit", "200 characters"),
        (side(box=[200, 100, 50, 50]), "a.box", "inverted_box", "x0 < x1"),
        ({"samples": 9}, "samples", "too_few_samples", "`samples` to 10 or more"),
        ({"samples": 10**6 + 1}, "samples", "too_many_samples", "limit"),
        ({"samples": 10_001, "noise": {"on": "pixels"}}, "samples", "too_many_samples", "limit"),
        ({"noise": {"correlation": 0.5}}, "noise.correlation", "invalid_value", "less than 0.5"),
        ({"noise": {"on": "pixels"}, "model": "patches"}, "noise.on", "unsupported_by_model", "pixel noise"),
        (
            {"allow_unmatched": True, "model": "sm"},
            "allow_unmatched",
            "unsupported_by_model",
            "smaller side unmatched",
        ),
        ({"model": "models/weights/otgm.safetensors"}, "model", "unknown_model", "no model is named"),
        ({"model": "tests.plug_ins:Identity"}, "model", "unknown_model", "no model is named"),
        ({"noise": {"on": "pixels"}, "model": "sizeless"}, "noise.on", "unsupported_by_model", "`crop_size`"),
        (
            many_points(64) | {"model": "rrwm", "samples": 10**6},
            "samples",
            "too_slow",
            "days on the present workers",
        ),
        (
            many_points(512) | {"samples": 10**6, "selection_samples": 10**6},
            "samples",
            "too_slow",
            "would fit",
        ),
        ({"sigma": 3}, "sigma", "unknown_field", "no such field"),
    ],
)
def test_bad_input_names_its_field_and_cause_and_makes_no_job(embedded, change, field, code, cause):
    before = job_ids(embedded)
    reply = embedded.http.post("/v1/jobs", content=json.dumps(body() | change))
    assert (reply.status_code, reply.headers["Content-Type"]) == (422, "application/problem+json")
    assert [reply.json()[key] for key in ("field", "code", "type")] == [field, code, f"urn:certmatch:{code}"]
    assert cause in reply.json()["detail"]
    assert job_ids(embedded) == before


@pytest.mark.parametrize(
    ("sent", "status", "field"),
    [
        ({"files": FILES, "data": {"samples": "50"}}, 422, "samples"),
        ({"files": [*FILES.items(), ("image_a", b"")]}, 422, "image_a"),
        ({"files": {"image_a": FILES["image_a"]}}, 422, "image_b"),
        ({"files": {"image_a": FILES["image_a"]}, "data": {"image_b": "right.jpg"}}, 422, "image_b"),
        ({"json": {}}, 422, "image_a"),
        ({"content": b"text", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, 400, "body"),
    ],
)
def test_a_faulty_upload_is_refused_by_its_field(embedded, sent, status, field):
    reply = embedded.http.post("/v1/jobs/upload", **sent)
    assert (reply.status_code, reply.json()["field"]) == (status, field)


def test_without_keys_another_site_can_neither_read_nor_submit(embedded):
    before, port = job_ids(embedded), embedded.url.rpartition(":")[2]
    assert embedded.http.get("/v1/jobs", headers={"Host": f"site.example:{port}"}).status_code == 403
    reply = embedded.http.post("/v1/jobs/upload", files=FILES, headers={"Origin": "https://site.example"})
    assert (reply.status_code, "CERTMATCH_ALLOWED_HOSTS" in reply.json()["detail"]) == (403, True)
    assert job_ids(embedded) == before


def test_word_of_an_end_wakes_those_who_wait(jobs):
    endings, fleet = JobWaiters(), Fleet(jobs)
    fleet.workers.listen(endings.note)
    first, second = (jobs.submit(request_for(model="none", seed=seed), "me").job.id for seed in (1, 2))

    async def wait():
        with endings.of(first) as one, endings.of(first) as other, endings.of(second) as unrelated:
            jobs.cancel(first)
            await asyncio.wait_for(asyncio.gather(one.wait(), other.wait()), 20)
            assert not unrelated.is_set()

    try:
        if jobs.settings.redis_url:
            wait_until(jobs.store.client.pubsub_channels)
        asyncio.run(wait())
    finally:
        fleet.close()
