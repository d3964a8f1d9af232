"""What the routes share: the running service, the caller, and the wait that `Prefer` asks for."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Annotated, Any, TypeVar, TypeVarTuple

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Header, Request
from starlette.requests import ClientDisconnect

from certmatch.errors import CodedError
from certmatch.request import JobRequest
from certmatch.result import Job
from certmatch_app.api.job_waiters import JobWaiters
from certmatch_app.sandbox.forms import Body
from certmatch_app.sandbox.pool import Sandbox
from certmatch_worker.jobs.lifecycle import Jobs
from certmatch_worker.jobs.records import JobRecord, Unreadable
from certmatch_worker.processes.fleet import Fleet
from certmatch_worker.settings import Settings

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
THREADS_FOR_ONE_KEY = 6
GRACE_SECONDS = 0.3  # after its caller has gone, since finishing a quick read costs less than a new process


@dataclass
class Service:
    settings: Settings
    jobs: Jobs
    fleet: Fleet
    waiters: JobWaiters = field(default_factory=JobWaiters)
    threads: dict[str, CapacityLimiter] = field(
        default_factory=lambda: defaultdict(partial(CapacityLimiter, THREADS_FOR_ONE_KEY))
    )
    drawing: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    @cached_property
    def sandbox(self) -> Sandbox:
        return Sandbox(self.settings)


@dataclass
class Caller:
    """Each key waits in its own line, for threads and for the sandbox."""

    service: Service
    owner: str
    request: Request

    def location(self, path: str) -> str:
        """Under a proxy's prefix, if there is one."""
        return self.request.scope.get("root_path", "") + path

    def body(self) -> AbstractAsyncContextManager[Body]:
        return self.request.app.state.traffic.body(self.request, self.owner)

    async def in_thread(self, task: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await to_thread.run_sync(task, *arguments, limiter=self.service.threads[self.owner])

    async def in_sandbox(self, task: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await self._unless_gone(self.service.sandbox.run(self.owner, task, *arguments), GRACE_SECONDS)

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
            raise CodedError("no_such_job")
        return record

    def job(self, record: JobRecord) -> Job:
        if (job := self.service.jobs.with_result(record)) is None:
            raise CodedError("no_such_job")
        return job

    def request_of(self, record: JobRecord) -> JobRequest:
        if (request := self.service.jobs.request(record)) is None:
            raise CodedError("no_such_job")
        return request

    async def job_after_waiting(self, job_id: str, seconds: float) -> Job:
        waiters, until = (
            self.service.waiters,
            time.monotonic() + min(seconds, self.service.settings.max_wait_seconds),
        )

        def job_if_over() -> Job | None:
            record = self.record(job_id)
            is_over = record.job.status.is_final or time.monotonic() >= until or waiters.is_stopping
            return self.job(record) if is_over else None

        with waiters.of(job_id) as ended:
            while (job := await self.in_thread(job_if_over)) is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(until - time.monotonic()):
                        await self._unless_gone(ended.wait())
                ended.clear()
        return job

    async def _unless_gone(self, work: Coroutine[Any, Any, T], grace: float = 0) -> T:
        """Only once the body is read, or where it is of no use."""

        async def until_gone() -> None:
            with suppress(CodedError):  # at a body over the limit
                while (await self.request.receive())["type"] != "http.disconnect":
                    pass
            await asyncio.sleep(grace)

        working, watching = asyncio.create_task(work), asyncio.create_task(until_gone())
        try:
            await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise ClientDisconnect
            return working.result()
        finally:
            working.cancel()
            watching.cancel()


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _caller(request: Request) -> Caller:
    return Caller(request.app.state.service, request.state.owner, request)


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
