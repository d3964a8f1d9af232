"""What is stored about a job or an image."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, TypeVar

import structlog
from pydantic import BaseModel, ValidationError, model_validator

from certmatch.errors import CodedError
from certmatch.request import Readings
from certmatch.result import Job
from certmatch_worker.jobs.migration import upgraded_record

log = structlog.get_logger(__name__)
Lane = Literal["keypoints", "pixels"]
"""A queue. Noise on pixels has its own, since such a job takes hundreds of times as long."""
LANES: tuple[Lane, ...] = ("keypoints", "pixels")
RuntimeSignature = dict[str, str | None]
"""Whatever can change a result without changing the request, such as the weights or the device."""
Stored = TypeVar("Stored", bound=BaseModel)


class Unreadable(CodedError):
    """Something stored is damaged, or comes from a later release."""


class Assignment(BaseModel):
    """A range of samples that is assigned to a worker."""

    start: int
    stop: int
    worker: str = ""
    until: float = 0
    tries: int = 0


class Sharing(BaseModel):
    """Of a long job, whose ranges any worker with the same signature and fingerprint may take."""

    lease: str | None  # under which it was last opened to them
    signature: RuntimeSignature
    fingerprint: list[float] | None = None  # None until there is a tally
    attempt: int = 1  # the try that began this tally; later ones that add to it do not count
    unassigned: int = 0  # the first sample that no worker has had
    done: int = 0
    assignments: list[Assignment] = []
    seconds: float = 0  # for which any range was out, up to `since`
    since: float | None = None  # None while none is
    ranges_timed: int = 0
    best_rate: float = 0  # samples a second, in the quickest range

    def keep_time(self, now: float) -> None:
        self.seconds += max(now - (self.since or now), 0)
        self.since = now if self.assignments else None


class JobRecord(BaseModel):
    """A job, less its request and result, which are large and stored beside it. Times are Unix seconds."""

    format_version: Literal[4] = 4
    job: Job
    owner: str
    lane: Lane
    model: str
    size: int  # bytes counted against the quota, with an allowance for the result, and without `images`
    idempotency_key: str | None = None
    fingerprint: str | None = None
    attempts: int = 0
    lease: str | None = None  # names the one run that may still write to this job
    lease_until: float = 0
    expires_at: float | None = None
    first_signature: RuntimeSignature | None = None
    sharing: Sharing | None = None
    images: dict[str, str] = {}  # the names of the stored images that it holds, by role
    draws_every_sample: bool = False  # it has keypoints on both images, and no target at which it might stop
    webhook_due: float = 0  # the next attempt, once the job has ended
    readings: Readings = {}

    @model_validator(mode="before")
    @classmethod
    def _in_any_version(cls, stored: Any) -> Any:
        return upgraded_record(stored)

    @property
    def owes_webhook(self) -> bool:
        return self.job.webhook is not None and self.job.webhook.status == "pending"

    @property
    def sure_samples(self) -> int:
        return self.job.progress.total * self.draws_every_sample

    @property
    def held_images(self) -> set[str]:
        return set(self.images.values())

    @property
    def is_shared(self) -> bool:
        """Whether workers may join it now."""
        return self.lease is not None and self.sharing is not None and self.sharing.lease == self.lease

    def seconds_run(self, now: float) -> float:
        """What counts against the deadline: not the time for which a long job lets others go first."""
        before = self.sharing.seconds if self.sharing else 0
        if self.sharing and self.is_shared:
            return before + max(now - (self.sharing.since or now), 0)
        return before + (now - self.job.started_at.timestamp() if self.job.started_at else 0)

    @property
    def position(self) -> str:
        return position(self.job.created_at, self.job.id)


class UploadRecord(BaseModel):
    """An image from POST /v1/images. It holds the stored image as a job does."""

    id: str
    owner: str
    image: str  # the stored image's name
    displayed_size: tuple[int, int]
    expires_at: float
    size: int = 1024  # bytes counted against the quota, without the image

    @property
    def held_images(self) -> set[str]:
        return {self.image}


def position(created_at: datetime, job_id: str) -> str:
    """Sorts as creation time does, and is unique."""
    return f"{created_at:%Y%m%d%H%M%S%f}.{job_id}"


def readable(schema: type[Stored], texts: Iterable[tuple[str, bytes]]) -> list[Stored]:
    """Of (id, text) pairs, the records that can be read."""
    records = []
    for name, text in texts:
        with suppress(Unreadable):
            records.append(read(schema, text, name))
    return records


def read(schema: type[Stored], text: bytes, name: str) -> Stored:
    try:
        return schema.model_validate_json(text)
    except ValidationError as error:
        _warn_once(name, schema.__name__)
        raise Unreadable("unreadable_job") from error


@lru_cache(10_000)
def _warn_once(name: str, kind: str) -> None:
    log.warning("unreadable record", id=name, kind=kind)
