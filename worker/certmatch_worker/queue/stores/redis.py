"""The distributed store. Changes are optimistic transactions: WATCH, read, MULTI, and retry on a clash."""

from collections.abc import Iterable
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from certmatch_worker.queue.stores.base import Admit, Change, JobRecord, StoreUnavailable, WorkerRecord

TIMEOUT_SECONDS = 2
UNFINISHED, EXPIRY, BYTES, WORKERS, COUNTERS = (
    f"certmatch:{name}" for name in ("unfinished", "expiry", "bytes", "workers", "counters")
)


def _key(*parts: str) -> str:
    return ":".join(("certmatch", *parts))


class _Client(redis.Redis):
    def execute_command(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute_command(*args, **options)
        except redis.RedisError as error:
            raise StoreUnavailable(str(error)) from error

    def transaction(self, *args: Any, **options: Any) -> Any:
        try:
            return super().transaction(*args, value_from_callable=True, **options)
        except redis.RedisError as error:
            raise StoreUnavailable(str(error)) from error


class RedisStore:
    def __init__(self, url: str) -> None:
        self.client: Any = _Client.from_url(
            url,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )

    def insert(self, record: JobRecord, request: bytes, admit: Admit) -> JobRecord:
        def attempt(pipe: Any) -> JobRecord:
            # A clash may be a lost connection, after which this very insert can have landed.
            if earlier := self.get(record.job.id):
                return earlier
            if record.idempotency_key and (
                earlier := self.by_idempotency_key(record.owner, record.idempotency_key)
            ):
                return earlier
            admit(*self.usage())
            pipe.multi()
            pipe.set(_key("request", record.job.id), request)
            pipe.zadd(_key("owner", record.owner), {record.position: 0})
            if record.idempotency_key:
                pipe.set(_key("idempotency", record.owner, record.idempotency_key), record.job.id)
            self._write(pipe, record, record.size)
            return record

        # Every insert changes BYTES, so watching it puts inserts in a line.
        return self.client.transaction(attempt, BYTES)

    def update(self, job_id: str, change: Change, result: bytes | None = None) -> JobRecord | None:
        def attempt(pipe: Any) -> JobRecord | None:
            if (old := self.get(job_id)) is None or (record := change(old.model_copy(deep=True))) is None:
                return None
            pipe.multi()
            self._write(pipe, record, record.size - old.size)
            if result is not None:
                pipe.set(_key("result", job_id), result)
            return record

        return self.client.transaction(attempt, _key("job", job_id))

    def delete(self, job_id: str) -> None:
        def attempt(pipe: Any) -> None:
            if (record := self.get(job_id)) is None:
                return
            pipe.multi()
            pipe.delete(*(_key(kind, job_id) for kind in ("job", "request", "result")))
            if record.idempotency_key:
                pipe.delete(_key("idempotency", record.owner, record.idempotency_key))
            pipe.zrem(_key("owner", record.owner), record.position)
            pipe.zrem(UNFINISHED, job_id)
            pipe.zrem(EXPIRY, job_id)
            pipe.decrby(BYTES, record.size)

        self.client.transaction(attempt, _key("job", job_id))

    def get(self, job_id: str) -> JobRecord | None:
        return next(iter(self._records([job_id.encode()])), None)

    def by_idempotency_key(self, owner: str, key: str) -> JobRecord | None:
        job_id = self.client.get(_key("idempotency", owner, key))
        return self.get(job_id.decode()) if job_id else None

    def blob(self, job_id: str, kind: str) -> bytes | None:
        return self.client.get(_key(kind, job_id))

    def page(self, owner: str, before: str | None, limit: int) -> list[JobRecord]:
        positions = self.client.zrevrangebylex(
            _key("owner", owner), f"({before}" if before else "+", "-", 0, limit
        )
        return self._records(position.partition(b".")[2] for position in positions)

    def unfinished(self) -> list[JobRecord]:
        records = self._records(self.client.zrange(UNFINISHED, 0, -1))
        return [record for record in records if record.expires_at is None]

    def expired(self, now: float) -> list[str]:
        return [job_id.decode() for job_id in self.client.zrangebyscore(EXPIRY, 0, now, 0, 500)]

    def usage(self) -> tuple[int, int]:
        return self.client.zcard(UNFINISHED), int(self.client.get(BYTES) or 0)

    def put_worker(self, worker: WorkerRecord) -> None:
        self.client.hset(WORKERS, worker.id, worker.model_dump_json())

    def drop_worker(self, worker_id: str) -> None:
        self.client.hdel(WORKERS, worker_id)

    def workers(self) -> list[WorkerRecord]:
        return [WorkerRecord.model_validate_json(text) for text in self.client.hvals(WORKERS)]

    def add_to_counters(self, amounts: dict[str, float]) -> None:
        for name, amount in amounts.items():
            self.client.hincrbyfloat(COUNTERS, name, amount)

    def counters(self) -> dict[str, float]:
        return {name.decode(): float(value) for name, value in self.client.hgetall(COUNTERS).items()}

    def _write(self, pipe: Any, record: JobRecord, growth: int) -> None:
        pipe.set(_key("job", record.job.id), record.model_dump_json())
        if growth:
            pipe.incrby(BYTES, growth)
        if record.expires_at is None:
            pipe.zadd(UNFINISHED, {record.job.id: record.job.created_at.timestamp()})
        else:
            pipe.zrem(UNFINISHED, record.job.id)
            pipe.zadd(EXPIRY, {record.job.id: record.expires_at})

    def _records(self, job_ids: Iterable[bytes]) -> list[JobRecord]:
        keys = [_key("job", job_id.decode()) for job_id in job_ids]
        return [
            JobRecord.model_validate_json(text) for text in (self.client.mget(keys) if keys else []) if text
        ]
