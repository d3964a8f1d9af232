"""The distributed way of running.

A message only wakes a worker, which then takes jobs and ranges from the store until there are none. So a
message may be lost, repeated or late without harm, and a recovered job keeps its place in the queue.
"""

import ctypes
import socket
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from multiprocessing.sharedctypes import RawValue

from celery import Celery, signals
from kombu.exceptions import OperationalError
from redis import RedisError

from certmatch_worker.logs import configure_logging
from certmatch_worker.queue.jobs import Jobs
from certmatch_worker.queue.records import Lane
from certmatch_worker.queue.runner import Runner, stop_on_sigterm
from certmatch_worker.queue.stores.base import StoreUnavailable
from certmatch_worker.queue.stores.redis import TIMEOUT_SECONDS, RedisStore
from certmatch_worker.queue.work import StartExecutor
from certmatch_worker.settings import Settings

TASK = "certmatch.run_next"
ENDED = "certmatch:ended"  # a channel of job ids
MOST_MESSAGES = 256  # busy workers read none, and more would only pile up


def queue_name(lane: Lane) -> str:
    return f"certmatch.{lane}"


def make_celery(settings: Settings) -> Celery:
    celery = Celery("certmatch", broker=settings.redis_url, set_as_current=False)
    celery.conf.update(
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_acks_late=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        worker_proc_alive_timeout=24 * 3600,  # the child downloads and loads the models before it is up
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
        },
    )
    return celery


class CeleryWorkers:
    """The waking of workers, by the API or by one of them, and their word to the API."""

    def __init__(self, settings: Settings, store: RedisStore) -> None:
        self.celery, self.store = make_celery(settings), store
        self.celery.conf.broker_transport_options["max_retries"] = 0
        self._closed = threading.Event()

    def wake(self, lane: Lane) -> None:
        # The job is already stored, and `keep_up` replaces a message that is lost here.
        with suppress(OperationalError, RedisError, StoreUnavailable):
            if self.store.client.llen(queue_name(lane)) < MOST_MESSAGES:
                self.celery.send_task(TASK, queue=queue_name(lane))

    def keep_up(self, wanted: dict[Lane, int]) -> None:
        for lane, messages in wanted.items():
            for _ in range(min(messages, MOST_MESSAGES) - self.store.client.llen(queue_name(lane))):
                self.wake(lane)

    def wake_the_others(self, lane: Lane) -> None:
        with suppress(StoreUnavailable):
            self.keep_up({lane: sum(one.lane == lane and one.is_alive for one in self.store.workers()) - 1})

    def announce_end(self, job_id: str) -> None:
        with suppress(StoreUnavailable):
            self.store.client.publish(ENDED, job_id)

    def listen(self, on_end: Callable[[str], None]) -> None:
        def listen() -> None:
            while not self._closed.is_set():
                with (
                    suppress(RedisError),
                    self.store.client.pubsub(ignore_subscribe_messages=True) as channel,
                ):
                    channel.subscribe(ENDED)
                    while not self._closed.is_set():
                        if message := channel.get_message(timeout=1):
                            on_end(message["data"].decode())
                self._closed.wait(1)

        threading.Thread(target=listen, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.celery.close()


def is_ready_here(settings: Settings) -> bool:
    """Whether a worker on this host has its models loaded and has lately reached the store."""
    with suppress(StoreUnavailable):
        workers = Jobs(settings).store.workers()
        here = [worker for worker in workers if worker.id.rpartition("-")[0] == socket.gethostname()]
        return any(worker.state == "ready" and worker.is_alive for worker in here)
    return False


def work(settings: Settings, lane: Lane, start: StartExecutor) -> None:
    """A prefork worker with one child, which alone imports torch."""
    celery, worker_id = make_celery(settings), f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
    signals.setup_logging.connect(lambda **_: configure_logging(), weak=False)
    stopping = RawValue(ctypes.c_bool)  # only the parent is told, and it waits for the child's task
    signals.worker_shutting_down.connect(lambda **_: setattr(stopping, "value", True), weak=False)

    @cache
    def runner() -> Runner:
        stop_on_sigterm()
        jobs = Jobs(settings)
        assert isinstance(jobs.store, RedisStore)
        peers = CeleryWorkers(settings, jobs.store)
        jobs.on_end, invite = peers.announce_end, partial(peers.wake_the_others, lane)
        return Runner(jobs, lane, start(jobs, worker_id, lane), worker_id, invite)

    signals.worker_process_init.connect(lambda **_: runner(), weak=False)

    @celery.task(name=TASK)
    def run_next() -> None:
        stop_on_sigterm()  # the pool sets its own handler after the models are loaded
        runner().run_until_idle(lambda: stopping.value)

    options = [
        "--pool=prefork",
        "--concurrency=1",
        "--without-gossip",
        "--without-mingle",
        "--without-heartbeat",
    ]
    celery.worker_main(
        ["--quiet", "worker", *options, f"--queues={queue_name(lane)}", f"--hostname={worker_id}"]
    )
