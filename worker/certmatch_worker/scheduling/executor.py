"""All that scheduling knows of the engine."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from certmatch.notices import Notice
from certmatch.request import JobRequest
from certmatch.result import Result
from certmatch_worker.jobs.records import RuntimeSignature

# The engine's own types, which we only pass back to it.
Decoded = Any  # a request with its images
Tally = Any  # what the finished ranges add up to
Piece = Any  # what one range found


class Sampling(Protocol):
    """A job's numbered samples. Ranges of them can be taken anywhere, and added in any order."""

    def first_tally(self) -> Tally: ...

    def next_range(self, tally: Tally, start: int) -> range:
        """Under a second of work, or empty if none can start before others have been added."""

    def take(self, tally: Tally, samples: range, on_batch: Callable[[int], None]) -> Piece: ...

    def add(self, tally: Tally, samples: range, piece: Piece) -> Tally: ...

    def is_over(self, tally: Tally) -> bool: ...

    def is_long(self, done: int) -> bool: ...

    def to_json(self, tally: Tally) -> bytes: ...

    def from_json(self, text: bytes) -> Tally: ...


class Work(Protocol):
    @property
    def sampling(self) -> Sampling | None: ...

    def fingerprint(self) -> list[float]:
        """Equal, but for rounding, on workers whose samples may be added up."""

    def result(self, tally: Tally, notices: Callable[[str], Sequence[Notice]]) -> Result:
        """`notices` gives any of our own, for the name of the model that ran."""


class Executor(Protocol):
    @property
    def read_ahead(self) -> int:
        """How many queued jobs to decode while one runs."""

    def signatures(self) -> dict[str, RuntimeSignature]:
        """Of each model that is ready, by name."""

    def decode(self, request: JobRequest) -> Decoded:
        """On any thread."""

    def is_plainly_long(self, samples: int) -> bool:
        """So that workers get ready for it at the same time, and only once they have a slot for it."""

    def start(self, decoded: Decoded) -> Work: ...

    def device_works(self) -> bool: ...
