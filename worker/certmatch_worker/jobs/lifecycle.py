"""A job's life, over either store: queued, running under a lease, and exactly one final state."""

import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import structlog

from certmatch.notices import Notice, notice
from certmatch.request import JobRequest, Readings
from certmatch.result import Delivery, Job, Progress, Result, Status
from certmatch_models.catalogue.entries import DETECTED_POINTS
from certmatch_worker.jobs.forecast import hopeless_pace
from certmatch_worker.jobs.quota import Quota
from certmatch_worker.jobs.records import (
    JobRecord,
    Lane,
    RuntimeSignature,
    Unreadable,
    read,
)
from certmatch_worker.jobs.store import Blobs, Change, Store, StoreFull, StoreUnavailable
from certmatch_worker.jobs.stored_request import (
    StoredRequest,
    for_the_overlay,
    preview_of,
)
from certmatch_worker.jobs.uploads import Uploads
from certmatch_worker.jobs.workers import WorkerRecord
from certmatch_worker.logs import warn_now_and_then
from certmatch_worker.seeds import seed_for
from certmatch_worker.settings import Settings

log = structlog.get_logger(__name__)
T = TypeVar("T")
RETRY_SECONDS, REFUSAL_SECONDS, WEBHOOK_GRACE_SECONDS = 0.5, 10, 60
DURATION_BUCKETS = (0.25, 0.5, 1, 2, 5, 15, 60, 300, 1800, float("inf"))


class GaveUp(KeyboardInterrupt):
    """The worker must stop, and the store is away. Its jobs come back when their leases run out."""


