import asyncio
import threading
import time

import pytest
from pydantic import ValidationError

from benchmarks.cluster import wait_until
from certmatch_worker.jobs import webhooks
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs
from certmatch_worker.webhook_rules import check_allowed
from tests.helpers import body, job_when, request_for, submit


def events_of(hooks, job_id):
    return [event for event in hooks.events if event["data"]["id"] == job_id]


@pytest.fixture
def until(jobs, hooks, monkeypatch):
    """Runs a new sender, in a hurry, until the condition holds."""
    monkeypatch.setattr(webhooks, "PAUSES", (0.01, 0.01))
    monkeypatch.setattr(webhooks, "LOOK_SECONDS", 0.01)

    async def send(condition):
        sending = asyncio.create_task(
            webhooks.Webhooks(jobs.store, Settings(**hooks.settings)).send_for_ever()
        )
        await asyncio.to_thread(wait_until, condition, 20)
        sending.cancel()

    return lambda condition: asyncio.run(send(condition))


def canceled(jobs, url):
    jobs.cancel(job_id := jobs.submit(request_for(webhook=url), "me").job.id)
    return job_id


def test_a_job_posts_itself_signed_and_shows_that_it_did(service, hooks):
    location = submit(service, samples=0, webhook=f"{hooks.url}/done?run=1", metadata={"row": "7"})
    job = job_when(service, location, lambda job: job["webhook"]["status"] == "delivered")
    (event,) = events_of(hooks, job["id"])
    assert (event["type"], event["timestamp"], event["path"]) == (
        "job.succeeded",
        job["finished_at"],
        "/hooks/done?run=1",
    )
    assert event["data"] == {name: job[name] for name in job if name not in ("result", "webhook")}
    assert (event["data"]["metadata"], job["webhook"]["attempts"]) == ({"row": "7"}, 1)


@pytest.mark.parametrize(
    "change",
    [{"webhook": "http://127.0.0.1:1/hooks"}, {"metadata": {"row": "x" * 501}}, {"metadata": {"row": 7}}],
)
def test_another_url_or_unfit_metadata_makes_no_job(embedded, change):
    reply = embedded.http.post("/v1/jobs", json=body() | change)
    assert (reply.status_code, reply.json()["field"].partition(".")[0]) == (422, *change)


def test_it_is_retried_under_one_id_and_no_redirect_is_followed(jobs, hooks, until):
    hooks.answers |= {"/hooks/flaky": iter([500, 307, 200]).__next__, "/hooks/dead": lambda: 307}
    flaky, dead = (canceled(jobs, f"{hooks.url}/{name}") for name in ("flaky", "dead"))
    waiting = jobs.submit(request_for(webhook=hooks.url), "me").job.id
    until(lambda: not any(jobs.store.get(one).owes_webhook for one in (flaky, dead)))
    ends = [dict(jobs.store.get(one).job.webhook) for one in (flaky, dead)]
    assert [(one["status"], one["attempts"], one["error"]) for one in ends] == [
        ("delivered", 3, None),
        ("failed", 3, "the receiver answered 307"),
    ]
    first, *repeats = events_of(hooks, flaky)
    assert (first["type"], repeats) == ("job.canceled", [first] * 2)
    assert not events_of(hooks, waiting) and not jobs.store.due_webhooks(time.time() + 10**6)


def test_one_that_a_dead_sender_had_taken_is_sent_again_even_past_retention(jobs, hooks, until, monkeypatch):
    monkeypatch.setattr(webhooks, "LEASE_SECONDS", 0.2)
    jobs.settings.retention_seconds = 1e-6
    job_id = canceled(jobs, hooks.url)
    assert jobs.store.update(job_id, webhooks._claimed) and not jobs.store.update(job_id, webhooks._claimed)
    open_jobs(jobs.settings).remove_expired()
    until(lambda: events_of(hooks, job_id))


def test_a_slow_receiver_holds_up_no_other(jobs, hooks, until, monkeypatch):
    monkeypatch.setattr(webhooks, "AT_ONCE", 3)
    monkeypatch.setattr(webhooks, "AT_ONCE_FOR_ONE_URL", 2)
    monkeypatch.setattr(webhooks, "ANSWER_SECONDS", 60)
    over = threading.Event()
    hooks.answers["/hooks/slow"] = lambda: over.wait(60) and 204
    slow, prompt = [canceled(jobs, f"{hooks.url}/slow") for _ in range(4)], canceled(jobs, hooks.url)
    until(lambda: not jobs.store.get(prompt).owes_webhook)
    assert sum(jobs.store.get(one).job.webhook.attempts for one in slow) == 2
    over.set()


@pytest.mark.parametrize(
    "url", ["https://hooks.example/in", "HTTPS://Hooks.Example:443/in/a/b?c=/..", "https://hooks.example/in/"]
)
def test_urls_under_the_list_pass(url):
    check_allowed(url, ["http://other.example", "https://hooks.example/in/"])
    with pytest.raises(ValueError, match="sends no webhooks"):
        check_allowed(url, [])


@pytest.mark.parametrize(
    "url",
    [
        *(
            "http://hooks.example/in",
            "https://hooks.example:444/in",
            "https://hooks.example.org/in",
            "",
            "//hooks.example/in",
        ),
        *(
            "https://hooks.example@other.example/in",
            "https://me@hooks.example/in",
            "https://hooks.example/in\n",
        ),
        *(
            f"https://hooks.example/{path}"
            for path in (
                "inside",
                "IN",
                "?/in",
                "in/../x",
                "in/%2e%2E/x",
                "in/..;/x",
                "in/%252e%252e/x",
                "in/..\\x",
            )
        ),
    ],
)
def test_no_other_does(url):
    with pytest.raises(ValueError):
        check_allowed(url, ["https://hooks.example/in"])


@pytest.mark.parametrize("secret", [None, "whsec_c2hvcnQ=", "whsec_not base64, though long enough for a key"])
def test_the_service_does_not_start_with_an_unfit_secret_and_does_not_quote_it(secret):
    with pytest.raises(ValidationError, match="CERTMATCH_WEBHOOK_SECRET must be") as failure:
        Settings(webhook_urls="https://hooks.example", webhook_secret=secret)
    assert str(secret)[-8:] not in str(failure.value)
