"""A job's work as a coroutine, which pauses at the first yield point after its time slice."""

import time
from collections.abc import Callable

from greenlet import getcurrent, greenlet

from certmatch_models.features.owners import working_for
from certmatch_models.yielding import yielding_to


class Coroutine:
    def __init__(self, owner: str, lets_others_run: bool) -> None:
        self.owner, self.lets_others_run = owner, lets_others_run
        self._greenlet, self._until = greenlet(), 0.0

    @property
    def is_paused(self) -> bool:
        return bool(self._greenlet) and self._greenlet is not getcurrent()

    def load(self, work: Callable[[], None]) -> None:
        """It starts at the next `run`."""

        def as_the_job() -> None:
            with working_for(self.owner), yielding_to(self):
                work()

        self._greenlet = greenlet(as_the_job)

    def run(self, seconds: float) -> None:
        """Raises what the work raises."""
        self._until = time.monotonic() + seconds
        self._greenlet.switch()

    def stop(self) -> None:
        if self.is_paused:
            self._greenlet.throw()

    def __call__(self, is_waiting: bool) -> bool:
        """At a yield point."""
        if is_waiting or time.monotonic() > self._until:
            assert self._greenlet.parent is not None
            self._greenlet.parent.switch()
        return self.lets_others_run
