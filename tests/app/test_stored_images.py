import json
import time
from functools import partial

import pytest

from benchmarks.soak.service import FILES, WAIT
from certmatch import InputError
from certmatch.errors import CodedError
from certmatch.request import Template
from certmatch_app.sandbox.tasks import Submission, check_submission
from tests.helpers import TRUTH, body, request_for

IMAGE = FILES["image_a"]


def with_id(image_id):
    return body(samples=0) | {"a": {"image_id": image_id, "keypoints": body()["a"]["keypoints"]}}


def test_an_id_stands_for_its_image_until_it_is_deleted(service):
    reply = service.http.post("/v1/images", content=IMAGE)
    stored, once = reply.json(), WAIT | {"Idempotency-Key": "stored"}
    assert (reply.status_code, stored["size"]) == (201, [370, 250])
    assert service.http.get(reply.headers["Location"]).json() == stored
    files = {name: FILES[name] for name in FILES if name != "image_a"}
    options = json.dumps({"a": {"image_id": stored["id"]}, "samples": 0, "seed": 7})
    jobs = [
        service.http.post("/v1/jobs", json=with_id(stored["id"]), headers=once).json(),
        service.http.post("/v1/jobs/upload", files=files, data={"options": options}, headers=WAIT).json(),
        service.http.post("/v1/jobs", json=body(samples=0), headers=WAIT).json(),
    ]
    by_json, by_form, inline = (job["result"] | {"job_id": None, "readings": {}} for job in jobs)
    assert by_json == by_form == inline and [match["b"] for match in inline["matches"]] == TRUTH

    assert [service.http.delete(reply.headers["Location"]).status_code for _ in "12"] == [204, 404]
    assert service.http.post("/v1/jobs", json=with_id(stored["id"])).json()["field"] == "a.image_id"
    assert service.http.post("/v1/jobs", json=with_id(stored["id"]), headers=once).json() == jobs[0]
    assert service.http.get(f"/v1/jobs/{jobs[0]['id']}/overlay.png").is_success


@pytest.mark.parametrize(
    ("path", "sent", "cause"),
    [
        ("images", {"content": b"text"}, "not an image"),
        ("images", {"content": IMAGE[:9000]}, "cannot be decoded"),
        ("images", {"files": {"file": IMAGE}}, "not a form"),
        ("jobs", {"json": {"a": {}, "b": {}}}, "a.image: missing; there is no image"),
        ("jobs", {"json": {"a": {"image": "AAAA", "image_id": "x"}, "b": {}}}, "not both"),
    ],
)
def test_what_is_no_image_is_refused(embedded, path, sent, cause):
    reply = embedded.http.post(f"/v1/{path}", **sent)
    assert reply.status_code == 422 and cause in reply.json()["detail"]


def test_a_stored_template_is_checked_by_its_size_alone(engine):
    """Its file is not even sent to the sandbox."""
    template = Template(image_id="img", keypoints=[[300, 200]] * 10)
    found = Submission(request_for(points_b=None).model_copy(update={"templates": [template]}))
    engine.registry.read("otgm")
    check = partial(check_submission, found, {}, settings=engine.settings, models=engine.registry.offered())
    assert check(sizes={"templates.0": (370, 250)}).model == "otgm"
    with pytest.raises(InputError, match="templates.0.keypoints"):
        check(sizes={"templates.0": (37, 25)})


def test_it_is_for_its_key_alone_and_outlived_by_a_waiting_job(jobs, monkeypatch):
    stored = jobs.uploads.add("me", IMAGE, (370, 250), 60)
    jobs.store.tidy()
    assert jobs.uploads.read("me", stored.id, "")[0] == IMAGE and jobs.uploads.get("you", stored.id) is None
    record = jobs.submit(request_for(), "me")
    assert jobs.store.usage().size == {"me": stored.size + record.size + len(IMAGE + FILES["image_b"])}

    monkeypatch.setattr(time, "time", lambda: stored.expires_at)
    with pytest.raises(InputError, match="expired"):
        jobs.uploads.read("me", stored.id, "a.image_id")
    jobs.remove_expired()
    assert jobs.store.upload(stored.id) is None and jobs.request(record).a.image == IMAGE
    jobs.store.delete(record.job.id)
    assert (jobs.store.usage().size, jobs.store.image(stored.image)) == ({}, None)


def test_it_counts_against_the_quota_even_as_a_repeat(jobs):
    jobs.settings.max_stored_bytes = len(IMAGE) + 2500
    first, _ = (jobs.uploads.add("anonymous", IMAGE, (1, 1), 60) for _ in "12")
    with pytest.raises(CodedError, match="is full"):
        jobs.uploads.add("anonymous", IMAGE, (1, 1), 60)
    jobs.store.delete_upload(first.id)
    assert jobs.uploads.read("anonymous", jobs.uploads.add("anonymous", IMAGE, (1, 1), 60).id, "")[0] == IMAGE
