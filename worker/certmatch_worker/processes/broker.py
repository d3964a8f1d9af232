"""Celery, on the very Redis that holds the jobs.

Kombu reads a URL otherwise than redis-py does, and verifies no certificate. So it gets no URL, and its
connections are opened with the store's options.
"""

import os
from typing import Any

from celery import Celery
from kombu import Queue
from kombu.transport import redis as kombu_redis
from kombu.utils.json import dumps
from redis import Connection

from certmatch_worker.jobs.records import LANES, Lane
from certmatch_worker.settings import Settings
from certmatch_worker.stores.redis_commit import Commit
from certmatch_worker.stores.redis_url import connection_options

TASK = "certmatch.run_next"


def queue_name(lane: Lane) -> str:
    return f"certmatch.{lane}"


class Channel(kombu_redis.Channel):
    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        options = connection_options(self.connection.client.transport_options["store_url"]())
        self.connection_class = options.get("connection_class", Connection)
        # Kombu's class tells its poller of a lost connection.
        kombus = super()._connparams(asynchronous)["connection_class"]
        return options | {"connection_class": kombus, "health_check_interval": self.health_check_interval}

    def _put(self, queue: str, message: dict[str, Any], **_: Any) -> None:
        """Past `maxmemory`, or else no accepted job would run while Redis is full."""
        with self.conn_or_acquire() as client:
            Commit(client).add("LPUSH", queue, dumps(message)).run()


class Transport(kombu_redis.Transport):
    Channel = Channel


def make_celery(settings: Settings) -> Celery:
    # These are another program's, and Celery would prefer them to any setting of ours.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    celery = Celery("certmatch", set_as_current=False)
    celery.conf.update(
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_acks_late=True,
        task_publish_retry=False,
        # Declaring a queue and keeping a message until it is done are writes, which a full Redis refuses.
        task_queues=[Queue(queue_name(lane), no_declare=True) for lane in LANES],
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        worker_proc_alive_timeout=24 * 3600,  # the child downloads and loads the models before it is up
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_transport=f"{__name__}:Transport",
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        # As a function, so that no report of the settings shows a password.
        broker_transport_options={"ack_emulation": False, "store_url": lambda: settings.redis_url},
    )
    return celery
