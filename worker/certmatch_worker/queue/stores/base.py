"""What is stored, and the few operations that each store provides. Job rules live in worker/jobs.py."""

from collections.abc import Callable
from typing import Literal, Protocol

from pydantic import BaseModel

from certmatch.result import Job, ModelInfo

Lane = Literal["keypoints", "pixels"]
LANES: tuple[Lane, ...] = ("keypoints", "pixels")


class StoreUnavailable(Exception):
    pass


class JobRecord(BaseModel):
    """A job, less its request and result, which are large and stored beside it. Times are Unix seconds."""

    format_version: Literal[1] = 1
    job: Job
    owner: str
    lane: Lane
    model: str
    size: int  # bytes counted against the quota, with room for the result
    idempotency_key: str | None = None
    fingerprint: str | None = None
    attempts: int = 0
    lease: str | None = None  # names the one run that may still write to this job
    lease_until: float = 0
    expires_at: float | None = None

    @property
    def position(self) -> str:
        """Sorts as creation time does, and is unique."""
        return f"{self.job.created_at:%Y%m%d%H%M%S%f}.{self.job.id}"


class WorkerRecord(BaseModel):
    id: str
    lane: Lane
    models: list[ModelInfo]
    state: Literal["loading", "ready", "failed"] = "loading"
    detail: str = "the model's weights are downloading or loading"
    alive_until: float = 0


Admit = Callable[[int, int], None]
"""Gets the number of unfinished jobs and the stored bytes, and raises to refuse one more job."""

Change = Callable[[JobRecord], JobRecord | None]
"""Returns the changed record, or None to leave it. It may be called more than once."""


class Store(Protocol):
    """Each method is atomic, and raises StoreUnavailable when the store cannot be reached."""

    def insert(self, record: JobRecord, request: bytes, admit: Admit) -> JobRecord:
        """Returns the earlier record instead if the owner has used this idempotency key."""

    def update(self, job_id: str, change: Change, result: bytes | None = None) -> JobRecord | None:
        """Returns the new record, or None if there was no change; `result` is stored with a change."""

    def delete(self, job_id: str) -> None: ...

    def get(self, job_id: str) -> JobRecord | None: ...

    def by_idempotency_key(self, owner: str, key: str) -> JobRecord | None: ...

    def blob(self, job_id: str, kind: Literal["request", "result"]) -> bytes | None: ...

    def page(self, owner: str, before: str | None, limit: int) -> list[JobRecord]:
        """Newest first, from below the position `before`."""

    def unfinished(self) -> list[JobRecord]:
        """Oldest first."""

    def expired(self, now: float) -> list[str]: ...

    def usage(self) -> tuple[int, int]:
        """Unfinished jobs, and stored bytes."""

    def put_worker(self, worker: WorkerRecord) -> None: ...

    def drop_worker(self, worker_id: str) -> None: ...

    def workers(self) -> list[WorkerRecord]: ...

    def add_to_counters(self, amounts: dict[str, float]) -> None: ...

    def counters(self) -> dict[str, float]: ...
