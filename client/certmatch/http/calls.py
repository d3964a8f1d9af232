"""A client's calls, each as an exchange: a generator that yields a request to send, or seconds to pause.

Whoever drives it sends back the reply, or the exception that came in its place.
"""

import random
import re
import time
import uuid
from collections.abc import Generator, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from certmatch.errors import InputError, Outage, ServiceError, TimeoutInOutage
from certmatch.http.connection import Connection
from certmatch.notices import Notice, notice
from certmatch.request import JobRequest
from certmatch.result import Job, ModelInfo, ModelList, Problem, Result, StoredImage

T = TypeVar("T")
Reply = TypeVar("Reply", bound=BaseModel)
Send = dict[str, Any]  # the arguments of httpx's `request`
Exchange = Generator[Send | float, Any, T]

HOLD_SECONDS, CONNECT_SECONDS, SILENT_SECONDS = 20, 5, 60
GRACE_SECONDS = 0.5  # for a reply that was held until the deadline
PARTING_SECONDS, LOOK_SECONDS = 2, 0.02
RETRIED, SHUT_OUT = (429, 502, 503, 504), (401, 403, 407)


class Call:
    """All its requests, and their retries, share one `timeout`."""

    def __init__(
        self, connection: Connection, timeout: float | None = None, retry_seconds: float | None = None
    ) -> None:
        self.connection = connection
        self.retry_seconds = connection.retry_seconds if retry_seconds is None else retry_seconds
        self.fellows: Mapping[int, Call] = {}  # in a batch
        self.open_job: str | None = None
        self.is_submitting = self.is_abandoned = False
        self.start_clock(timeout)

    def start_clock(self, timeout: float | None) -> None:
        self.timeout = float("inf") if timeout is None else timeout
        self._until = time.monotonic() + self.timeout

    @property
    def seconds_left(self) -> float:
        return max(self._until - time.monotonic(), 0)

    def certify(self, request: JobRequest, stored: Mapping[str, str] | None = None) -> Exchange[Result]:
        """The submit is not held, since a job cannot be canceled until that is answered."""
        job = yield from self.submit(request, stored)
        try:
            result = yield from self._result_of(job)
        except TimeoutError as error:
            if not isinstance(error, Outage):
                yield from abandon(self.connection, [self], seconds=0)
            raise
        self.open_job = None
        return result

    def submit(self, request: JobRequest, stored: Mapping[str, str] | None = None) -> Exchange[Job]:
        """`stored` has, by field, the ids of images that need not be sent."""
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        body: dict[str, Any]
        if stored:
            path, body = "/v1/jobs/upload", {"files": _form(request, stored)}
        else:
            headers["Content-Type"] = "application/json"
            path, body = "/v1/jobs", {"content": request.model_dump_json(exclude_defaults=True)}
        self.is_submitting = True
        try:
            job = self._read(Job, (yield from self._send("POST", path, 0, headers, **body)))
            self.open_job = job.id
        finally:
            self.is_submitting = False
        return job

    def wait(self, job_id: str) -> Exchange[Result]:
        return (yield from self._result_of((yield from self.get(job_id, HOLD_SECONDS))))

    def get(self, job_id: str, hold: float = 0) -> Exchange[Job]:
        return self._read(Job, (yield from self._send("GET", _path(job_id), hold)))

    def cancel(self, job_id: str) -> Exchange[Job]:
        return self._read(Job, (yield from self._send("POST", f"{_path(job_id)}/cancel")))

    def delete(self, job_id: str) -> Exchange[None]:
        yield from self._send("DELETE", _path(job_id))

    def overlay(self, job_id: str) -> Exchange[bytes]:
        return (yield from self._send("GET", f"{_path(job_id)}/overlay.png")).content

    def warped(self, job_id: str) -> Exchange[bytes]:
        return (yield from self._send("GET", f"{_path(job_id)}/warped.png")).content

    def models(self) -> Exchange[list[ModelInfo]]:
        return self._read(ModelList, (yield from self._send("GET", "/v1/models"))).models

    def store_image(self, image: bytes, seconds: int) -> Exchange[str]:
        reply = yield from self._send("POST", f"/v1/images?expires_in={seconds}", content=image)
        return self._read(StoredImage, reply).id

    def delete_image(self, image_id: str) -> Exchange[None]:
        yield from self._send("DELETE", f"/v1/images/{quote(image_id, safe='')}")

    def _result_of(self, job: Job) -> Exchange[Result]:
        while not job.result:
            if job.status.is_final:
                raise ServiceError(job.error or notice("canceled"), context=f"job {job.id} {job.status}")
            if not self.seconds_left:
                raise TimeoutError(f"job {job.id} is still {job.status} after {self.timeout:g} s")
            job = yield from self.get(job.id, HOLD_SECONDS)
        return job.result

    def _send(
        self, method: str, path: str, hold: float = 0, headers: dict[str, str] | None = None, **body: Any
    ) -> Exchange[httpx.Response]:
        failing_since, pause = None, 0.1
        while not self.is_abandoned:
            most = self.seconds_left + GRACE_SECONDS
            reply = yield body | {
                "method": method,
                "url": path,
                "headers": {"Prefer": f"wait={min(hold, self.seconds_left):.2f}", **(headers or {})},
                "timeout": httpx.Timeout(min(SILENT_SECONDS, most), connect=min(CONNECT_SECONDS, most)),
            }
            if isinstance(reply, Exception):
                failure = self._unreachable(reply, failing_since is not None)
            elif reply.is_success:
                return reply
            else:
                failure = self._busy(reply)
                if (asked := reply.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, int(asked))
            # A queue that is full of our own jobs is no outage.
            is_in_line = failure.status == 429 and any(one.open_job for one in [*self.fellows.values()])
            failing_since = time.monotonic() if is_in_line or failing_since is None else failing_since
            if not self.seconds_left:
                context = f"timed out after {self.timeout:g} s"
                if is_in_line:
                    raise TimeoutError(f"{context}: {failure}")
                raise TimeoutInOutage(failure.notice, failure.status, context)
            if not is_in_line and time.monotonic() + pause > failing_since + self.retry_seconds:
                raise failure
            yield min(pause * random.uniform(1, 1.3), self.seconds_left)
            pause = min(2 * pause, 4)
        raise ServiceError(notice("canceled"))

    def _unreachable(self, error: Exception, is_retry: bool) -> Outage:
        """Raises instead what another try would not mend."""
        address, cause = self.connection.address, self.connection.without_key(str(error) or repr(error))
        is_slow = isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout)
        if is_slow and not (self.seconds_left or is_retry):
            raise TimeoutError(f"{address} did not answer within {self.timeout:g} s")
        if not isinstance(error, httpx.TransportError):
            raise ServiceError(notice("unexpected_reply", address=address, cause=cause))
        failure = Outage(notice("unreachable", address=address, cause=cause))
        if isinstance(error, httpx.LocalProtocolError) or "CERTIFICATE_VERIFY_FAILED" in cause:
            raise failure
        return failure

    def _busy(self, reply: httpx.Response) -> Outage:
        """Raises instead what another try would not mend."""
        status = reply.status_code
        try:
            cause = Problem.model_validate_json(reply.content).as_notice()
        except ValidationError:
            cause = notice("proxy_limit") if status == 413 else self._unexpected(reply)
        if status in (413, 422) and cause.code != "unexpected_reply":
            raise InputError(cause).at(re.sub(r"^image_(.*)", r"\1.image", cause.field or "body"))
        if status in RETRIED:
            return Outage(cause, status)
        if status in SHUT_OUT:  # a short key may be part of any word, and the service itself quotes none
            cause.message = self.connection.without_key(cause.message)
        raise (Outage if status in SHUT_OUT else ServiceError)(cause, status)

    def _read(self, schema: type[Reply], reply: httpx.Response) -> Reply:
        with suppress(ValidationError):
            return schema.model_validate_json(reply.content)
        raise ServiceError(self._unexpected(reply), reply.status_code)

    def _unexpected(self, reply: httpx.Response) -> Notice:
        is_page = "html" in reply.headers.get("Content-Type", "")
        text = httpx.codes.get_reason_phrase(reply.status_code) if is_page else reply.text
        facts = {"http_status": reply.status_code, "cause": self.connection.without_key(text)[:200]}
        return notice("unexpected_reply", address=self.connection.address, **facts)


