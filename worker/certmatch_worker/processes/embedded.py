"""The embedded way of running: the API supervises one child process for each lane.

A child's standard input carries its settings, then a byte for each new job. Its end tells the child
that the API is gone. A pipe that all share carries back the id of each job that ends.
"""

import fcntl
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog

from certmatch_worker.jobs.records import LANES, Lane
from certmatch_worker.jobs.store import Store, StoreFull, StoreUnavailable
from certmatch_worker.settings import Settings
from certmatch_worker.stores.sqlite import make_data_folder

log = structlog.get_logger(__name__)


@contextmanager
def sole_service(folder: Path) -> Iterator[None]:
    """Two would take each other's workers for their own. The lock ends with the process."""
    make_data_folder(folder)
    handle = os.open(folder, os.O_RDONLY)  # the folder itself, since a full disk has no space for a file
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(
                f"another service is running on {folder}; stop it, or set another CERTMATCH_DATA_DIR"
            ) from None
        except OSError as error:  # some network file systems lock no folders
            log.warning("data folder not locked", cause=str(error))
        yield
    finally:
        os.close(handle)


class EmbeddedWorkers:
    """The pixel lane's child starts with the first pixel job, since most services never get one."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store
        self.children: dict[Lane, subprocess.Popen[bytes]] = {}
        self._lock = threading.Lock()
        ended, self._ended = os.pipe()
        self._ended_jobs = os.fdopen(ended)
        os.set_blocking(self._ended, False)
        with suppress(StoreFull):
            for worker in store.workers():
                store.drop_worker(worker.id)
        self._ensure_running("keypoints")

    def wake(self, lane: Lane) -> None:
        child = self._ensure_running(lane)
        with suppress(OSError, ValueError):
            assert child.stdin
            child.stdin.write(b".")

    def keep_up(self, wanted: dict[Lane, int]) -> None:
        for lane in LANES:
            if lane in self.children or wanted[lane]:
                self._ensure_running(lane)

    def announce_end(self, job_id: str) -> None:
        announce_end(self._ended, job_id)

    def listen(self, on_end: Callable[[str], None]) -> None:
        def listen() -> None:
            for line in self._ended_jobs:
                on_end(line.strip())

        threading.Thread(target=listen, daemon=True).start()

    def close(self) -> None:
        for child in self.children.values():
            child.terminate()
        for child in self.children.values():
            try:
                child.communicate(timeout=8)
            except subprocess.TimeoutExpired:
                child.kill()

    def _ensure_running(self, lane: Lane) -> subprocess.Popen[bytes]:
        with self._lock:
            if (child := self.children.get(lane)) and child.poll() is None:
                return child
            if child:
                log.warning("worker died", lane=lane, exit_code=child.returncode)
                with suppress(StoreUnavailable):
                    self._mark_dead(f"embedded-{lane}")
            # -P: no module in the working directory may shadow one that we import.
            command = [
                sys.executable,
                "-P",
                "-m",
                "certmatch_worker.processes.embedded_worker",
                lane,
                str(self._ended),
            ]
            child = self.children[lane] = subprocess.Popen(
                command, stdin=subprocess.PIPE, bufsize=0, pass_fds=[self._ended]
            )
            assert child.stdin
            child.stdin.write(
                self.settings.model_dump_json(exclude={"api_keys", "key_owners", "metrics_key"}).encode()
                + b"\n"
            )
            os.set_blocking(child.stdin.fileno(), False)
            return child

    def _mark_dead(self, worker_id: str) -> None:
        for worker in self.store.workers():
            if worker.id == worker_id:
                self.store.put_worker(worker.model_copy(update={"alive_until": time.time()}))


def announce_end(pipe: int, job_id: str) -> None:
    with suppress(OSError):
        os.write(pipe, f"{job_id}\n".encode())
