"""What is stored about jobs and workers. Older and newer processes read it too: see compatibility.py."""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Literal, TypeVar

import structlog
from pydantic import BaseModel, ConfigDict, ValidationError

from certmatch.request import Readings
from certmatch.result import FailedModel, Job, ModelInfo, Progress

log = structlog.get_logger(__name__)
Lane = Literal["keypoints", "pixels"]
LANES: tuple[Lane, ...] = ("keypoints", "pixels")
Footing = dict[str, str | None]
"""What a model runs on, by name: whatever can change a result without changing the request."""
Stored = TypeVar("Stored", bound=BaseModel)
KEEP_UNKNOWN_FIELDS = ConfigDict(extra="allow")
NEEDS = " [needs "
UPLOAD_PREFIX = "img_"


class Unreadable(Exception):
    """Something stored is damaged, or comes from a later release."""


class StoredProgress(Progress):
    model_config = KEEP_UNKNOWN_FIELDS


class StoredJob(Job):
    model_config = KEEP_UNKNOWN_FIELDS

    progress: StoredProgress


class Loan(BaseModel):
    """A range of samples that is out with a worker."""

    start: int
    stop: int
    borrower: str = ""
    until: float = 0
    tries: int = 0


class Sharing(BaseModel):
    """Of a long job, whose ranges any worker with the same footing and fingerprint may take."""

    model_config = KEEP_UNKNOWN_FIELDS

    lease: str | None  # under which it was last opened to them
    footing: Footing
    fingerprint: list[float] | None = None  # None until there is a tally
    attempt: int = 1  # the try that began this tally; later ones that add to it do not count
    lent: int = 0  # the first sample that was never lent
    done: int = 0
    loans: list[Loan] = []
    seconds: float = 0  # for which any range was out, up to `since`
    since: float | None = None  # None while none is
    ranges_timed: int = 0
    best_rate: float = 0  # samples a second, in the quickest range

    def keep_time(self, now: float) -> None:
        self.seconds += max(now - (self.since or now), 0)
        self.since = now if self.loans else None


class JobRecord(BaseModel):
    """A job, less its request and result, which are large and stored beside it. Times are Unix seconds."""

    model_config = KEEP_UNKNOWN_FIELDS

    format_version: Literal[1] = 1
    job: StoredJob
    owner: str
    lane: str  # one that we do not know is left to the workers that do
    model: str  # its name, and any needs
    size: int  # bytes counted against the quota, with room for the result, and without `images`
    idempotency_key: str | None = None
    fingerprint: str | None = None
    attempts: int = 0
    lease: str | None = None  # names the one run that may still write to this job
    lease_until: float = 0
    expires_at: float | None = None
    first_footing: Footing | None = None
    sharing: Sharing | None = None
    images: dict[str, str] = {}  # the names of the stored images that it holds, by role
    draws_every_sample: bool = False  # it has keypoints on both images, and no target at which it might stop
    webhook_due: float = 0  # the next attempt, once the job has ended
    readings: Readings = {}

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

    @property
    def model_name(self) -> str:
        return self.model.partition(NEEDS)[0]

    @property
    def needs(self) -> set[str]:
        """The request's fields that a worker must know, beyond release 0.1's."""
        return set(self.model.partition(NEEDS)[2].removesuffix("]").split())

    def add_needs(self, fields: set[str]) -> None:
        """They go into `model`, which is all that a worker of release 0.1 looks at before it claims a job."""
        if fields:
            self.model = f"{self.model_name}{NEEDS}{' '.join(sorted(self.needs | fields))}]"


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


class Pace(BaseModel):
    """About how long a worker takes for a sample of n and m points: `seconds` x (n x m) ** `power`."""

    seconds: float
    power: float


class WorkerRecord(BaseModel):
    id: str
    lane: str
    models: list[ModelInfo]
    state: Literal["loading", "ready", "failed"] = "loading"
    detail: str = "the model's weights are downloading or loading"
    alive_until: float = 0
    failed: list[FailedModel] = []
    device_fault: str | None = None  # why it runs on the CPU, though the machine has a GPU
    meets: set[str] = set()  # of jobs' needs
    loads_begun: dict[str, int] = {}  # for each model, those that its process did not live to end
    paces: dict[str, Pace] = {}  # of the models for which one is known
    identities: dict[str, str] = {}  # of each loaded model: equal where its answers are

    @property
    def is_alive(self) -> bool:
        return self.alive_until > time.time()

    def offers(self, job: JobRecord) -> bool:
        names = {model.name for model in self.models}
        return job.lane == self.lane and job.model_name in names and job.needs <= self.meets

    def can_serve(self, job: JobRecord) -> bool:
        """Now: the model is not only on offer, but loaded."""
        is_loaded = self.state == "ready" and all(one.name != job.model_name for one in self.failed)
        return self.is_alive and is_loaded and self.offers(job)


def current(workers: list[WorkerRecord]) -> list[WorkerRecord]:
    """Those that are alive or, while none is, those that were."""
    return [one for one in workers if one.is_alive] or workers


def summary(failures: list[FailedModel]) -> str:
    """Models that failed for one cause are named together."""
    names = defaultdict(list)
    for failure in failures:
        names[failure.error].append(failure.name)
    return "; ".join(str(FailedModel(name=", ".join(same), error=error)) for error, same in names.items())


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
        raise Unreadable("this job is damaged, or was stored by a later release of certmatch") from error


@lru_cache(10_000)
def _warn_once(name: str, kind: str) -> None:
    log.warning("unreadable record", id=name, kind=kind)
