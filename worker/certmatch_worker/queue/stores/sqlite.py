"""The embedded store: one SQLite file, shared by the API and its worker processes."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from certmatch_worker.queue.records import JobRecord, WorkerRecord, read, readable
from certmatch_worker.queue.stores.base import Admit, Blobs, Change, StoreUnavailable

FILE_NAME = "jobs.sqlite3"
SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, owner TEXT, position TEXT, idempotency_key TEXT, size INTEGER, expires_at REAL,
    record TEXT, UNIQUE (owner, idempotency_key));
CREATE INDEX IF NOT EXISTS jobs_by_owner ON jobs (owner, position);
CREATE INDEX IF NOT EXISTS jobs_by_expiry ON jobs (expires_at, size);
CREATE TABLE IF NOT EXISTS blobs (id TEXT, kind TEXT, data BLOB, PRIMARY KEY (id, kind));
CREATE TABLE IF NOT EXISTS workers (id TEXT PRIMARY KEY, record TEXT);
CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value REAL);
"""
TEXT = "CAST(record AS BLOB)"  # as bytes, since text that is not UTF-8 would fail the whole query


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.path = folder / FILE_NAME
        self._local = threading.local()
        self._connection().executescript(SCHEMA)

    def insert(self, record: JobRecord, request: bytes, admit: Admit) -> JobRecord:
        with self._transaction():
            if record.idempotency_key and (
                earlier := self.by_idempotency_key(record.owner, record.idempotency_key)
            ):
                return earlier
            admit(*self.usage())
            self._write(record)
            self._run("INSERT INTO blobs VALUES (?, 'request', ?)", record.job.id, request)
            return record

    def update(self, job_id: str, change: Change, blobs: Blobs | None = None) -> JobRecord | None:
        with self._transaction():
            record = next(iter(self._records("id = ?", job_id)), None)
            if record is None or (record := change(record)) is None:
                return None
            self._write(record)
            for kind, content in (blobs or {}).items():
                self._run("REPLACE INTO blobs VALUES (?, ?, ?)", job_id, kind, content)
            if record.expires_at is not None:
                self._run("DELETE FROM blobs WHERE id = ? AND kind = 'tally'", job_id)
            return record

    def delete(self, job_id: str) -> None:
        with self._transaction():
            self._run("DELETE FROM jobs WHERE id = ?", job_id)
            self._run("DELETE FROM blobs WHERE id = ?", job_id)
        # The file only shrinks at a checkpoint.
        self._run("PRAGMA wal_checkpoint(PASSIVE)")

    def get(self, job_id: str) -> JobRecord | None:
        return self._one("id = ?", job_id)

    def owns(self, owner: str, job_id: str) -> bool:
        return bool(self._run("SELECT 1 FROM jobs WHERE id = ? AND owner = ?", job_id, owner))

    def by_idempotency_key(self, owner: str, key: str) -> JobRecord | None:
        return self._one("owner = ? AND idempotency_key = ?", owner, key)

    def blob(self, job_id: str, kind: str) -> bytes | None:
        rows = self._run("SELECT data FROM blobs WHERE id = ? AND kind = ?", job_id, kind)
        return rows[0][0] if rows else None

    def page(self, owner: str, before: str | None, limit: int) -> list[JobRecord]:
        records: list[JobRecord] = []
        where = "owner = ? AND position < ? ORDER BY position DESC LIMIT ?"
        while len(records) < limit:
            query = f"SELECT position, {TEXT} FROM jobs WHERE {where}"
            if not (rows := self._run(query, owner, before or "~", limit - len(records))):
                break
            records, before = records + readable(JobRecord, rows), rows[-1][0]
        return records

    def unfinished(self) -> list[JobRecord]:
        return self._records("expires_at IS NULL ORDER BY position")

    def expired(self, now: float) -> list[str]:
        return [job_id for (job_id,) in self._run("SELECT id FROM jobs WHERE expires_at <= ? LIMIT 500", now)]

    def usage(self) -> tuple[int, int]:
        unfinished, size = self._run("SELECT count(*) - count(expires_at), total(size) FROM jobs")[0]
        return unfinished, int(size)

    def put_worker(self, worker: WorkerRecord) -> None:
        self._run("REPLACE INTO workers VALUES (?, ?)", worker.id, worker.model_dump_json())

    def drop_worker(self, worker_id: str) -> None:
        self._run("DELETE FROM workers WHERE id = ?", worker_id)

    def workers(self) -> list[WorkerRecord]:
        return readable(WorkerRecord, self._run(f"SELECT id, {TEXT} FROM workers"))

    def add_to_counters(self, amounts: dict[str, float]) -> None:
        with self._transaction():
            for name, amount in amounts.items():
                add = "INSERT INTO counters VALUES (?, ?) ON CONFLICT DO UPDATE SET value = value + ?"
                self._run(add, name, amount, amount)

    def counters(self) -> dict[str, float]:
        return dict(self._run("SELECT name, value FROM counters"))

    def _write(self, record: JobRecord) -> None:
        columns = (
            record.job.id,
            record.owner,
            record.position,
            record.idempotency_key,
            record.size,
            record.expires_at,
        )
        self._run("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)", *columns, record.model_dump_json())

    def _one(self, where: str, *values: Any) -> JobRecord | None:
        rows = self._run(f"SELECT {TEXT}, id FROM jobs WHERE {where}", *values)
        return read(JobRecord, *rows[0]) if rows else None

    def _records(self, where: str, *values: Any) -> list[JobRecord]:
        return readable(JobRecord, self._run(f"SELECT id, {TEXT} FROM jobs WHERE {where}", *values))

    def _run(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._connection().execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            raise StoreUnavailable(str(error)) from error

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._run("BEGIN IMMEDIATE")
        try:
            yield
            self._run("COMMIT")
        finally:
            self._connection().rollback()

    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = sqlite3.connect(self.path, timeout=10, isolation_level=None)
            self._local.connection.execute("PRAGMA journal_size_limit = 4194304")
        return self._local.connection
