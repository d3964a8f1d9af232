"""The HTTP client."""

import threading
import time
from collections.abc import Iterator
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

import httpx

from certmatch.base_client import BaseClient, Outcomes
from certmatch.http.batch import Batch
from certmatch.http.calls import Call, Exchange, Send, abandon
from certmatch.http.connection import DEFAULT_URL, Connection, Verify
from certmatch.pairs import Outcome
from certmatch.request import JobRequest
from certmatch.result import Job, ModelInfo, Result
from certmatch.sides import ImageSource, KeypointSource, build_request

T = TypeVar("T")


class Client(BaseClient):
    """Bad input raises InputError; a refusal, an outage or a failed job raises ServiceError.

    A busy or unreachable service is retried for `retry_seconds`. Each submit carries an idempotency key,
    so a retry never makes a second job. The key defaults to the variable CERTMATCH_API_KEY. `verify` may
    be the path of a CA's certificates.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        retry_seconds: float = 30,
        *,
        proxy: str | None = None,
        verify: Verify = True,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._connection = Connection(url, api_key, retry_seconds)
        self._http = self._connection.open(httpx.Client, proxy, verify, transport)

    def close(self) -> None:
        self._http.close()

    def submit(
        self,
        image_a: ImageSource,
        keypoints_a: KeypointSource | ImageSource | None = None,
        image_b: ImageSource | None = None,
        keypoints_b: KeypointSource | None = None,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> Job:
        request = build_request(image_a, keypoints_a, image_b, keypoints_b, **options)
        return self._drive(Call(self._connection, timeout).submit(request))

    def run(self, request: JobRequest, timeout: float | None = None) -> Result:
        call = Call(self._connection, timeout)
        try:
            return self._drive(call.certify(request))
        except KeyboardInterrupt:
            self._drive(abandon(self._connection, [call], seconds=0))
            raise

    def wait(self, job_id: str, timeout: float | None = None) -> Result:
        """Raises TimeoutError after `timeout` seconds, retries included; the job then goes on."""
        return self._drive(Call(self._connection, timeout).wait(job_id))

    def get(self, job_id: str) -> Job:
        return self._drive(Call(self._connection).get(job_id))

    def cancel(self, job_id: str) -> Job:
        return self._drive(Call(self._connection).cancel(job_id))

    def delete(self, job_id: str) -> None:
        self._drive(Call(self._connection).delete(job_id))

    def overlay(self, job_id: str) -> bytes:
        """PNG."""
        return self._drive(Call(self._connection).overlay(job_id))

    def warped(self, job_id: str) -> bytes:
        """PNG: a in b's frame, for a job with a transform."""
        return self._drive(Call(self._connection).warped(job_id))

    def models(self) -> list[ModelInfo]:
        return self._drive(Call(self._connection).models())

    def _run_each(
        self, requests: Iterator[JobRequest | Exception], concurrency: int, timeout: float | None
    ) -> Outcomes:
        batch, ended = Batch(self._connection, concurrency, timeout), SimpleQueue[tuple[int, Outcome]]()

        def run(exchange: Exchange[tuple[int, Outcome]]) -> None:
            ended.put(self._drive(exchange))

        try:
            while True:
                for exchange in [*map(batch.add, islice(requests, batch.free_slots))]:
                    # Not a pool's thread, for whose long poll the interpreter would wait at its exit.
                    threading.Thread(target=run, args=(exchange,), daemon=True).start()
                if not batch.calls:
                    break
                if batch.is_news(*(news := ended.get())):
                    yield news
        finally:
            self._drive(batch.close())
        if batch.outage:
            raise batch.outage

    def _drive(self, exchange: Exchange[T]) -> T:
        answer = None
        while True:
            try:
                step = exchange.send(answer)
            except StopIteration as end:
                return end.value
            answer = self._take(step)

    def _take(self, step: Send | float) -> httpx.Response | Exception | None:
        if not isinstance(step, dict):
            time.sleep(step)
            return None
        try:
            return self._http.request(**step)
        except Exception as error:  # a caller's own transport may raise anything
            return error
