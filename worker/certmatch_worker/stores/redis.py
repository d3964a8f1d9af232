"""The distributed store. Changes are optimistic: read, commit if nothing has changed, or else retry."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import AliasPath, BaseModel, Field, ValidationError

from certmatch_worker.jobs.migration import VERSION, upgrade_redis
from certmatch_worker.jobs.records import (
    JobRecord,
    Unreadable,
    UploadRecord,
    position,
    read,
    readable,
)
from certmatch_worker.jobs.store import (
    Admit,
    Blobs,
    Change,
    StoreFull,
    StoreUnavailable,
    UnsuitableStore,
    Usage,
    require_known,
)
from certmatch_worker.jobs.workers import WorkerRecord
from certmatch_worker.stores.redis_commit import AT_MAXMEMORY, Commit, connect

UNFINISHED, EXPIRY, WORKERS, COUNTERS, STORE_VERSION = (
    f"certmatch:{name}" for name in ("unfinished", "expiry", "workers", "counters", "version")
)
INSERTS, LEDGER, SHARES = (f"certmatch:{name}" for name in ("inserts", "ledger", "shares"))
UPLOADS, WEBHOOKS = "certmatch:uploads", "certmatch:webhooks"  # ids by expiry, and by due time


def _key(*parts: str) -> str:
    return ":".join(("certmatch", *parts))


class _Indexed(BaseModel):
    """As much of a record as deleting it needs, whatever its version."""

    owner: str
    idempotency_key: str | None = None
    created_at: datetime = Field(validation_alias=AliasPath("job", "created_at"))


class RedisStore:
    def __init__(self, url: str, upgrades: bool = True) -> None:
        self.url, self.connection, self._may_be_old = url, connect(url), upgrades

    @property
    def client(self) -> Any:
        """The store is checked and upgraded at its first use, since Redis may be down as a process starts."""
        if self._may_be_old:
            if self.version() < VERSION:
                upgrade_redis(self.connection, RedisStore(self.url, upgrades=False)._rewrite)
                Commit(self.connection).add("SET", STORE_VERSION, VERSION).run()
            self._may_be_old = False
        return self.connection

    def version(self) -> int:
        """Raises UnsuitableStore for a later one than ours, and for a Redis Cluster."""
        stated, _ = self.connection.mget(STORE_VERSION, INSERTS)  # which a cluster keeps in different slots
        require_known(version := int(stated or 0))
        return version

    def check_suitable(self) -> None:
        """As `version`. A server that is down may yet come up, and passes."""
        try:
            self.version()
        except UnsuitableStore:
            raise
        except StoreUnavailable:
            return

    def insert(
        self, record: JobRecord, request: bytes, images: Mapping[str, bytes], admit: Admit
    ) -> JobRecord:
        job_id, key = record.job.id, record.idempotency_key
        claims = [_key("idempotency", record.owner, key)] if key else []
        with Commit(self.client, is_new_job=True) as commit:
            while True:
                commit.read(INSERTS, *claims)
                if key and (earlier := self.by_idempotency_key(record.owner, key)):
                    return earlier
                self._admit(commit, job_id, record, images, admit)
                commit.set(_key("request", job_id), request)
                commit.add("ZADD", _key("owner", record.owner), 0, record.position)
                for claim in claims:
                    commit.add("SET", claim, job_id)
                _write(commit, record)
                try:
                    if commit.run():
                        return record
                except StoreUnavailable:
                    if self.get(job_id):  # it landed, and only the answer was lost
                        return record
                    raise

    def update(self, job_id: str, change: Change, blobs: Blobs | None = None) -> JobRecord | None:
        with Commit(self.client) as commit:
            while True:
                old = _if_readable(job_id, *commit.read(_key("job", job_id)))
                if old is None or (record := change(old)) is None:
                    return None
                _write(commit, record)
                for kind, content in (blobs or {}).items():
                    commit.set(_key(kind, job_id), content)
                if record.expires_at is not None:
                    commit.add("DEL", _key("tally", job_id)).charge(job_id, record)
                if commit.run():
                    return record

    def delete(self, job_id: str) -> None:
        while True:
            commit = Commit(self.client)
            try:
                entry = _Indexed.model_validate_json(commit.read(_key("job", job_id))[0] or b"")
            except ValidationError:
                entry = None  # gone, or so damaged that its entries elsewhere stay, and lead nowhere
            commit.add("DEL", *(_key(kind, job_id) for kind in ("job", "request", "result", "tally")))
            commit.add("ZREM", UNFINISHED, job_id).add("ZREM", EXPIRY, job_id).add("ZREM", WEBHOOKS, job_id)
            commit.charge(job_id, None)
            if entry:
                commit.add("ZREM", _key("owner", entry.owner), position(entry.created_at, job_id))
                if entry.idempotency_key:
                    commit.add("DEL", _key("idempotency", entry.owner, entry.idempotency_key))
            if commit.run():
                return

    def get(self, job_id: str) -> JobRecord | None:
        text = self.client.get(_key("job", job_id))
        return None if text is None else read(JobRecord, text, job_id)

    def owns(self, owner: str, job_id: str) -> bool:
        return job_id in map(_id_at, self.client.zrange(_key("owner", owner), 0, -1))

    def by_idempotency_key(self, owner: str, key: str) -> JobRecord | None:
        job_id = self.client.get(_key("idempotency", owner, key))
        return self.get(job_id.decode()) if job_id else None

    def blob(self, job_id: str, kind: str) -> bytes | None:
        return self.client.get(_key(kind, job_id))

    def image(self, name: str) -> bytes | None:
        return self.client.get(_key("image", name))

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

    def unfinished_ids(self) -> set[str]:
        return {job_id.decode() for job_id in self.client.zrange(UNFINISHED, 0, -1)}

    def expired(self, now: float) -> list[str]:
        return [job_id.decode() for job_id in self.client.zrangebyscore(EXPIRY, 0, now, 0, 500)]

    def due_webhooks(self, now: float) -> list[str]:
        due = [job_id.decode() for job_id in self.client.zrangebyscore(WEBHOOKS, 0, now)]
        unfinished = self.unfinished_ids() if due else set()
        return [job_id for job_id in due if job_id not in unfinished]

    def insert_upload(self, record: UploadRecord, image: bytes, admit: Admit) -> None:
        with Commit(self.client, is_new_job=True) as commit:
            while True:
                commit.read(INSERTS)
                self._admit(commit, record.id, record, {record.image: image}, admit)
                commit.add("SET", _key("upload", record.id), record.model_dump_json().encode())
                if commit.add("ZADD", UPLOADS, record.expires_at, record.id).run():
                    return

    def upload(self, image_id: str) -> UploadRecord | None:
        text = self.client.get(_key("upload", image_id))
        return next(iter(readable(UploadRecord, [(image_id, text)] if text else [])), None)

    def delete_upload(self, image_id: str) -> None:
        commit = Commit(self.client).add("DEL", _key("upload", image_id)).add("ZREM", UPLOADS, image_id)
        commit.charge(image_id, None)
        commit.run()

    def expired_uploads(self, now: float) -> list[str]:
        return [image_id.decode() for image_id in self.client.zrangebyscore(UPLOADS, 0, now, 0, 500)]

    def ids_of(self, owner: str) -> tuple[list[str], list[str]]:
        uploads = (self.upload(one.decode()) for one in self.client.zrange(UPLOADS, 0, -1))
        positions = self.client.zrange(_key("owner", owner), 0, -1)
        return [*map(_id_at, positions)], [one.id for one in uploads if one and one.owner == owner]

    def usage(self) -> Usage:
        job_ids = [*self.unfinished_ids()]
        entries = self.client.hmget(LEDGER, job_ids) if job_ids else []
        size = Counter({owner.decode(): int(one) for owner, one in self.client.hgetall(SHARES).items()})
        return Usage(Counter(json.loads(one)["owner"] for one in entries if one), size)

    def require_space(self, size: int) -> None:
        """Redis holds a command while it stores what that brings, so twice the size must fit."""
        self.version()  # so that only INFO may fail below
        try:
            memory = self.client.info("memory")
        except StoreUnavailable:
            return  # a hosted Redis may forbid INFO, and then refuses the job itself
        used = memory["used_memory"] - memory.get("mem_not_counted_for_evict", 0)
        if 0 < memory.get("maxmemory", 0) < used + 2 * size:
            raise StoreFull(AT_MAXMEMORY)

    def tidy(self) -> None:
        """Redis frees deleted keys itself."""

    def put_worker(self, worker: WorkerRecord) -> None:
        Commit(self.client).add("HSET", WORKERS, worker.id, worker.model_dump_json().encode()).run()

    def drop_worker(self, worker_id: str) -> None:
        self.client.hdel(WORKERS, worker_id)

    def workers(self) -> list[WorkerRecord]:
        return readable(
            WorkerRecord, ((name.decode(), text) for name, text in self.client.hgetall(WORKERS).items())
        )

    def add_to_counters(self, amounts: dict[str, float]) -> None:
        commit = Commit(self.client)
        for name, amount in amounts.items():
            commit.add("HINCRBYFLOAT", COUNTERS, name, amount)
        commit.run()

    def counters(self) -> dict[str, float]:
        return {name.decode(): float(value) for name, value in self.client.hgetall(COUNTERS).items()}

    def _admit(
        self,
        commit: Commit,
        entry_id: str,
        record: JobRecord | UploadRecord,
        images: Mapping[str, bytes],
        admit: Admit,
    ) -> None:
        """`commit` has read INSERTS. Every insert changes that, which puts them in a line."""
        lacking = {name: one for name, one in images.items() if not self.client.exists(_key("image", name))}
        size = record.size + sum(map(len, lacking.values()))
        admit(self.usage(), size)
        self.require_space(size - commit.staged_bytes)
        commit.expect([_key("image", name) for name in images if name not in lacking])
        commit.add("INCR", INSERTS).charge(entry_id, record, lacking)

    def _records(self, job_ids: list[str]) -> list[JobRecord]:
        texts = self.client.mget([_key("job", job_id) for job_id in job_ids]) if job_ids else []
        return list(filter(None, map(_if_readable, job_ids, texts)))

    def _rewrite(self, job_id: str, change: Callable[[bytes], bytes]) -> None:
        """Change a record's text, and make the ledger agree with it."""
        while True:
            commit = Commit(self.client)
            if (text := commit.read(_key("job", job_id))[0]) is None:
                return self.delete(job_id)
            if record := _if_readable(job_id, change(text)):
                _write(commit, record)
                commit.charge(job_id, record)
            if commit.run():
                return None


def _write(commit: Commit, record: JobRecord) -> None:
    job_id = record.job.id
    commit.add("SET", _key("job", job_id), record.model_dump_json().encode())
    if record.owes_webhook:
        commit.add("ZADD", WEBHOOKS, record.webhook_due, job_id)
    elif record.job.webhook:
        commit.add("ZREM", WEBHOOKS, job_id)
    if record.expires_at is None:
        commit.add("ZADD", UNFINISHED, record.job.created_at.timestamp(), job_id)
    else:
        commit.add("ZREM", UNFINISHED, job_id).add("ZADD", EXPIRY, record.expires_at, job_id)


def _if_readable(job_id: str, text: bytes | None) -> JobRecord | None:
    with suppress(Unreadable):
        return None if text is None else read(JobRecord, text, job_id)
    return None


def _id_at(position: bytes) -> str:
    return position.decode().partition(".")[2]
