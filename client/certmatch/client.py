"""The HTTP client."""

import os
import random
import time
import uuid
from typing import Any
from urllib.parse import quote

import httpx

from certmatch.door import Door
from certmatch.errors import InputError, ServiceError
from certmatch.request import JobRequest
from certmatch.result import Job, ModelInfo, ModelList, Problem, Result
from certmatch.sides import ImageSource, KeypointSource, build_request

HOLD_SECONDS = 20
RETRIED = (429, 502, 503, 504)


class Client(Door):
    """Bad input raises InputError; a refusal, an outage or a failed job raises ServiceError.

    A busy or unreachable service is retried for `retry_seconds`. Each submit carries an idempotency key,
    so a retry never makes a second job. The key defaults to the variable CERTMATCH_API_KEY.
    """

    def __init__(
        self, url: str = "http://127.0.0.1:8000", api_key: str | None = None, retry_seconds: float = 30
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError("url", f"{url!r} must start with http:// or https://")
        key = api_key or os.environ.get("CERTMATCH_API_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        timeout = httpx.Timeout(HOLD_SECONDS + 40, connect=5)
        try:
            self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout)
        except httpx.InvalidURL as error:
            raise InputError("url", str(error)) from error
        self._retry_seconds = retry_seconds

    def close(self) -> None:
        self._http.close()

    def submit(
        self,
        image_a: ImageSource,
        keypoints_a: KeypointSource | ImageSource | None = None,
        image_b: ImageSource | None = None,
        keypoints_b: KeypointSource | None = None,
        **options: Any,
    ) -> Job:
        return self._submit(build_request(image_a, keypoints_a, image_b, keypoints_b, **options), hold=0)

    def run(self, request: JobRequest) -> Result:
        job = self._submit(request, HOLD_SECONDS)
        return job.result or self.wait(job.id)

    def wait(self, job_id: str, timeout: float | None = None) -> Result:
        """Raises TimeoutError after `timeout` seconds; the job then goes on."""
        give_up = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            job = self._job("GET", _path(job_id), max(min(HOLD_SECONDS, give_up - time.monotonic()), 0))
            if job.result:
                return job.result
            if job.status.is_final:
                raise ServiceError(f"job {job.id} {job.status}" + (f": {job.error}" if job.error else ""))
            if time.monotonic() >= give_up:
                raise TimeoutError(f"job {job.id} is still {job.status}")

    def get(self, job_id: str) -> Job:
        return self._job("GET", _path(job_id))

    def cancel(self, job_id: str) -> Job:
        return self._job("POST", f"{_path(job_id)}/cancel")

    def delete(self, job_id: str) -> None:
        self._send("DELETE", _path(job_id))

    def overlay(self, job_id: str) -> bytes:
        """PNG."""
        return self._send("GET", f"{_path(job_id)}/overlay.png").content

    def models(self) -> list[ModelInfo]:
        return ModelList.model_validate_json(self._send("GET", "/v1/models").content).models

    def _submit(self, request: JobRequest, hold: float) -> Job:
        headers = {"Idempotency-Key": uuid.uuid4().hex, "Content-Type": "application/json"}
        return self._job("POST", "/v1/jobs", hold, headers, request.model_dump_json(exclude_defaults=True))

    def _job(
        self,
        method: str,
        path: str,
        hold: float = 0,
        headers: dict[str, str] | None = None,
        body: str | None = None,
    ) -> Job:
        reply = self._send(
            method, path, headers={"Prefer": f"wait={hold:.2f}", **(headers or {})}, content=body
        )
        return Job.model_validate_json(reply.content)

    def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        give_up, pause = None, 0.1
        while True:
            try:
                reply = self._http.request(method, path, **request)
            except httpx.TransportError as error:
                failure: Exception = ServiceError(f"cannot reach {self._http.base_url}: {error}")
            else:
                if reply.is_success:
                    return reply
                failure = _refusal(reply)
                if reply.status_code not in RETRIED:
                    raise failure
                if (asked := reply.headers.get("Retry-After", "")).isdigit():
                    pause = max(pause, int(asked))
            give_up = give_up or time.monotonic() + self._retry_seconds
            if time.monotonic() + pause > give_up:
                raise failure
            time.sleep(pause * random.uniform(1, 1.3))
            pause = min(2 * pause, 4)


def _path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _refusal(reply: httpx.Response) -> Exception:
    if reply.headers.get("Content-Type") != "application/problem+json":
        return ServiceError(f"HTTP {reply.status_code}: {reply.text[:200]}", reply.status_code)
    problem = Problem.model_validate_json(reply.content)
    if reply.status_code in (413, 422):
        return InputError(problem.field or "body", problem.detail.removeprefix(f"{problem.field}: "))
    return ServiceError(problem.detail, reply.status_code)
