"""The distributed way of running.

A message only wakes a worker, which then takes jobs and ranges from the store until there are none. So a
message may be lost, repeated or late without harm, and a recovered job keeps its place in the queue.
"""

import ctypes
import socket
import sys
import uuid
from contextlib import suppress
from functools import cache, partial
from multiprocessing.sharedctypes import RawValue
from typing import NoReturn

from celery import signals

from certmatch_worker.jobs.lifecycle import GaveUp
from certmatch_worker.jobs.records import Lane
from certmatch_worker.jobs.store import StoreUnavailable
from certmatch_worker.logs import configure_logging
from certmatch_worker.processes.broker import TASK, make_celery, queue_name
from certmatch_worker.processes.celery_calls import CeleryWorkers
from certmatch_worker.processes.presence import Presence
from certmatch_worker.processes.worker import start_worker, stop_on_sigterm
from certmatch_worker.scheduling.runner import Runner
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs
from certmatch_worker.stores.redis import RedisStore


def is_ready_here(settings: Settings) -> bool:
    """Whether a worker on this host has its models loaded and has lately reached the store."""
    with suppress(StoreUnavailable):
        workers = open_jobs(settings).store.workers()
        here = [worker for worker in workers if worker.id.rpartition("-")[0] == socket.gethostname()]
        return any(worker.state == "ready" and worker.is_alive for worker in here)
    return False


def work(settings: Settings, lane: Lane, on_standby: bool = False) -> NoReturn:
    """A prefork worker with one child, which alone imports torch. It exits with 0 only if asked to stop.

    `on_standby`, it loads its models only when a job comes.
    """
    celery, worker_id = make_celery(settings), f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
    signals.setup_logging.connect(lambda **_: configure_logging(), weak=False)
    stopping = RawValue(ctypes.c_bool)  # only the parent is told, and it waits for the child's task
    signals.worker_shutting_down.connect(lambda **_: setattr(stopping, "value", True), weak=False)

    @cache
    def presence() -> Presence:
        return Presence(open_jobs(settings), worker_id, lane)

    @cache
    def runner() -> Runner:
        stop_on_sigterm()
        jobs = open_jobs(settings)
        assert isinstance(jobs.store, RedisStore)
        peers = CeleryWorkers(jobs.store, settings)
        jobs.on_end, jobs.is_stopping = peers.announce_end, lambda: stopping.value
        return start_worker(jobs, presence(), partial(peers.wake_the_others, lane))

    def stand_by() -> None:
        presence().announce(state="standby", detail="it loads its models when a job comes")

    signals.worker_process_init.connect(lambda **_: stand_by() if on_standby else runner(), weak=False)

    @celery.task(name=TASK)
    def run_next() -> None:
        stop_on_sigterm()  # the pool sets its own handler after the models are loaded
        with suppress(GaveUp):
            runner().run_until_idle(lambda: stopping.value)

    options = [
        "--pool=prefork",
        "--concurrency=1",
        "--without-gossip",
        "--without-mingle",
        "--without-heartbeat",
    ]
    with suppress(SystemExit):  # Celery's code is 0 after most failures too
        celery.worker_main(
            ["--quiet", "worker", *options, f"--queues={queue_name(lane)}", f"--hostname={worker_id}"]
        )
    sys.exit(int(not stopping.value))
