"""One SQLite file: its connections and transactions, and what keeps it usable on a full disk."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from certmatch_worker.jobs.migration import VERSION
from certmatch_worker.jobs.store import StoreFull, StoreUnavailable, require_known
from certmatch_worker.stores.reserve import Reserve

T = TypeVar("T")
# With auto_vacuum FULL or secure_delete ON, a deletion would write as many bytes as it frees.
FILE_SETTINGS = "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
CONNECTION_SETTINGS = "PRAGMA journal_size_limit = 4194304; PRAGMA secure_delete = FAST;"
CANNOT_GROW = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
PAGE_BYTES, FEWEST_PAGES, MOST_PAGES = 4096, 16, 1000  # the pages are of one step of shrinking
BUSY_SECONDS, ERASING_MILLISECONDS = 10, 100
SLACK_BYTES = 2**19
# The share of the reserve that a write must leave: new jobs get none of it, and deletions all.
NEW, ACCEPTED, FREEING = 1.0, 0.5, 0.0


class SqliteFile:
    def __init__(self, path: Path, schema: str) -> None:
        self.path, self.reserve, self._local = path, Reserve(path.parent), threading.local()
        _make_private(path)
        self._with_space(partial(self._open, schema), FREEING)

    def run(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._connection().execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            raise self._explained(error) from error

    def write(self, action: Callable[[], T], keeping: float = ACCEPTED) -> T:
        """In one transaction, which may be tried more than once."""

        def attempt() -> T:
            self.run("BEGIN IMMEDIATE")
            try:
                answer = action()
                self.run("COMMIT")
                return answer
            finally:
                self._connection().rollback()

        return self._with_space(attempt, keeping)

    @contextmanager
    def unsynced(self) -> Iterator[None]:
        """Writes in it do not wait for the disk. A power cut may undo them, and harms nothing else."""
        ((level,),) = self.run("PRAGMA synchronous")
        self.run("PRAGMA synchronous = NORMAL")
        try:
            yield
        finally:
            self.run(f"PRAGMA synchronous = {level}")

    def require_space(self, size: int) -> None:
        """For so many more bytes, which are written twice: to the log, and then to the file."""
        if self.reserve.spare() < 2 * size + SLACK_BYTES:
            self.shrink()
            if (spare := self.reserve.spare()) < 2 * size + SLACK_BYTES:
                raise StoreFull(f"the job store's disk is full, with {max(spare, 0) / 2**20:.1f} MB to spare")

    def erase_deleted(self) -> None:
        """Deleted bytes stay in the file's free pages and in the log, until both are cut off."""
        self.shrink()
        # Writers wait while it waits for readers, so it soon gives up, and the next call tries again.
        self.run(f"PRAGMA busy_timeout = {ERASING_MILLISECONDS}")
        try:
            with suppress(StoreFull):
                self.run("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self.run(f"PRAGMA busy_timeout = {1000 * BUSY_SECONDS}")

    def shrink(self) -> None:
        """Give free pages back to the disk, in steps for which it has space."""
        with suppress(StoreFull):
            left = self._free_pages()
            while left:
                pages = min(max(self.reserve.spare() // (2 * PAGE_BYTES), FEWEST_PAGES), MOST_PAGES)
                self._with_space(partial(self._script, f"PRAGMA incremental_vacuum({pages})"), ACCEPTED / 2)
                self._checkpoint()  # only now does the file shrink
                before, left = left, self._free_pages()
                if left >= before:
                    break

    def _open(self, schema: str) -> None:
        ((version,),) = self.run("PRAGMA user_version")
        require_known(version)
        self._script(FILE_SETTINGS + schema)
        if version < VERSION:
            self._script(f"PRAGMA user_version = {VERSION}")

    def _free_pages(self) -> int:
        return self.run("PRAGMA freelist_count")[0][0]

    def _with_space(self, action: Callable[[], T], keeping: float) -> T:
        with suppress(StoreFull):
            return action()
        while True:
            self._checkpoint()  # after which the log's own space is used again
            try:
                return action()
            except StoreFull:
                if not self.reserve.release(keeping):
                    raise

    def _checkpoint(self) -> None:
        with suppress(StoreFull):
            self.run("PRAGMA wal_checkpoint(PASSIVE)")

    def _script(self, statements: str) -> None:
        try:
            self._connection().executescript(statements)
        except sqlite3.OperationalError as error:
            raise self._explained(error) from error

    def _explained(self, error: sqlite3.OperationalError) -> StoreUnavailable:
        cannot_create = error.sqlite_errorcode == sqlite3.SQLITE_CANTOPEN and self.reserve.spare() <= 0
        if error.sqlite_errorcode in CANNOT_GROW or cannot_create:
            return StoreFull(f"the job store's disk is full ({error})")
        return StoreUnavailable(str(error))

    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None)
            connection.executescript(CONNECTION_SETTINGS)
            self._local.connection = connection
        return self._local.connection


def _make_private(path: Path) -> None:
    """Whatever the folder allows. SQLite gives a new log the mode of its database."""
    with suppress(OSError):  # closing an existing database here would drop this process's locks on it
        path.touch(0o600, exist_ok=False)
    for suffix in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError, PermissionError):
            path.with_name(path.name + suffix).chmod(0o600)
