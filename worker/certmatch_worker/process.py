"""A worker process: the engine's models, announced to the queue and put to work for it."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from itertools import count

import structlog

from certmatch_worker.engine.shelf import ModelFailed, Shelf
from certmatch_worker.queue import embedded
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.presence import Presence
from certmatch_worker.queue.records import Lane, Pace, summary
from certmatch_worker.queue.watchdog import Watched
from certmatch_worker.queue.work import Executor
from certmatch_worker.threads import limit_threads

log = structlog.get_logger("certmatch_worker.process")  # __name__ is __main__ in the embedded child
LONGEST_PAUSE_SECONDS = 60
MOST_DEATHS = 2  # one may have been a kill from outside


def start_worker(jobs: Jobs, worker_id: str, lane: Lane) -> Executor:
    """It imports torch, and so touches CUDA, only once it is called: after any fork."""
    watched = Watched(jobs.settings.patience_seconds)
    shelf = Loading(jobs, worker_id, lane).shelf
    from certmatch_worker.engine.executor import Engine

    executor = Engine(shelf)
    watched.end_loading()
    return executor


class Loading:
    def __init__(self, jobs: Jobs, worker_id: str, lane: Lane) -> None:
        """Returns once a model is loaded. Those that failed are tried again in the background."""
        self.settings, self.shelf = jobs.settings, Shelf(jobs.settings, warms_up=True)
        self.presence = Presence(jobs, worker_id, lane)
        self._logged: set[str] = set()
        for name in self.shelf.entries:
            self._attempt(self.shelf.read, name)
        self._publish()
        self._threads = limit_threads(self.settings)
        pauses = (min(2 ** min(number, 10), LONGEST_PAUSE_SECONDS) for number in count(1))
        while not self._load_the_rest():
            time.sleep(next(pauses))
        log.info("worker ready", worker=worker_id, device=self.shelf.loader.device)
        if fault := self.shelf.loader.device_fault:
            log.warning("GPU not used", cause=fault)
        threading.Thread(target=self._keep_trying, args=(pauses,), daemon=True).start()

    def _load_the_rest(self) -> bool:
        """Whether any model is loaded."""
        for name in self.shelf.entries:
            if name not in self.shelf.loaded:
                self._attempt(self.shelf.load, name)
                self._publish()
        if self.shelf.loaded:
            loader = self.shelf.loader
            self._publish(
                state="ready", detail=f"models loaded on {loader.device}", device_fault=loader.device_fault
            )
        else:
            self._publish(
                state="failed", detail=f"no model is loaded. {summary(self.shelf.offered().failed)}"
            )
        return bool(self.shelf.loaded)

    def _keep_trying(self, pauses: Iterator[float]) -> None:
        while len(self.shelf.loaded) < len(self.shelf.entries):
            time.sleep(next(pauses))
            self._load_the_rest()

    def _attempt(self, action: Callable[[str], object], name: str) -> None:
        """A user's model may end the process, so the attempt is in the store before it starts."""
        begun, watched = self.presence.record.loads_begun, not self.shelf.entries[name].is_built_in
        try:
            if begun.get(name, 0) >= MOST_DEATHS:
                cause = f"the process died in each of {MOST_DEATHS} tries; restart the worker to try again"
                raise self.shelf.mark_failed(name, cause)
            if watched:
                self.presence.announce(
                    loads_begun=begun | {name: begun.get(name, 0) + 1}, detail=f"loading {name}"
                )
            action(name)
        except ModelFailed as error:
            if str(error) not in self._logged:
                self._logged.add(str(error))
                log.exception("model failed to load", model=name)
        finally:
            if watched:
                self.presence.announce(loads_begun=begun | {name: 0} if name in self.shelf.loaded else begun)

    def _publish(self, **state: str | None) -> None:
        offered = self.shelf.offered()
        self.presence.announce(
            models=offered.models,
            failed=offered.failed,
            paces=self._paces(),
            identities=self.shelf.identities(),
            **state,
        )

    def _paces(self) -> dict[str, Pace]:
        """On a CPU, as if every thread helped in full. No GPU has been measured, nor noise on pixels."""
        paces = {}
        for name, loaded in self.shelf.loaded.copy().items():
            cost = loaded.model.abilities.cost
            if cost and loaded.device.type == "cpu" and self.presence.record.lane == "keypoints":
                paces[name] = Pace(seconds=cost.seconds_a_pair / self._threads, power=cost.power)
        return paces


if __name__ == "__main__":
    embedded.work("pixels" if sys.argv[1] == "pixels" else "keypoints", int(sys.argv[2]), start_worker)
