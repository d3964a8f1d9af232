"""What the routes share: the running service, the caller, and the wait that `Prefer` asks for."""

import asyncio
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Header, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from certmatch.result import Job
from certmatch_app.api.endings import Endings
from certmatch_worker.queue.fleet import Fleet
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.records import JobRecord, Unreadable
from certmatch_worker.settings import Settings

LOOK_SECONDS = 0.25  # word of an end may be lost, and a worker of release 0.1 sends none


@dataclass
class Service:
    settings: Settings
    jobs: Jobs
    fleet: Fleet
    # A decoded image can take hundreds of megabytes, so only a few are open at once.
    decoding: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))
    endings: Endings = field(default_factory=Endings)
    stopping: threading.Event = field(default_factory=threading.Event)


@dataclass
class Caller:
    service: Service
    owner: str

    def record(self, job_id: str) -> JobRecord:
        """Another caller's job looks exactly like one that does not exist."""
        store = self.service.jobs.store
        try:
            record = store.get(job_id)
        except Unreadable:
            if store.owns(self.owner, job_id):
                raise
            record = None
        if record is None or record.owner != self.owner or (record.expires_at or float("inf")) <= time.time():
            raise no_such_job()
        return record

    def job(self, record: JobRecord) -> Job:
        if (job := self.service.jobs.with_result(record)) is None:
            raise no_such_job()
        return job

    async def job_after_waiting(self, job_id: str, seconds: float) -> Job:
        started, seconds = time.monotonic(), min(seconds, self.service.settings.max_wait_seconds)

        def job_if_over() -> Job | None:
            record, is_time_up = self.record(job_id), time.monotonic() - started >= seconds
            is_over = record.job.status.is_final or is_time_up or self.service.stopping.is_set()
            return self.job(record) if is_over else None

        with self.service.endings.of(job_id) as ended:
            while (job := await run_in_threadpool(job_if_over)) is None:
                waited = time.monotonic() - started
                with suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), min(LOOK_SECONDS + waited / 10, 2, seconds - waited))
                ended.clear()
        return job


def no_such_job() -> HTTPException:
    return HTTPException(404, "no such job; it may have expired or been deleted")


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _caller(request: Request) -> Caller:
    return Caller(request.app.state.service, request.state.owner)


async def _wait(
    prefer: Annotated[
        str, Header(description="`wait=N` holds the reply until the job ends or N seconds pass.")
    ] = "",
) -> float:
    found = re.search(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer, re.IGNORECASE)
    return float(found[1]) if found else 0


TheService = Annotated[Service, Depends(_service)]
TheCaller = Annotated[Caller, Depends(_caller)]
Wait = Annotated[float, Depends(_wait)]
