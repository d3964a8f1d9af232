"""A long job's ranges in the store: assigned to one worker at a time, and added to its tally exactly once.

Every worker on the job holds the job's one lease, so cancelling, the deadline and recovery work as for any
job. The record's `sharing` and the tally are written together, and outlive a lease.
"""

import math
import secrets
import time
from functools import cache

from certmatch.notices import notice
from certmatch.result import Status
from certmatch_worker.jobs.lifecycle import Jobs, if_held
from certmatch_worker.jobs.records import Assignment, JobRecord, RuntimeSignature, Sharing
from certmatch_worker.jobs.store import Blobs
from certmatch_worker.scheduling.executor import Piece, Sampling, Tally


class LeaseLost(Exception):
    """The job has ended or was deleted, or it was given to another worker."""


class Ranges:
    """One worker's dealings with one job."""

    def __init__(self, jobs: Jobs, held: JobRecord, signature: RuntimeSignature) -> None:
        self.jobs, self.store, self.held, self.signature = jobs, jobs.store, held, signature
        self.job_id, self._worker = held.job.id, secrets.token_hex(4)

    def announce(self) -> None:
        """Invite other workers, before there is a tally."""

        def change(record: JobRecord) -> JobRecord | None:
            if record.sharing:  # an earlier try has landed, and others may have joined since
                return None
            record.sharing = Sharing(lease=record.lease, signature=self.signature, since=time.time())
            return record

        self.store.update(self.job_id, if_held(self.held, change))

    def join(self, fingerprint: list[float], tally: bytes, done: int) -> bool:
        """Go on from the stored tally if it is of our matcher, or else from ours, which holds the first
        `done` samples. False if others are at work on it with another matcher."""
        blobs: Blobs = {}

        def change(record: JobRecord) -> JobRecord | None:
            blobs.clear()
            old = record.sharing
            if old and self._agrees(old, fingerprint):
                if old.lease != record.lease:
                    old.seconds, old.since = record.seconds_run(time.time()), None
                    old.lease, old.assignments = (
                        record.lease,
                        [_lapsed(assignment) for assignment in old.assignments],
                    )
                record.job.progress.done = old.done
                return record
            if old and old.fingerprint is not None and old.lease == record.lease:
                return None
            seconds = record.seconds_run(time.time())
            record.sharing = Sharing(
                lease=record.lease,
                signature=self.signature,
                fingerprint=fingerprint,
                unassigned=done,
                done=done,
                seconds=seconds,
                attempt=record.attempts if old and old.done else 1,
            )
            record.job.progress.done, blobs["tally"] = done, tally
            return record

        return self.store.update(self.job_id, if_held(self.held, change), blobs) is not None

    def acquire(self, sampling: Sampling) -> tuple[Tally, range] | None:
        """A range whose worker went silent, or else the next. An empty one is the task of reporting."""
        found: list[tuple[Tally, range]] = []

        def change(record: JobRecord) -> JobRecord | None:
            found.clear()
            if record.lease != self.held.lease or not (sharing := record.sharing):
                raise LeaseLost
            now, tally = time.time(), sampling.from_json(self._tally())
            if is_over := sampling.is_over(tally):
                sharing.assignments = [
                    assignment for assignment in sharing.assignments if assignment.start == assignment.stop
                ]
            # One of our own is one whose making or return the store did not confirm.
            assignment = next(
                (one for one in sharing.assignments if one.until < now or one.worker == self._worker), None
            )
            if assignment is None:
                samples = range(0) if is_over else sampling.next_range(tally, sharing.unassigned)
                if not (samples or is_over and not sharing.assignments):
                    return None
                sharing.assignments.append(assignment := Assignment(start=samples.start, stop=samples.stop))
                sharing.unassigned += len(samples)
            if assignment.worker != self._worker:
                if assignment.tries >= self.jobs.settings.max_attempts:
                    return self.jobs.ended(
                        record, Status.FAILED, notice("worker_died", tries=assignment.tries)
                    )
                assignment.worker, assignment.tries = self._worker, assignment.tries + 1
            assignment.until = record.lease_until = now + self.jobs.settings.lease_seconds
            sharing.keep_time(now)
            found.append((tally, range(assignment.start, assignment.stop)))
            return record

        record = self.store.update(self.job_id, change)
        if record and record.job.status.is_final:
            self.jobs.note_status(record)
        if record and found:
            return found[0]
        if not self.jobs.still_holds(self.held):
            raise LeaseLost
        return None

    def deliver(self, sampling: Sampling, samples: range, piece: Piece, seconds: float = 0) -> None:
        """The first delivery of a range ends its assignment, so that any other adds nothing."""
        blobs: Blobs = {}

        @cache  # finding the core can outlast a heartbeat, each of which makes Redis try the change again
        def added(tally: bytes) -> bytes:
            return sampling.to_json(sampling.add(sampling.from_json(tally), samples, piece))

        def change(record: JobRecord) -> JobRecord | None:
            sharing = record.sharing
            others = (
                [one for one in sharing.assignments if range(one.start, one.stop) != samples]
                if sharing
                else []
            )
            if sharing is None or len(others) == len(sharing.assignments):
                return None
            blobs["tally"] = added(self._tally())
            sharing.assignments, sharing.done = others, sharing.done + len(samples)
            sharing.keep_time(time.time())
            if seconds:
                sharing.ranges_timed += 1
                sharing.best_rate = max(sharing.best_rate, len(samples) / seconds)
            record.job.progress.done, record.attempts = sharing.done, sharing.attempt
            return record

        self.store.update(self.job_id, if_held(self.held, change), blobs)

    def renew(self) -> bool:
        def change(record: JobRecord) -> JobRecord:
            record.lease_until = time.time() + self.jobs.settings.lease_seconds
            for assignment in record.sharing.assignments if record.sharing else []:
                if assignment.worker == self._worker:
                    assignment.until = record.lease_until
            return record

        return self.store.update(self.job_id, if_held(self.held, change)) is not None

    def leave(self) -> None:
        """It costs no try. The job goes back to the queue, with its tally, unless others are at work."""

        def change(record: JobRecord) -> JobRecord:
            for assignment in record.sharing.assignments if record.sharing else []:
                if assignment.worker == self._worker:
                    assignment.worker, assignment.until, assignment.tries = "", 0, assignment.tries - 1
            return record

        record = self.store.update(self.job_id, if_held(self.held, change))
        if record and not (
            record.sharing
            and any(assignment.until > time.time() for assignment in record.sharing.assignments)
        ):
            self.jobs.hand_back(self.held)

    def _agrees(self, sharing: Sharing, fingerprint: list[float]) -> bool:
        theirs = sharing.fingerprint
        return (
            sharing.signature == self.signature
            and theirs is not None
            and len(theirs) == len(fingerprint)
            and all(math.isclose(*both, rel_tol=1e-5) for both in zip(theirs, fingerprint, strict=True))
            and self.store.blob(self.job_id, "tally") is not None
        )

    def _tally(self) -> bytes:
        if (stored := self.store.blob(self.job_id, "tally")) is None:
            raise LeaseLost
        return stored


def _lapsed(assignment: Assignment) -> Assignment:
    return assignment.model_copy(update={"until": 0})