class Jobs:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store, self.quota = settings, store, Quota(settings)
        self.uploads = Uploads(store, self.quota)
        self._refused = 0, 0.0  # the bytes of the last job that did not fit, and until when it counts
        self.on_end: Callable[[str], None] = lambda job_id: None
        self.is_stopping: Callable[[], bool] = lambda: False  # then no outage of the store is waited out

    def submit(
        self,
        request: JobRequest,
        owner: str,
        idempotency_key: str | None = None,
        fingerprint: str | None = None,
        model: str | None = None,
        previews: Mapping[str, bytes] | None = None,
    ) -> JobRecord:
        """Fixes the seed and the model, so that a run after a crash repeats the first one. `previews`, by
        side, take the images' place once the job has succeeded."""
        request = request.model_copy(update={"seed": seed_for(request)})
        stored = StoredRequest.of(request, owner, previews or {})
        progress = Progress(done=0, total=request.selection + request.samples)
        job = Job(id=secrets.token_hex(16), status=Status.QUEUED, progress=progress, created_at=_now())
        job.metadata = request.metadata
        job.webhook = Delivery(url=request.webhook) if request.webhook else None
        record = JobRecord(
            job=job,
            owner=owner,
            lane=lane_of(request),
            model=model or request.model or self.settings.default_model,
            size=len(stored.payload) + _most_result_bytes(request) + _size_of_notes(job, request.readings),
            readings=request.readings,
            idempotency_key=idempotency_key,
            fingerprint=fingerprint,
            images=stored.names,
            draws_every_sample=request.target_radius is None and not request.lacks_keypoints,
        )
        self._refused = 0, 0
        try:
            found = self.store.insert(
                record, stored.payload, stored.images, partial(self.quota.require, owner)
            )
        except StoreFull:
            self._refused = record.size + sum(map(len, stored.images.values())), time.time() + REFUSAL_SECONDS
            raise
        if found is record:
            log.info("job queued", job_id=record.job.id, model=record.model, lane=record.lane)
        return found

    def require_space(self) -> None:
        """Raises StoreFull until the disk or the memory has space, also for a job that it just refused."""
        size, until = self._refused
        self.store.require_space(size if time.time() < until else 0)

    def request(self, record: JobRecord) -> JobRequest | None:
        """As it stands for that record: with previews for images once it has succeeded. None if the job has
        since been deleted, or has ended and let go of its images."""
        if not (payload := self.store.blob(record.job.id, "request")):
            return None
        request = read(JobRequest, payload, record.job.id)
        names = {
            key: record.images.get(key) or record.images.get(preview_of(key)) for key in request.pictures
        }
        images = {key: self.store.image(one) or b"" for key, one in names.items() if one}
        request = request.with_images(images)
        return request if request.a.image and request.b.image and all(images.values()) else None

    def patiently(self, action: Callable[[], T]) -> T:
        """Wait out an outage of the store rather than lose the work."""
        while True:
            try:
                return action()
            except StoreUnavailable as error:
                warn_now_and_then("store unavailable", str(error))
            if self.is_stopping():
                raise GaveUp
            time.sleep(RETRY_SECONDS)

    def with_result(self, record: JobRecord) -> Job | None:
        """None if the job was deleted meanwhile."""
        if record.job.status is not Status.SUCCEEDED:
            return record.job
        if not (payload := self.store.blob(record.job.id, "result")):
            return None
        result = read(Result, payload, record.job.id)
        result.job_id, result.metadata = record.job.id, record.job.metadata
        result.add_readings(record.readings)
        return record.job.model_copy(update={"result": result})

    def cancel(self, job_id: str) -> None:
        self._update(job_id, lambda r: None if r.job.status.is_final else self.ended(r, Status.CANCELED))

    def claim(self, job_id: str, lane: Lane, models: Mapping[str, RuntimeSignature]) -> JobRecord | None:
        """Take a queued job, if we can run it. Of two workers that try, one gets it."""

        def claim(record: JobRecord) -> JobRecord | None:
            if record.job.status is not Status.QUEUED or not can_run(record, lane, models):
                return None
            now, lease, signature = time.time(), self.settings.lease_seconds, models[record.model]
            # We would have to start again, so a worker that can go on from its ranges gets some time to come.
            if record.sharing and record.sharing.signature != signature and now < record.lease_until + lease:
                return None
            record.job.status, record.job.started_at = Status.RUNNING, _now()
            record.lease, record.lease_until = secrets.token_hex(8), now + lease
            record.attempts += 1
            record.first_signature = record.first_signature or signature
            return record

        return self._update(job_id, claim)

    def still_holds(self, claimed: JobRecord) -> bool:
        with suppress(Unreadable):
            current = self.store.get(claimed.job.id)
            return current is not None and current.lease == claimed.lease
        return False

    def renew(self, claimed: JobRecord, done: int) -> bool:
        def extend(record: JobRecord) -> JobRecord:
            record.lease_until = time.time() + self.settings.lease_seconds
            record.job.progress.done = (
                record.sharing.done if record.sharing else min(done, record.job.progress.total)
            )
            return record

        return self.store.update(claimed.job.id, if_held(claimed, extend)) is not None

    def succeed(self, claimed: JobRecord, result: Result) -> None:
        certificate, payload = result.certificate, result.model_dump_json().encode()
        done = certificate.selection_samples + certificate.samples if certificate else 0
        size = len(payload) + len(self.store.blob(claimed.job.id, "request") or b"")

        def end(record: JobRecord) -> JobRecord:
            record.size = size + _size_of_notes(record.job, record.readings)
            record.job.progress.done = record.job.progress.total = done
            return self.ended(record, Status.SUCCEEDED)

        if record := self.store.update(claimed.job.id, if_held(claimed, end), {"result": payload}):
            abstentions = int(bool(certificate and not certificate.certified))
            self.note_status(record, {f"samples:{claimed.lane}": done, "abstentions": abstentions})

    def fail(self, claimed: JobRecord, error: Notice) -> None:
        self._update(
            claimed.job.id, if_held(claimed, lambda record: self.ended(record, Status.FAILED, error))
        )

    def hand_back(self, claimed: JobRecord) -> None:
        """An orderly shutdown is not the job's fault, so it costs no try."""
        self._update(claimed.job.id, if_held(claimed, lambda one: _requeued(one, max(one.attempts - 1, 0))))

    def recover(self) -> None:
        """Requeue or fail jobs whose worker went silent, and fail those that miss their deadline."""
        recovered = partial(self._recovered, self.store.workers())
        for record in self.store.unfinished():
            if recovered(record):
                self._update(record.job.id, recovered)

    def give_up_on(self, job_id: str, cause: Notice) -> None:
        """Fail a queued job that no worker will take."""
        self._update(
            job_id, lambda r: self.ended(r, Status.FAILED, cause) if r.job.status is Status.QUEUED else None
        )

    def purge(self, owner: str) -> tuple[int, int]:
        """Delete all its jobs and stored images, and count each."""
        job_ids, image_ids = self.store.ids_of(owner)
        for job_id in job_ids:
            self.store.delete(job_id)
        for image_id in image_ids:
            self.store.delete_upload(image_id)
        return len(job_ids), len(image_ids)

    def remove_expired(self) -> None:
        def keep_for_its_webhook(record: JobRecord) -> JobRecord | None:
            record.expires_at = max(record.webhook_due, time.time()) + WEBHOOK_GRACE_SECONDS
            return record if record.owes_webhook else None

        self.uploads.remove_expired()
        for job_id in self.store.expired(time.time()):
            with suppress(Unreadable, StoreFull):
                is_owed = (record := self.store.get(job_id)) and record.owes_webhook
                if is_owed and self.store.update(job_id, keep_for_its_webhook):
                    continue
            self.store.delete(job_id)

    def _recovered(self, workers: list[WorkerRecord], record: JobRecord) -> JobRecord | None:
        if record.job.status is not Status.RUNNING or record.job.started_at is None:
            return None
        deadline = self.settings.deadline_seconds
        # Time for which the whole service was down is not the job's.
        if record.seconds_run(min(time.time(), record.lease_until)) > deadline:
            return self.ended(record, Status.FAILED, notice("past_deadline", deadline=deadline))
        if time.time() < record.lease_until:
            cause = hopeless_pace(record, workers, deadline)
            return self.ended(record, Status.FAILED, cause) if cause else None
        if record.attempts >= self.settings.max_attempts:
            return self.ended(record, Status.FAILED, notice("worker_died", tries=record.attempts))
        return _requeued(record, record.attempts)

    def ended(self, record: JobRecord, status: Status, error: Notice | None = None) -> JobRecord:
        record.job.status, record.job.error, record.job.finished_at = status, error, _now()
        record.lease, record.expires_at = None, time.time() + self.settings.retention_seconds
        record.sharing, record.images = (
            None,
            for_the_overlay(record.images) if status is Status.SUCCEEDED else {},
        )
        return record

    def _update(self, job_id: str, change: Change, blobs: Blobs | None = None) -> JobRecord | None:
        """A change of status."""
        if record := self.store.update(job_id, change, blobs):
            self.note_status(record)
        return record

    def note_status(self, record: JobRecord, more: dict[str, float] | None = None) -> None:
        """To those who wait, and in the log and the counters."""
        job = record.job
        if job.status.is_final:
            self.on_end(job.id)
        error = {"error": job.error.message, "code": job.error.code} if job.error else {}
        log.info(f"job {job.status}", job_id=job.id, attempt=record.attempts, **error)
        amounts: dict[str, float] = {f"jobs:{job.status}": 1} if job.status.is_final else {}
        if job.status is Status.SUCCEEDED and job.started_at and job.finished_at:
            seconds = (job.finished_at - job.started_at).total_seconds()
            bucket = next(limit for limit in DURATION_BUCKETS if seconds <= limit)
            amounts |= {f"seconds:{record.lane}": seconds, f"bucket:{record.lane}:{bucket}": 1}
        if amounts:
            with suppress(StoreUnavailable):
                self.store.add_to_counters(amounts | (more or {}))


