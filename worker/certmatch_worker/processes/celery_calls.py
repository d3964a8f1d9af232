"""The waking of Celery's workers, by the API or by one of them, and their word to the API."""

import threading
from collections.abc import Callable
from contextlib import suppress

from kombu import Connection
from kombu.exceptions import OperationalError
from redis import RedisError

from certmatch_worker.jobs.records import Lane
from certmatch_worker.jobs.store import StoreUnavailable
from certmatch_worker.processes.broker import TASK, make_celery, queue_name
from certmatch_worker.settings import Settings
from certmatch_worker.stores.redis import RedisStore

ENDED = "certmatch:ended"  # a channel of job ids
ONE_WAY = {"declare": [], "ignore_result": True, "add_to_parent": False}  # nothing is kept of a message
MOST_MESSAGES = 256  # busy workers read none, and more would only pile up


class CeleryWorkers:
    def __init__(self, store: RedisStore, settings: Settings) -> None:
        self.store, self._celery, self._closed = store, make_celery(settings), threading.Event()
        self._idle: list[Connection] = []  # Celery's own pool would wait for ever for a free one

    def wake(self, lane: Lane) -> None:
        # The job is already stored, and `keep_up` replaces a message that is lost here.
        with suppress(StoreUnavailable):
            if self.store.client.llen(queue_name(lane)) < MOST_MESSAGES:
                self._send(lane, 1)

    def keep_up(self, wanted: dict[Lane, int]) -> None:
        for lane, messages in wanted.items():
            if (lacking := min(messages, MOST_MESSAGES) - self.store.client.llen(queue_name(lane))) > 0:
                self._send(lane, lacking)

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

    def _send(self, lane: Lane, count: int) -> None:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._celery.connection_for_write(transport_options={"max_retries": 0})
        try:
            for _ in range(count):
                self._celery.send_task(TASK, queue=queue_name(lane), connection=connection, **ONE_WAY)
        except (OperationalError, RedisError) as error:
            connection.collect()
            raise StoreUnavailable(str(error)) from error
        self._idle.append(connection)
