"""Queued jobs that are decoded while another runs. They are not claimed, so a crash costs them nothing."""

from concurrent.futures import Future, ThreadPoolExecutor

from certmatch_worker.queue.held_job import Read, read_job
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.records import JobRecord
from certmatch_worker.queue.work import Executor


class ReadAhead:
    def __init__(self, jobs: Jobs, executor: Executor) -> None:
        self.jobs, self.executor, self.most = jobs, executor, executor.read_ahead
        self.begun: dict[str, Future[Read]] = {}
        self._pool = ThreadPoolExecutor(max(self.most, 1))

    def cover(self, records: list[JobRecord]) -> None:
        """Have the first few of these read, and no others."""
        self.begun = {
            one.job.id: self.begun.get(one.job.id)
            or self._pool.submit(read_job, self.jobs, self.executor, one)
            for one in records[: self.most]
        }

    def take(self, job_id: str) -> Future[Read] | None:
        return self.begun.pop(job_id, None)
