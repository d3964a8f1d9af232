"""The few operations that each store provides. The rules of a job's life are in lifecycle.py."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from certmatch_worker.jobs.migration import VERSION
from certmatch_worker.jobs.records import JobRecord, UploadRecord
from certmatch_worker.jobs.workers import WorkerRecord


class StoreUnavailable(Exception):
    pass


class StoreFull(StoreUnavailable):
    """Its disk or its memory is. The message is fit for a caller to read."""


class UnsuitableStore(StoreUnavailable, ValueError):
    """Waiting will not help. The message is fit for an operator to read."""


def require_known(version: int) -> None:
    if version > VERSION:
        raise UnsuitableStore(
            f"the job store has version {version}, and this release reads up to {VERSION}; upgrade certmatch"
        )


@dataclass(frozen=True)
class Usage:
    """By owner."""

    unfinished: Counter[str]
    size: Counter[str]  # in bytes


Admit = Callable[[Usage, int], None]
"""Gets the bytes that one more job or upload would add, and raises to refuse it."""

Change = Callable[[JobRecord], JobRecord | None]
"""Returns the changed record, or None to leave it. It may be called more than once."""

BlobKind = Literal["request", "result", "tally"]
Blobs = dict[BlobKind, bytes]


class Store(Protocol):
    """Each method is atomic, and raises StoreUnavailable when the store cannot be reached. When it is full,
    it refuses new jobs first. An image is kept, and counted once, for as long as any record holds it.

    A record that cannot be read harms only itself: `get` and `by_idempotency_key` raise Unreadable, `update`
    leaves it alone, lists pass over it, and `delete` removes it.
    """

    def insert(
        self, record: JobRecord, request: bytes, images: Mapping[str, bytes], admit: Admit
    ) -> JobRecord:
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

    def image(self, name: str) -> bytes | None: ...

    def page(self, owner: str, before: str | None, limit: int) -> list[JobRecord]:
        """Newest first, from below the position `before`."""

    def unfinished(self) -> list[JobRecord]:
        """Oldest first."""

    def unfinished_ids(self) -> set[str]: ...

    def expired(self, now: float) -> list[str]: ...

    def due_webhooks(self, now: float) -> list[str]:
        """The jobs that have ended and owe a webhook by now, the longest due first."""

    def insert_upload(self, record: UploadRecord, image: bytes, admit: Admit) -> None: ...

    def upload(self, image_id: str) -> UploadRecord | None: ...

    def delete_upload(self, image_id: str) -> None: ...

    def expired_uploads(self, now: float) -> list[str]: ...

    def ids_of(self, owner: str) -> tuple[list[str], list[str]]:
        """Its jobs' and its uploads', whether or not the jobs can be read."""

    def usage(self) -> Usage: ...

    def require_space(self, size: int) -> None:
        """Raises StoreFull unless the disk or the memory has space for so many more bytes."""

    def tidy(self) -> None:
        """Give back space that is no longer used."""

    def put_worker(self, worker: WorkerRecord) -> None: ...

    def drop_worker(self, worker_id: str) -> None: ...

    def workers(self) -> list[WorkerRecord]: ...

    def add_to_counters(self, amounts: dict[str, float]) -> None: ...

    def counters(self) -> dict[str, float]: ...
