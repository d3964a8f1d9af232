"""Queued jobs that are decoded while another runs. They are not claimed, so a crash costs them nothing."""

from concurrent.futures import Future, ThreadPoolExecutor

from certmatch_worker.jobs.lifecycle import Jobs
from certmatch_worker.jobs.records import JobRecord, Lane
from certmatch_worker.scheduling.executor import Decoded, Executor
from certmatch_worker.scheduling.leased_job import decode_job


class ReadAhead:
    def __init__(self, jobs: Jobs, executor: Executor, lane: Lane, worker_id: str, at_once: int) -> None:
        """`at_once` jobs that have begun may be decoded too."""
        self.jobs, self.executor, self.lane, self.worker_id = jobs, executor, lane, worker_id
        self.most = executor.read_ahead
        self.begun: dict[str, Future[Decoded]] = {}
        self._ours: set[str] = set()
        self._pool = ThreadPoolExecutor(self.most + at_once)

    def deal(self, job_ids: list[str]) -> None:
        """Workers split the queue by the jobs' ids, so that they read different jobs."""
        workers = self.jobs.store.workers() if self.most and len(job_ids) > 1 else []
        peers = sorted(
            {self.worker_id} | {one.id for one in workers if one.lane == self.lane and one.is_alive}
        )
        self._ours = {one for one in job_ids if peers[int(one, 16) % len(peers)] == self.worker_id}

    def cover(self, records: list[JobRecord]) -> None:
        """Have our first few of these read, and no others."""
        coming = [one for one in records if one.job.id in self._ours and not one.sharing]
        self.begun = {
            one.job.id: self.begun.get(one.job.id) or self._read(one) for one in coming[: self.most]
        }

    def take(self, record: JobRecord) -> Future[Decoded]:
        return self.begun.pop(record.job.id, None) or self._read(record)

    def _read(self, record: JobRecord) -> Future[Decoded]:
        return self._pool.submit(decode_job, self.jobs, self.executor, record)
