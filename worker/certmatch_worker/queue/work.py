"""All that the queue knows of what a job computes."""

from collections.abc import Callable
from typing import Any, Protocol

from certmatch.request import JobRequest
from certmatch.result import Result
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.records import Footing, Lane

Tally = Any
"""What a job's finished ranges add up to, as plain JSON."""


class Sampling(Protocol):
    """A job's numbered samples. Ranges of them can be taken anywhere, and added in any order."""

    def first_tally(self) -> Tally: ...

    def next_range(self, tally: Tally, start: int) -> range:
        """Under a second of work, or empty if none can start before others have been added."""

    def take(self, tally: Tally, samples: range, on_batch: Callable[[int], None]) -> Any: ...

    def add(self, tally: Tally, samples: range, piece: Any) -> Tally: ...

    def is_over(self, tally: Tally) -> bool: ...

    def is_long(self, done: int) -> bool: ...


class Work(Protocol):
    @property
    def sampling(self) -> Sampling | None: ...

    def fingerprint(self) -> list[float]:
        """Equal, but for rounding, on workers whose samples may be added up."""

    def result(self, tally: Tally) -> Result: ...


class Executor(Protocol):
    @property
    def read_ahead(self) -> int:
        """How many queued jobs to decode while one runs."""

    def footings(self) -> dict[str, Footing]:
        """Of each model that is ready, by name."""

    def decode(self, request: JobRequest) -> Any:
        """On any thread."""

    def is_plainly_long(self, samples: int) -> bool:
        """So that workers get ready for it at the same time, and only once they have a place for it."""

    def start(self, decoded: Any) -> Work: ...

    def device_works(self) -> bool: ...


StartExecutor = Callable[[Jobs, str, Lane], Executor]
"""Gets a worker's id and lane, in the process that will run the jobs. Returns once a model is loaded."""
