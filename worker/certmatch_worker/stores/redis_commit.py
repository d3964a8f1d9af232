"""Writes to Redis. They go through one script, since at `maxmemory` Redis refuses every MULTI."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import redis
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterDownError, OutOfMemoryError

from certmatch_worker.jobs.records import JobRecord, UploadRecord
from certmatch_worker.jobs.store import StoreFull, StoreUnavailable, UnsuitableStore
from certmatch_worker.stores.redis_url import connection_options

SCRIPT = Path(__file__).with_name("commit.lua").read_bytes()
AT_MAXMEMORY = "the job store is full: Redis is at its maxmemory"
CLUSTER_ERRORS = AskError, ClusterCrossSlotError, ClusterDownError
ON_A_CLUSTER = "CERTMATCH_REDIS_URL names a Redis Cluster, which cannot change keys together; use one server"


class _Client(redis.Redis):
    def execute_command(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute_command(*args, **options)
        except redis.RedisError as error:
            # Before version 7, Redis wraps what a script's command was told.
            if isinstance(error, OutOfMemoryError) or "-OOM " in str(error):
                raise StoreFull(AT_MAXMEMORY) from error
            if isinstance(error, CLUSTER_ERRORS) or "cluster mode" in str(error):
                raise UnsuitableStore(ON_A_CLUSTER) from error
            raise StoreUnavailable(str(error)) from error


def connect(url: str) -> Any:
    return _Client.from_pool(redis.ConnectionPool(**connection_options(url)))


class Commit:
    """Commands that run together, or not at all if a key has changed since it was `read`.

    Only a new job is held to `maxmemory`: one that was accepted must be able to end, and to be deleted.
    """

    def __init__(self, client: Any, is_new_job: bool = False) -> None:
        self.client, self._seen, self._blobs = client, dict[str, bytes](), list[bytes]()
        self._plan: dict[str, Any] = {"past_maxmemory": not is_new_job, "commands": []}

    def read(self, *keys: str) -> list[bytes | None]:
        """Before any command is added."""
        values = self.client.mget(keys)
        self._seen |= {key: value or b"" for key, value in zip(keys, values, strict=True)}
        return values

    def add(self, *words: str | bytes | float) -> "Commit":
        self._plan["commands"].append(
            [self._place(one) if isinstance(one, bytes) else str(one) for one in words]
        )
        return self

    def charge(
        self, job_id: str, record: JobRecord | UploadRecord | None, images: Mapping[str, bytes] | None = None
    ) -> None:
        """Enter the job or upload in the ledger, or strike it out. An image goes when no entry holds it."""
        self._plan |= {
            "job": job_id,
            "images": {name: self._place(one) for name, one in (images or {}).items()},
        }
        if record:
            self._plan["entry"] = {
                "owner": record.owner,
                "size": record.size,
                "images": [*record.held_images],
            }

    def run(self) -> bool:
        values = json.dumps(self._plan), *self._seen.values(), *self._blobs
        return bool(self.client.eval(SCRIPT, len(self._seen), *self._seen, *values))

    def _place(self, blob: bytes) -> int:
        self._blobs.append(blob)
        return 1 + len(self._seen) + len(self._blobs)
