"""Sends the webhooks of jobs that have ended. A job's record says that one is owed from the start, so it is
owed whoever ends the job. Any API process may send it, under a lease."""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import httpx
import structlog
from pydantic_core import to_json

from certmatch.result import Job
from certmatch_worker.jobs.records import JobRecord, Unreadable
from certmatch_worker.jobs.store import Store, StoreUnavailable
from certmatch_worker.logs import warn_now_and_then
from certmatch_worker.settings import Settings
from certmatch_worker.webhook_rules import check_allowed, signed_headers, signing_key

log = structlog.get_logger(__name__)
PAUSES = (1, 3, 10, 20, 30, 60, 120, 300, 900, 1800, 3600, *[6 * 3600] * 11)  # seconds, and about three days
ANSWER_SECONDS, LEASE_SECONDS = 10, 15
LOOK_SECONDS, IDLE_LOOK_SECONDS = 0.25, 1
AT_ONCE, AT_ONCE_FOR_ONE_URL = 64, 8


class Webhooks:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings = store, settings
        self._receivers: dict[str, str] = {}  # of the jobs that are due
        self._sending: dict[str, str] = {}

    async def send_for_ever(self) -> None:
        async with httpx.AsyncClient(timeout=None) as http, asyncio.TaskGroup() as tasks:
            while True:
                try:
                    for job_id, receiver in (await asyncio.to_thread(self._next, {**self._sending})).items():
                        self._sending[job_id] = receiver
                        tasks.create_task(self._attempt(job_id, http))
                except StoreUnavailable as error:
                    warn_now_and_then("store unavailable", str(error))
                except Exception:
                    log.exception("webhooks failed")
                await asyncio.sleep(LOOK_SECONDS if self.settings.webhook_urls else IDLE_LOOK_SECONDS)

    def _next(self, sending: dict[str, str]) -> dict[str, str]:
        """Jobs and their receivers. A slow receiver takes only so many of the slots."""
        due = self.store.due_webhooks(time.time())
        self._receivers = {one: self._receivers.get(one) or self._receiver_of(one) for one in due}
        busy, chosen = Counter(sending.values()), {}
        for job_id, receiver in self._receivers.items():
            if job_id not in sending and busy[receiver] < AT_ONCE_FOR_ONE_URL and busy.total() < AT_ONCE:
                busy[receiver] += 1
                chosen[job_id] = receiver
        return {job_id: receiver for job_id, receiver in chosen.items() if receiver}

    def _receiver_of(self, job_id: str) -> str:
        """The entry of the operator's list that it falls under, so that a new path is no new receiver."""
        with suppress(Unreadable):
            if (record := self.store.get(job_id)) and record.job.webhook:
                for allowed in sorted(self.settings.webhook_urls, key=len, reverse=True):
                    with suppress(ValueError):
                        check_allowed(record.job.webhook.url, [allowed])
                        return allowed
                return "not allowed"
        return ""

    async def _attempt(self, job_id: str, http: httpx.AsyncClient) -> None:
        try:
            if claimed := await asyncio.to_thread(self.store.update, job_id, _claimed):
                error = await self._post(claimed.job, http)
                await asyncio.to_thread(
                    self.store.update,
                    job_id,
                    partial(_after, claimed, error, self.settings.retention_seconds),
                )
                log.info("webhook failed" if error else "webhook delivered", job_id=job_id, error=error)
        except StoreUnavailable as failure:  # the lease runs out, and it is sent again
            warn_now_and_then("store unavailable", str(failure))
        except Exception:
            log.exception("webhooks failed", job_id=job_id)
        finally:
            del self._sending[job_id]

    async def _post(self, job: Job, http: httpx.AsyncClient) -> str | None:
        """Why it failed, if it did. The reply's body is never read."""
        assert job.webhook
        data = job.model_dump(mode="json", exclude={"result", "webhook"})
        body = to_json({"type": f"job.{job.status}", "timestamp": job.finished_at, "data": data})
        try:
            check_allowed(job.webhook.url, self.settings.webhook_urls)  # the list may have changed
            key = signing_key(self.settings.webhook_secret)
            headers = signed_headers(key, f"msg_{job.id}", int(time.time()), body)
            headers |= {"Content-Type": "application/json", "User-Agent": "certmatch"}
            async with asyncio.timeout(ANSWER_SECONDS):
                # Built apart from the client, so that it carries no cookies.
                request = httpx.Request("POST", job.webhook.url, headers=headers, content=body)
                reply = await http.send(request, stream=True, follow_redirects=False)
                await reply.aclose()
        except TimeoutError:
            return f"the receiver did not answer within {ANSWER_SECONDS} s"
        except Exception as error:
            return f"{type(error).__name__}: {error}"[:200]
        return None if reply.is_success else f"the receiver answered {reply.status_code}"


def _claimed(record: JobRecord) -> JobRecord | None:
    if not (record.owes_webhook and record.job.status.is_final) or record.webhook_due > time.time():
        return None
    assert record.job.webhook
    record.job.webhook.attempts += 1
    record.webhook_due = time.time() + LEASE_SECONDS
    return record


def _after(claimed: JobRecord, error: str | None, retention: float, record: JobRecord) -> JobRecord | None:
    if not (delivery := record.job.webhook) or (error and record.webhook_due != claimed.webhook_due):
        return None
    delivery.error = error
    if error is None:
        delivery.status = "delivered"
        record.expires_at = time.time() + retention  # only now does the caller know to fetch the result
    elif delivery.attempts > len(PAUSES):
        delivery.status = "failed"
    else:
        record.webhook_due = time.time() + PAUSES[delivery.attempts - 1] * random.uniform(1, 1.2)
    return record
