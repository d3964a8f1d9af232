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

from certmatch_worker.logs import configure_logging
from certmatch_worker.queue.broker import TASK, make_celery, queue_name
from certmatch_worker.queue.celery_calls import CeleryWorkers
from certmatch_worker.queue.held_job import GaveUp
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.records import Lane
from certmatch_worker.queue.runner import Runner, stop_on_sigterm
from certmatch_worker.queue.stores.base import StoreUnavailable
from certmatch_worker.queue.stores.redis import RedisStore
from certmatch_worker.queue.work import StartExecutor
from certmatch_worker.settings import Settings


def is_ready_here(settings: Settings) -> bool:
    """Whether a worker on this host has its models loaded and has lately reached the store."""
    with suppress(StoreUnavailable):
        workers = Jobs(settings).store.workers()
        here = [worker for worker in workers if worker.id.rpartition("-")[0] == socket.gethostname()]
        return any(worker.state == "ready" and worker.is_alive for worker in here)
    return False


def work(settings: Settings, lane: Lane, start: StartExecutor) -> NoReturn:
    """A prefork worker with one child, which alone imports torch. It exits with 0 only if asked to stop."""
    celery, worker_id = make_celery(settings), f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
    signals.setup_logging.connect(lambda **_: configure_logging(), weak=False)
    stopping = RawValue(ctypes.c_bool)  # only the parent is told, and it waits for the child's task
    signals.worker_shutting_down.connect(lambda **_: setattr(stopping, "value", True), weak=False)

    @cache
    def runner() -> Runner:
        stop_on_sigterm()
        jobs = Jobs(settings)
        assert isinstance(jobs.store, RedisStore)
        peers = CeleryWorkers(jobs.store, settings)
        jobs.on_end, invite = peers.announce_end, partial(peers.wake_the_others, lane)
        jobs.is_stopping = lambda: stopping.value
        return Runner(jobs, lane, start(jobs, worker_id, lane), worker_id, invite, is_replaceable=True)

    signals.worker_process_init.connect(lambda **_: runner(), weak=False)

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
