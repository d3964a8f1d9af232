"""The few operations that each store provides. The rules of a job's life are in jobs.py."""

from collections.abc import Callable
from typing import Literal, Protocol

from certmatch_worker.queue.records import JobRecord, WorkerRecord


class StoreUnavailable(Exception):
    pass


Admit = Callable[[int, int], None]
"""Gets the number of unfinished jobs and the stored bytes, and raises to refuse one more job."""

Change = Callable[[JobRecord], JobRecord | None]
"""Returns the changed record, or None to leave it. It may be called more than once."""

BlobKind = Literal["request", "result", "tally"]
Blobs = dict[BlobKind, bytes]


class Store(Protocol):
    """Each method is atomic, and raises StoreUnavailable when the store cannot be reached.

    A record that cannot be read harms only itself: `get` and `by_idempotency_key` raise Unreadable, `update`
    leaves it alone, lists pass over it, and `delete` removes it.
    """

    def insert(self, record: JobRecord, request: bytes, admit: Admit) -> JobRecord:
        """Returns the earlier record instead if the owner has used this idempotency key."""

    def update(self, job_id: str, change: Change, blobs: Blobs | None = None) -> JobRecord | None:
        """Returns the new record, or None if there was no change. `blobs` are stored with a change, which may
        itself read blobs and fill these in. A job that ends loses its tally."""

    def delete(self, job_id: str) -> None: ...

    def get(self, job_id: str) -> JobRecord | None: ...

    def owns(self, owner: str, job_id: str) -> bool:
        """Without reading the record."""

    def by_idempotency_key(self, owner: str, key: str) -> JobRecord | None: ...

    def blob(self, job_id: str, kind: BlobKind) -> bytes | None: ...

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
