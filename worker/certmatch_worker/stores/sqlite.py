"""The embedded store: one SQLite file, shared by the API and its worker processes."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from certmatch_worker.jobs.records import JobRecord, UploadRecord, read, readable
from certmatch_worker.jobs.store import Admit, Blobs, Change, Usage
from certmatch_worker.jobs.workers import WorkerRecord
from certmatch_worker.stores.sqlite_file import FREEING, NEW, SqliteFile

FILE_NAME = "jobs.sqlite3"
SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, owner TEXT, position TEXT, idempotency_key TEXT, size INTEGER, expires_at REAL,
    record TEXT, UNIQUE (owner, idempotency_key));
CREATE INDEX IF NOT EXISTS jobs_by_owner ON jobs (owner, position);
CREATE INDEX IF NOT EXISTS jobs_by_expiry ON jobs (expires_at, size);
CREATE TABLE IF NOT EXISTS blobs (id TEXT, kind TEXT, data BLOB, PRIMARY KEY (id, kind));
CREATE INDEX IF NOT EXISTS jobs_by_share ON jobs (owner, expires_at, size);
CREATE TABLE IF NOT EXISTS images (name TEXT PRIMARY KEY, owner TEXT, size INTEGER, data BLOB);
CREATE INDEX IF NOT EXISTS images_by_share ON images (owner, size);
CREATE TABLE IF NOT EXISTS holds (id TEXT, name TEXT, PRIMARY KEY (id, name));
CREATE INDEX IF NOT EXISTS holds_by_image ON holds (name);
CREATE TABLE IF NOT EXISTS uploads (
    id TEXT PRIMARY KEY, owner TEXT, size INTEGER, expires_at REAL, record TEXT);
CREATE INDEX IF NOT EXISTS uploads_by_expiry ON uploads (expires_at);
CREATE TABLE IF NOT EXISTS webhooks (id TEXT PRIMARY KEY, due REAL);
CREATE TABLE IF NOT EXISTS workers (id TEXT PRIMARY KEY, record TEXT);
CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value REAL);
"""
TEXT = "CAST(record AS BLOB)"  # as bytes, since text that is not UTF-8 would fail the whole query