def lane_of(request: JobRequest) -> Lane:
    return request.noise.on if request.samples else "keypoints"


def can_run(record: JobRecord, lane: Lane, models: Mapping[str, RuntimeSignature]) -> bool:
    return record.lane == lane and record.model in models


def if_held(claimed: JobRecord, change: Change) -> Change:
    return lambda record: change(record) if record.lease == claimed.lease else None


def _requeued(record: JobRecord, attempts: int) -> JobRecord:
    if sharing := record.sharing:
        sharing.seconds, sharing.since = record.seconds_run(min(time.time(), record.lease_until)), None
    record.job.status, record.job.started_at = Status.QUEUED, None
    record.job.progress.done = sharing.done if sharing else 0
    record.lease, record.attempts = None, attempts
    return record


def _most_result_bytes(request: JobRequest) -> int:
    sides = (request.a, request.b)
    labels = sum(len(label or "") for side in sides for label in side.labels or [])
    points = (
        2 * DETECTED_POINTS if request.a.keypoints is None else sum(len(one.keypoints or []) for one in sides)
    )
    return 8192 + 450 * points + 6 * labels + 400 * len(request.templates)


def _size_of_notes(job: Job, readings: Readings) -> int:
    notes = *job.metadata, *job.metadata.values(), job.webhook.url if job.webhook else ""
    return len("".join([*notes, *(one.model_dump_json() for one in readings.values())]).encode())


def _now() -> datetime:
    return datetime.now(UTC)
