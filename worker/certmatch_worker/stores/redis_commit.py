"""Writes to Redis. They go through one script, since at `maxmemory` Redis refuses every MULTI."""

import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import redis
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterDownError, OutOfMemoryError

from certmatch_worker.jobs.records import JobRecord, UploadRecord
from certmatch_worker.jobs.store import StoreFull, StoreUnavailable, UnsuitableStore
from certmatch_worker.stores.redis_url import connection_options

SCRIPT = Path(__file__).with_name("commit.lua").read_bytes()
PIECE_BYTES = 2**19  # the most that one command carries, so that the timeout bounds a stall and no transfer
STAGED_SECONDS = 600  # for the pieces of a process that died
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
    Large values are staged: sent ahead in pieces, once for all attempts within a `with`.
    """

    def __init__(self, client: Any, is_new_job: bool = False) -> None:
        self.client, self._is_new_job = client, is_new_job
        self._staged: dict[tuple[str, bytes], str] = {}
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._staged:
            with suppress(StoreUnavailable):
                self.client.delete(*self._staged.values())

    @property
    def staged_bytes(self) -> int:
        return sum(len(blob) for _, blob in self._staged)

    def read(self, *keys: str) -> list[bytes | None]:
        """Starts an attempt."""
        self._start()
        values = self.client.mget(keys)
        self._seen = {key: value or b"" for key, value in zip(keys, values, strict=True)}
        return values

    def expect(self, keys: list[str]) -> None:
        """The attempt fails if one of these is gone."""
        self._plan["expected"] += keys

    def set(self, key: str, blob: bytes) -> "Commit":
        if staged := self._stage(key, blob):
            return self.add("RENAME", staged, key).add("PERSIST", key)
        return self.add("SET", key, blob)

    def add(self, *words: str | bytes | float) -> "Commit":
        self._plan["commands"].append(
            [self._place(one) if isinstance(one, bytes) else str(one) for one in words]
        )
        return self

    def charge(
        self, job_id: str, record: JobRecord | UploadRecord | None, images: Mapping[str, bytes] | None = None
    ) -> None:
        """Enter the job or upload in the ledger, or strike it out. An image goes when no entry holds it."""
        places = {name: self._stage(name, one) or self._place(one) for name, one in (images or {}).items()}
        self._plan |= {"job": job_id, "images": places}
        if record:
            self._plan["entry"] = {
                "owner": record.owner,
                "size": record.size,
                "images": [*record.held_images],
            }

    def run(self) -> bool:
        values = json.dumps(self._plan), *self._seen.values(), *self._blobs
        return bool(self.client.eval(SCRIPT, len(self._seen), *self._seen, *values))

    def _start(self) -> None:
        self._seen, self._blobs = dict[str, bytes](), list[bytes]()
        self._plan: dict[str, Any] = {"past_maxmemory": not self._is_new_job, "commands": []}
        self._plan |= {"staged": [], "expected": []}

    def _stage(self, name: str, blob: bytes) -> str | None:
        """The key that holds it, or None if the script's own command has room for it."""
        if not blob or sum(map(len, [*self._blobs, blob])) <= PIECE_BYTES:
            return None
        if (name, blob) not in self._staged:
            # The last piece first, so that Redis allocates once.
            for start in reversed(range(0, len(blob), PIECE_BYTES)):
                piece = Commit(self.client, self._is_new_job)
                key = f"certmatch:staged:{secrets.token_hex(16)}"
                if before := self._staged.get((name, blob)):
                    piece.add("RENAME", before, key)  # which fails if a restart has lost a piece
                piece.add("SETRANGE", key, start, blob[start : start + PIECE_BYTES])
                piece.add("EXPIRE", key, STAGED_SECONDS).run()
                self._staged[name, blob] = key
        self._plan["staged"].append(self._staged[name, blob])
        return self._staged[name, blob]

    def _place(self, blob: bytes) -> int:
        self._blobs.append(blob)
        return 1 + len(self._seen) + len(self._blobs)