def make_data_folder(folder: Path) -> None:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        if os.access(folder, os.W_OK | os.X_OK):
            return
    raise ValueError(f"{folder} is not a folder that this user can write; set CERTMATCH_DATA_DIR to one")


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        make_data_folder(folder)
        self.path = folder / FILE_NAME
        self.file = SqliteFile(self.path, SCHEMA)
        self._run = self.file.run

    def insert(
        self, record: JobRecord, request: bytes, images: Mapping[str, bytes], admit: Admit
    ) -> JobRecord:
        def insert() -> JobRecord:
            if record.idempotency_key and (
                earlier := self.by_idempotency_key(record.owner, record.idempotency_key)
            ):
                return earlier
            admit(self.usage(), record.size + self._bytes_lacking(images))
            self._write(record)
            self._run("INSERT INTO blobs VALUES (?, 'request', ?)", record.job.id, request)
            self._add_images(record.owner, images)
            self._hold(record.job.id, record.held_images)
            return record

        self.require_space(record.size + self._bytes_lacking(images))
        return self.file.write(insert, NEW)

    def update(self, job_id: str, change: Change, blobs: Blobs | None = None) -> JobRecord | None:
        def update() -> JobRecord | None:
            record = next(iter(self._records("id = ?", job_id)), None)
            if record is None or (record := change(record)) is None:
                return None
            self._write(record)
            if record.expires_at is not None:
                self._run("DELETE FROM blobs WHERE id = ? AND kind = 'tally'", job_id)
                self._hold(job_id, record.held_images)  # first, so that the result can take their pages
            for kind, content in (blobs or {}).items():
                self._run("REPLACE INTO blobs VALUES (?, ?, ?)", job_id, kind, content)
            return record

        return self.file.write(update)

    def delete(self, job_id: str) -> None:
        def delete() -> None:
            self._run("DELETE FROM jobs WHERE id = ?", job_id)
            self._run("DELETE FROM blobs WHERE id = ?", job_id)
            self._run("DELETE FROM webhooks WHERE id = ?", job_id)
            self._hold(job_id, set())

        self.file.write(delete, FREEING)
        self.file.erase_deleted()

    def get(self, job_id: str) -> JobRecord | None:
        return self._one("id = ?", job_id)

    def owns(self, owner: str, job_id: str) -> bool:
        return bool(self._run("SELECT 1 FROM jobs WHERE id = ? AND owner = ?", job_id, owner))

    def by_idempotency_key(self, owner: str, key: str) -> JobRecord | None:
        return self._one("owner = ? AND idempotency_key = ?", owner, key)

    def blob(self, job_id: str, kind: str) -> bytes | None:
        rows = self._run("SELECT data FROM blobs WHERE id = ? AND kind = ?", job_id, kind)
        return rows[0][0] if rows else None

    def image(self, name: str) -> bytes | None:
        rows = self._run("SELECT data FROM images WHERE name = ?", name)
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

    def unfinished_ids(self) -> set[str]:
        return {job_id for (job_id,) in self._run("SELECT id FROM jobs WHERE expires_at IS NULL")}

    def expired(self, now: float) -> list[str]:
        return [job_id for (job_id,) in self._run("SELECT id FROM jobs WHERE expires_at <= ? LIMIT 500", now)]

    def due_webhooks(self, now: float) -> list[str]:
        query = "SELECT id FROM webhooks JOIN jobs USING (id) WHERE due <= ? AND expires_at ORDER BY due"
        return [job_id for (job_id,) in self._run(query, now)]

    def insert_upload(self, record: UploadRecord, image: bytes, admit: Admit) -> None:
        images = {record.image: image}

        def insert() -> None:
            admit(self.usage(), record.size + self._bytes_lacking(images))
            row = record.id, record.owner, record.size, record.expires_at, record.model_dump_json()
            self._run("INSERT INTO uploads VALUES (?, ?, ?, ?, ?)", *row)
            self._add_images(record.owner, images)
            self._hold(record.id, record.held_images)

        self.require_space(record.size + self._bytes_lacking(images))
        self.file.write(insert, NEW)

    def upload(self, image_id: str) -> UploadRecord | None:
        rows = self._run(f"SELECT id, {TEXT} FROM uploads WHERE id = ?", image_id)
        return next(iter(readable(UploadRecord, rows)), None)

    def delete_upload(self, image_id: str) -> None:
        def delete() -> None:
            self._run("DELETE FROM uploads WHERE id = ?", image_id)
            self._hold(image_id, set())

        self.file.write(delete, FREEING)
        self.file.erase_deleted()

    def expired_uploads(self, now: float) -> list[str]:
        return [one for (one,) in self._run("SELECT id FROM uploads WHERE expires_at <= ? LIMIT 500", now)]

    def ids_of(self, owner: str) -> tuple[list[str], list[str]]:
        jobs, uploads = (
            self._run(f"SELECT id FROM {one} WHERE owner = ?", owner) for one in ("jobs", "uploads")
        )
        return [one for (one,) in jobs], [one for (one,) in uploads]

    def usage(self) -> Usage:
        jobs = self._run("SELECT owner, count(*) - count(expires_at), sum(size) FROM jobs GROUP BY owner")
        images = Counter(dict(self._run("SELECT owner, sum(size) FROM images GROUP BY owner")))
        images += Counter(dict(self._run("SELECT owner, sum(size) FROM uploads GROUP BY owner")))
        return Usage(
            +Counter({owner: unfinished for owner, unfinished, _ in jobs}),
            Counter({owner: size for owner, _, size in jobs}) + images,
        )

    def require_space(self, size: int) -> None:
        self.file.require_space(size)

    def tidy(self) -> None:
        self.file.erase_deleted()
        self.file.reserve.refill()

    def put_worker(self, worker: WorkerRecord) -> None:
        self.file.write(
            partial(self._run, "REPLACE INTO workers VALUES (?, ?)", worker.id, worker.model_dump_json())
        )

    def drop_worker(self, worker_id: str) -> None:
        self.file.write(partial(self._run, "DELETE FROM workers WHERE id = ?", worker_id), FREEING)

    def workers(self) -> list[WorkerRecord]:
        return readable(WorkerRecord, self._run(f"SELECT id, {TEXT} FROM workers"))

    def add_to_counters(self, amounts: dict[str, float]) -> None:
        add = "INSERT INTO counters VALUES (?, ?) ON CONFLICT DO UPDATE SET value = value + ?"
        with self.file.unsynced():
            self.file.write(
                lambda: [self._run(add, name, amount, amount) for name, amount in amounts.items()]
            )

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
        if record.owes_webhook:
            self._run("REPLACE INTO webhooks VALUES (?, ?)", record.job.id, record.webhook_due)
        elif record.job.webhook:
            self._run("DELETE FROM webhooks WHERE id = ?", record.job.id)

    def _add_images(self, owner: str, images: Mapping[str, bytes]) -> None:
        for name in self._lacking(images):
            self._run("INSERT INTO images VALUES (?, ?, ?, ?)", name, owner, len(images[name]), images[name])

    def _bytes_lacking(self, images: Mapping[str, bytes]) -> int:
        return sum(len(images[name]) for name in self._lacking(images))

    def _lacking(self, images: Iterable[str]) -> list[str]:
        return [name for name in images if not self._run("SELECT 1 FROM images WHERE name = ?", name)]

    def _hold(self, job_id: str, names: set[str]) -> None:
        held = {name for (name,) in self._run("SELECT name FROM holds WHERE id = ?", job_id)}
        for name in names - held:
            self._run("INSERT INTO holds VALUES (?, ?)", job_id, name)
        for name in held - names:
            self._run("DELETE FROM holds WHERE id = ? AND name = ?", job_id, name)
            if not self._run("SELECT 1 FROM holds WHERE name = ? LIMIT 1", name):
                self._run("DELETE FROM images WHERE name = ?", name)

    def _one(self, where: str, *values: Any) -> JobRecord | None:
        rows = self._run(f"SELECT {TEXT}, id FROM jobs WHERE {where}", *values)
        return read(JobRecord, *rows[0]) if rows else None

    def _records(self, where: str, *values: Any) -> list[JobRecord]:
        return readable(JobRecord, self._run(f"SELECT id, {TEXT} FROM jobs WHERE {where}", *values))
