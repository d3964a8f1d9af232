"""The sandbox's processes, as the API uses them. They are kept between calls, and shared among the keys."""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, TypeVarTuple

import structlog

from certmatch.errors import CodedError, InputError
from certmatch_app.sandbox.process import Call
from certmatch_app.sandbox.slots import FOR_ALL_KEYS, Slots
from certmatch_worker.settings import MEGABYTE, Settings

log = structlog.get_logger(__name__)
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Sandbox:
    def __init__(self, settings: Settings) -> None:
        self.seconds = settings.max_reading_seconds
        # Twice what the costliest legal input takes, with some for the libraries.
        self.memory = 384 * MEGABYTE + 14 * settings.max_image_pixels + 4 * settings.max_body_bytes
        self._slots, self._threads = Slots(), ThreadPoolExecutor(2 * FOR_ALL_KEYS)
        self._idle: list[subprocess.Popen[bytes]] = []

    def warm_up(self) -> None:
        self._idle.insert(0, self._start())

    def close(self) -> None:
        while self._idle:
            _end(self._idle.pop())

    async def run(self, owner: str, task: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Cancelling it ends the process. Raises the task's InputError, or one for a cap that it passed."""
        async with self._slots.taken(owner) as is_low_priority:
            return await self._run((task, arguments, is_low_priority))

    async def _run(self, call: Call) -> Any:
        process, is_sound = self._take(), False
        try:
            answer = await asyncio.wrap_future(self._threads.submit(_call, process, call))
            is_sound = process.returncode is None and not isinstance(answer, MemoryError)
        finally:
            if is_sound:
                self._idle.append(process)
            else:
                process.kill()
                self._threads.submit(_end, process)
                self.warm_up()
        if not is_sound:
            log.warning("sandbox process lost", task=call[0].__name__, exit_code=process.returncode)
            raise self._explained(answer, process.returncode)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _take(self) -> subprocess.Popen[bytes]:
        while self._idle:
            if (process := self._idle.pop()).poll() is None:
                return process
            _end(process)
        return self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        # -P: no module in the working directory may shadow one that we import.
        command = [
            sys.executable,
            "-P",
            "-m",
            "certmatch_app.sandbox.process",
            str(self.memory),
            str(self.seconds),
        ]
        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each would reserve memory
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | one_thread
        )

    def _explained(self, answer: object, exit_code: int | None) -> Exception:
        if isinstance(answer, MemoryError):
            return InputError("costly_files", "body", limit=self.memory // MEGABYTE, unit="MB of memory")
        if exit_code == -signal.SIGPROF:
            return InputError("costly_files", "body", limit=self.seconds, unit="s")
        if exit_code in (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE):
            return InputError("damaged_file", "body")
        return CodedError("interrupted")


def _call(process: subprocess.Popen[bytes], call: Call) -> Any:
    assert process.stdin and process.stdout
    try:
        pickle.dump(call, process.stdin, pickle.HIGHEST_PROTOCOL)
        process.stdin.flush()
        return pickle.load(process.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        return process.wait()


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()
