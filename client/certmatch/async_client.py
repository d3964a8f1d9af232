"""The HTTP client, for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable
from contextlib import aclosing
from operator import length_hint
from typing import Any, Self, TypeVar

import httpx

from certmatch.errors import Outage
from certmatch.http.batch import Batch
from certmatch.http.calls import Call, Exchange, Send, abandon
from certmatch.http.connection import DEFAULT_URL, Connection, Verify
from certmatch.pairs import Outcome, PairReader, PairSource, progress_bar, without_traceback
from certmatch.request import JobRequest
from certmatch.result import Job, ModelInfo, Result
from certmatch.sides import ImageSource, KeypointSource, build_request

T = TypeVar("T")
Pairs = Iterable[PairSource] | AsyncIterable[PairSource]


class AsyncClient:
    """As `Client`, whose methods have the details. Files are read on threads, and a call that is canceled
    cancels its jobs."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        retry_seconds: float = 30,
        *,
        proxy: str | None = None,
        verify: Verify = True,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._connection = Connection(url, api_key, retry_seconds)
        self._http = self._connection.open(httpx.AsyncClient, proxy, verify, transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    aclose = close

    async def certify(
        self,
        image_a: ImageSource,
        keypoints_a: KeypointSource | ImageSource | None = None,
        image_b: ImageSource | None = None,
        keypoints_b: KeypointSource | None = None,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> Result:
        request = await asyncio.to_thread(
            build_request, image_a, keypoints_a, image_b, keypoints_b, **options
        )
        call = Call(self._connection, timeout)
        running = asyncio.create_task(self._drive(call.certify(request)))
        try:
            return await asyncio.shield(running)  # so that a submit under way can still tell us its job
        except asyncio.CancelledError:
            await self._part(abandon(self._connection, [call]), {running})
            raise

    async def certify_many(
        self,
        pairs: Pairs,
        concurrency: int = 4,
        progress: bool = True,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> list[Outcome]:
        source, outcomes = _Source(pairs, is_listed=True), {}
        try:
            async with aclosing(self._each(source, concurrency, progress, timeout, options)) as ended:
                async for index, outcome in ended:
                    outcomes[index] = outcome
        except Outage as outage:
            outcomes = dict.fromkeys(range(await source.total()), without_traceback(outage)) | outcomes
        return [outcomes[index] for index in range(len(outcomes))]

    def certify_each(
        self,
        pairs: Pairs,
        concurrency: int = 4,
        progress: bool = True,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> AsyncGenerator[tuple[int, Outcome], None]:
        return self._each(_Source(pairs), concurrency, progress, timeout, options)

    async def submit(
        self,
        image_a: ImageSource,
        keypoints_a: KeypointSource | ImageSource | None = None,
        image_b: ImageSource | None = None,
        keypoints_b: KeypointSource | None = None,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> Job:
        request = await asyncio.to_thread(
            build_request, image_a, keypoints_a, image_b, keypoints_b, **options
        )
        return await self._drive(Call(self._connection, timeout).submit(request))

    async def wait(self, job_id: str, timeout: float | None = None) -> Result:
        return await self._drive(Call(self._connection, timeout).wait(job_id))

    async def get(self, job_id: str) -> Job:
        return await self._drive(Call(self._connection).get(job_id))

    async def cancel(self, job_id: str) -> Job:
        return await self._drive(Call(self._connection).cancel(job_id))

    async def delete(self, job_id: str) -> None:
        await self._drive(Call(self._connection).delete(job_id))

    async def overlay(self, job_id: str) -> bytes:
        return await self._drive(Call(self._connection).overlay(job_id))

    async def warped(self, job_id: str) -> bytes:
        return await self._drive(Call(self._connection).warped(job_id))

    async def models(self) -> list[ModelInfo]:
        return await self._drive(Call(self._connection).models())

    async def _each(
        self,
        source: "_Source",
        concurrency: int,
        progress: bool,
        timeout: float | None,
        options: dict[str, Any],
    ) -> AsyncGenerator[tuple[int, Outcome], None]:
        batch, reader = Batch(self._connection, concurrency, timeout), PairReader(options)
        running: set[asyncio.Task[Any]] = set()
        reading = None  # beside the jobs, so that a source which waits holds up no result

        async def read() -> list[JobRequest | Exception]:
            return [
                await asyncio.to_thread(reader.request, pair) async for pair in source.take(batch.free_slots)
            ]

        with progress_bar(source, concurrency, progress) as bar:
            try:
                while True:
                    if batch.free_slots and not (reading or source.is_over):
                        running.add(reading := asyncio.create_task(read()))
                    # To cancel a read would end its source, and a list needs to know how long that is.
                    if not running or (batch.outage and not batch.calls and not source.is_listed):
                        break
                    done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                    for index, outcome in [task.result() for task in done if task is not reading]:
                        if batch.is_news(index, outcome):
                            bar.update()
                            yield index, outcome
                    if reading and reading in done:
                        exchanges, reading = [*map(batch.add, () if batch.outage else reading.result())], None
                        running |= {asyncio.create_task(self._drive(one)) for one in exchanges}
            finally:
                await self._part(batch.close(), running)
        if batch.outage:
            raise batch.outage

    async def _part(self, parting: Exchange[None], running: set[asyncio.Task[Any]]) -> None:
        try:
            await self._drive(parting)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _drive(self, exchange: Exchange[T]) -> T:
        answer = None
        while True:
            try:
                step = exchange.send(answer)
            except StopIteration as end:
                return end.value
            answer = await self._take(step)

    async def _take(self, step: Send | float) -> httpx.Response | Exception | None:
        if not isinstance(step, dict):
            await asyncio.sleep(step)
            return None
        try:
            return await self._http.request(**step)
        except Exception as error:  # a caller's own transport may raise anything
            return error


class _Source:
    def __init__(self, pairs: Pairs, is_listed: bool = False) -> None:
        self.is_listed = is_listed
        self._pairs = aiter(pairs) if isinstance(pairs, AsyncIterable) else iter(pairs)
        self._hint, self._taken, self.is_over = length_hint(pairs), 0, False

    def __length_hint__(self) -> int:
        return self._hint

    async def take(self, most: int) -> AsyncIterator[PairSource]:
        """Only one from a source that may keep us waiting for the next."""
        for _ in range(1 if isinstance(self._pairs, AsyncIterator) else most):
            try:
                pair = (
                    await anext(self._pairs) if isinstance(self._pairs, AsyncIterator) else next(self._pairs)
                )
            except (StopIteration, StopAsyncIteration):
                self.is_over = True
                return
            self._taken += 1
            yield pair

    async def total(self) -> int:
        while not self.is_over:
            async for _ in self.take(1):
                pass
        return self._taken
