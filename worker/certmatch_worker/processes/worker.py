"""A worker process: the engine's models, put to work for one queue."""

import os
import signal
from collections.abc import Callable

import structlog

from certmatch_worker.jobs.lifecycle import Jobs
from certmatch_worker.processes.memory_growth import MemoryGrowth
from certmatch_worker.processes.model_loading import ModelLoading
from certmatch_worker.processes.presence import Presence
from certmatch_worker.processes.watchdog import Watched
from certmatch_worker.scheduling.runner import Runner

log = structlog.get_logger(__name__)


class Stopping(KeyboardInterrupt):
    """The process was asked to stop. Anything else that a plug-in raises, SystemExit too, is its fault."""


def stop_on_sigterm() -> None:
    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not interrupt the handing back
        raise Stopping

    signal.signal(signal.SIGTERM, stop)


def start_worker(jobs: Jobs, presence: Presence, invite: Callable[[], None] = lambda: None) -> Runner:
    """Returns once a model is loaded. Only this imports torch, which must not touch CUDA before a fork."""
    watched = Watched(jobs.settings.patience_seconds)
    registry = ModelLoading(jobs.settings, presence).registry
    from certmatch_worker.engine.executor import Engine

    engine, growth = Engine(registry), MemoryGrowth(jobs.settings.max_worker_growth_bytes)
    watched.end_loading()

    def exit_if_grown(model: str, long_jobs: int) -> None:
        if growth.is_excessive(model, long_jobs):
            log.warning("worker replaced", cause="its memory keeps growing", model=model)
            runner.run_until_idle(lambda: True)
            os._exit(1)

    runner = Runner(jobs, presence.record.lane, engine, presence.record.id, invite, exit_if_grown)
    return runner