def abandon(
    connection: Connection,
    calls: Iterable[Call],
    images: Iterable[str] = (),
    seconds: float = PARTING_SECONDS,
) -> Exchange[None]:
    """Cancel these calls' jobs and delete these images, as far as that is quick."""
    calls, parting = list(calls), Call(connection, seconds, retry_seconds=0)
    for call in calls:
        call.is_abandoned = True
    while any(call.is_submitting for call in calls) and parting.seconds_left:
        yield LOOK_SECONDS
    cancels = [parting.cancel(call.open_job) for call in calls if call.open_job]
    for exchange in (*cancels, *map(parting.delete_image, images)):
        try:
            yield from exchange
        except (Outage, TimeoutError):
            return
        except (ServiceError, InputError):
            continue


def _path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _form(request: JobRequest, stored: Mapping[str, str]) -> dict[str, bytes]:
    """The upload route takes an image as it is, where base64 would add a third."""
    images = {key: one.image for key, one in request.pictures.items() if one.image}
    options = request.with_images(dict.fromkeys(images, b"")).model_dump(mode="json", exclude_defaults=True)
    pictures = [options["a"], options["b"], *options.get("templates", [])]
    for key, picture in zip(request.pictures, pictures, strict=True):
        picture.update({"image_id": stored[key]} if key in stored else {})
    files = {f"image_{key}": image for key, image in images.items() if key not in stored}
    return files | {"options": to_json(options)}
