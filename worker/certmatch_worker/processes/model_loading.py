"""Loads a worker's models one by one, and publishes how each has fared."""

import threading
import time
from collections.abc import Callable, Iterator
from itertools import count

import structlog

from certmatch_worker.engine.registry import ModelFailed, ModelRegistry
from certmatch_worker.jobs.workers import Pace, summary
from certmatch_worker.own_process import limit_threads, without_collection
from certmatch_worker.processes.presence import Presence
from certmatch_worker.settings import Settings

log = structlog.get_logger(__name__)
LONGEST_PAUSE_SECONDS = 60
MOST_DEATHS = 2  # one may have been a kill from outside


class ModelLoading:
    def __init__(self, settings: Settings, presence: Presence) -> None:
        """Returns once a model is loaded. Those that failed are tried again in the background."""
        self.presence, self.registry = presence, ModelRegistry(settings, warms_up=True)
        presence.announce(state="loading", detail="the model's weights are downloading or loading")
        self._logged: set[str] = set()
        for name in self.registry.entries:
            self._attempt(self.registry.read, name)
        self._publish()
        with without_collection():
            self._threads = limit_threads(settings)
            is_ready = self._load_the_rest()
        pauses = (min(2 ** min(number, 10), LONGEST_PAUSE_SECONDS) for number in count(1))
        while not is_ready:
            time.sleep(next(pauses))
            is_ready = self._load_the_rest()
        log.info("worker ready", worker=presence.record.id, device=self.registry.loader.device)
        if fault := self.registry.loader.device_fault:
            log.warning("GPU not used", cause=fault)
        threading.Thread(target=self._keep_trying, args=(pauses,), daemon=True).start()

    def _load_the_rest(self) -> bool:
        """Whether any model is loaded."""
        for name in self.registry.entries:
            if name not in self.registry.loaded:
                self._attempt(self.registry.load, name)
                self._publish()
        if self.registry.loaded:
            loader = self.registry.loader
            self._publish(
                state="ready", detail=f"models loaded on {loader.device}", device_fault=loader.device_fault
            )
        else:
            self._publish(
                state="failed", detail=f"no model is loaded. {summary(self.registry.offered().failed)}"
            )
        return bool(self.registry.loaded)

    def _keep_trying(self, pauses: Iterator[float]) -> None:
        while len(self.registry.loaded) < len(self.registry.entries):
            time.sleep(next(pauses))
            self._load_the_rest()

    def _attempt(self, action: Callable[[str], object], name: str) -> None:
        """A user's model may end the process, so the attempt is in the store before it starts."""
        begun, watched = self.presence.record.loads_begun, not self.registry.entries[name].is_built_in
        try:
            if begun.get(name, 0) >= MOST_DEATHS:
                cause = f"the process died in each of {MOST_DEATHS} tries; restart the worker to try again"
                raise self.registry.mark_failed(name, cause)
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
                self.presence.announce(
                    loads_begun=begun | {name: 0} if name in self.registry.loaded else begun
                )

    def _publish(self, **state: str | None) -> None:
        offered = self.registry.offered()
        self.presence.announce(
            models=offered.models,
            failed=offered.failed,
            paces=self._paces(),
            identities=self.registry.identities(),
            **state,
        )

    def _paces(self) -> dict[str, Pace]:
        """On a CPU, as if every thread helped in full. No GPU has been measured, nor noise on pixels."""
        paces = {}
        for name, loaded in self.registry.loaded.copy().items():
            cost = self.registry.abilities(name).cost
            if cost and loaded.device.type == "cpu" and self.presence.record.lane == "keypoints":
                paces[name] = Pace(seconds=cost.seconds_a_pair / self._threads, power=cost.power)
        return paces
