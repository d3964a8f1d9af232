"""The distributed store. Changes are optimistic transactions: WATCH, read, MULTI, and retry on a clash."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

import redis
from pydantic import AliasPath, BaseModel, Field, ValidationError
from redis.backoff import NoBackoff
from redis.retry import Retry

from certmatch_worker.queue.compatibility import FIRST_RECORD, beyond, merged
from certmatch_worker.queue.records import JobRecord, Unreadable, WorkerRecord, position, read, readable
from certmatch_worker.queue.stores.base import Admit, Blobs, Change, StoreUnavailable

TIMEOUT_SECONDS = 2
# These and tallies expire on their own, since a process of release 0.1 deletes a job without them.
ADDITIONS_SECONDS = 30 * 24 * 3600
UNFINISHED, EXPIRY, BYTES, WORKERS, COUNTERS = (
    f"certmatch:{name}" for name in ("unfinished", "expiry", "bytes", "workers", "counters")
)


def _key(*parts: str) -> str:
    return ":".join(("certmatch", *parts))


class _Indexed(BaseModel):
    """As much of a record as deleting it needs, whatever its version."""

    owner: str
    size: int
    idempotency_key: str | None = None
    created_at: datetime = Field(validation_alias=AliasPath("job", "created_at"))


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

    def update(self, job_id: str, change: Change, blobs: Blobs | None = None) -> JobRecord | None:
        def attempt(pipe: Any) -> JobRecord | None:
            old = next(iter(self._records([job_id])), None)
            if old is None or (record := change(old.model_copy(deep=True))) is None:
                return None
            pipe.multi()
            self._write(pipe, record, record.size - old.size)
            for kind, content in (blobs or {}).items():
                pipe.set(_key(kind, job_id), content, ex=ADDITIONS_SECONDS if kind == "tally" else None)
            if record.expires_at is not None:
                pipe.delete(_key("tally", job_id))
            return record

        return self.client.transaction(attempt, _key("job", job_id))

    def delete(self, job_id: str) -> None:
        def attempt(pipe: Any) -> None:
            try:
                entry = _Indexed.model_validate_json(self.client.get(_key("job", job_id)) or b"")
            except ValidationError:
                entry = None  # gone, or so damaged that its entries elsewhere stay, and lead nowhere
            size = entry.size if entry else self.client.strlen(_key("request", job_id))
            pipe.multi()
            pipe.delete(*(_key(kind, job_id) for kind in ("job", "additions", "request", "result", "tally")))
            pipe.zrem(UNFINISHED, job_id)
            pipe.zrem(EXPIRY, job_id)
            pipe.decrby(BYTES, size)
            if entry:
                pipe.zrem(_key("owner", entry.owner), position(entry.created_at, job_id))
                if entry.idempotency_key:
                    pipe.delete(_key("idempotency", entry.owner, entry.idempotency_key))

        self.client.transaction(attempt, _key("job", job_id))

    def get(self, job_id: str) -> JobRecord | None:
        text, additions = self.client.mget(_key("job", job_id), _key("additions", job_id))
        return None if text is None else _record(job_id, text, additions)

    def owns(self, owner: str, job_id: str) -> bool:
        return job_id in map(_id_at, self.client.zrange(_key("owner", owner), 0, -1))

    def by_idempotency_key(self, owner: str, key: str) -> JobRecord | None:
        job_id = self.client.get(_key("idempotency", owner, key))
        return self.get(job_id.decode()) if job_id else None

    def blob(self, job_id: str, kind: str) -> bytes | None:
        return self.client.get(_key(kind, job_id))

    def page(self, owner: str, before: str | None, limit: int) -> list[JobRecord]:
        records: list[JobRecord] = []
        while len(records) < limit:
            start, wanted = f"({before}" if before else "+", limit - len(records)
            if not (positions := self.client.zrevrangebylex(_key("owner", owner), start, "-", 0, wanted)):
                break
            records += self._records([_id_at(one) for one in positions])
            before = positions[-1].decode()
        return records

    def unfinished(self) -> list[JobRecord]:
        records = self._records([job_id.decode() for job_id in self.client.zrange(UNFINISHED, 0, -1)])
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
        return readable(
            WorkerRecord, ((name.decode(), text) for name, text in self.client.hgetall(WORKERS).items())
        )

    def add_to_counters(self, amounts: dict[str, float]) -> None:
        def add(pipe: Any) -> None:
            pipe.multi()
            for name, amount in amounts.items():
                pipe.hincrbyfloat(COUNTERS, name, amount)

        self.client.transaction(add)

    def counters(self) -> dict[str, float]:
        return {name.decode(): float(value) for name, value in self.client.hgetall(COUNTERS).items()}

    def _write(self, pipe: Any, record: JobRecord, growth: int) -> None:
        pipe.set(_key("job", record.job.id), record.model_dump_json())
        additions = beyond(FIRST_RECORD, record.model_dump(mode="json", exclude_defaults=True))
        if additions and record.expires_at is None:
            pipe.set(_key("additions", record.job.id), json.dumps(additions), ex=ADDITIONS_SECONDS)
        else:
            pipe.delete(_key("additions", record.job.id))  # nobody rewrites a job that has ended
        if growth:
            pipe.incrby(BYTES, growth)
        if record.expires_at is None:
            pipe.zadd(UNFINISHED, {record.job.id: record.job.created_at.timestamp()})
        else:
            pipe.zrem(UNFINISHED, record.job.id)
            pipe.zadd(EXPIRY, {record.job.id: record.expires_at})

    def _records(self, job_ids: list[str]) -> list[JobRecord]:
        keys = [_key(kind, job_id) for job_id in job_ids for kind in ("job", "additions")]
        texts, records = self.client.mget(keys) if keys else [], []
        for job_id, text, additions in zip(job_ids, texts[::2], texts[1::2], strict=True):
            with suppress(Unreadable):
                if text is not None:
                    records.append(_record(job_id, text, additions))
        return records


def _record(job_id: str, text: bytes, additions: bytes | None) -> JobRecord:
    if additions:
        with suppress(ValueError, TypeError):  # `read` judges the record
            text = json.dumps(merged(json.loads(text), json.loads(additions))).encode()
    return read(JobRecord, text, job_id)


def _id_at(position: bytes) -> str:
    return position.decode().partition(".")[2]
