"""The waking of Celery's workers, by the API or by one of them, and their word to the API.

Messages are written here, in Celery's protocol 2, since its own publisher fails while Redis is full, and
then no accepted job would run.
"""

import base64
import json
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress

from redis import RedisError

from certmatch_worker.queue.records import Lane
from certmatch_worker.queue.stores.base import StoreUnavailable
from certmatch_worker.queue.stores.redis import RedisStore
from certmatch_worker.queue.stores.redis_commit import Commit

TASK = "certmatch.run_next"
ENDED = "certmatch:ended"  # a channel of job ids
MOST_MESSAGES = 256  # busy workers read none, and more would only pile up


def queue_name(lane: Lane) -> str:
    return f"certmatch.{lane}"


class CeleryWorkers:
    def __init__(self, store: RedisStore) -> None:
        self.store, self._closed = store, threading.Event()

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
        Commit(self.store.client).add(
            "LPUSH", queue_name(lane), *(_message(lane) for _ in range(count))
        ).run()


def _message(lane: Lane) -> str:
    name, route = str(uuid.uuid4()), {"exchange": "", "routing_key": queue_name(lane)}
    return json.dumps(
        {
            "body": base64.b64encode(b"[[], {}, {}]").decode(),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"lang": "py", "task": TASK, "id": name},
            "properties": {"body_encoding": "base64", "delivery_tag": name, "delivery_info": route},
        }
    )
