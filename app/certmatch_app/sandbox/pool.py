"""The sandbox's processes, as the API uses them. They are kept between calls, and shared among the keys."""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import Any, TypeVar, TypeVarTuple

import structlog

from certmatch.errors import InputError
from certmatch_app.sandbox.process import Call
from certmatch_worker.settings import MEGABYTE, Settings

log = structlog.get_logger(__name__)
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
FOR_ONE_KEY, FOR_ALL_KEYS = 2, 4
HEAVY_SECONDS, HALF_LIFE_SECONDS = 1.5, 3  # a key is heavy when it keeps a third of a process busy


class Interrupted(Exception):
    """From outside, so the same call may work again."""


class Sandbox:
    def __init__(self, settings: Settings) -> None:
        self.seconds = settings.max_reading_seconds
        # Twice what the costliest legal input takes, with some for the libraries.
        self.memory = 384 * MEGABYTE + 14 * settings.max_image_pixels + 4 * settings.max_body_bytes
        self._turns = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(FOR_ONE_KEY))
        self._places, self._threads = asyncio.Semaphore(FOR_ALL_KEYS), ThreadPoolExecutor(2 * FOR_ALL_KEYS)
        self._humble_places = asyncio.Semaphore(FOR_ALL_KEYS // 2)
        self._used: dict[str, tuple[float, float]] = {}  # seconds, and when they stood at that
        self._idle: list[subprocess.Popen[bytes]] = []

    def warm_up(self) -> None:
        self._idle.insert(0, self._start())

    def close(self) -> None:
        while self._idle:
            _end(self._idle.pop())

    async def run(
        self, owner: str, task: Callable[[*Arguments], T], *arguments: *Arguments, has_company: bool = False
    ) -> T:
        """Cancelling it ends the process. Raises the task's InputError, or one for a cap that it passed.

        In company, a key that has lately used much is served in a line of its own, at a low priority.
        """
        async with self._turns[owner]:
            is_humble = has_company and self._used_lately(owner) > HEAVY_SECONDS
            async with self._humble_places if is_humble else nullcontext(), self._places:
                started = time.monotonic()
                try:
                    return await self._run((task, arguments, is_humble))
                finally:
                    self._used[owner] = (
                        self._used_lately(owner) + time.monotonic() - started,
                        time.monotonic(),
                    )

    def _used_lately(self, owner: str) -> float:
        seconds, when = self._used.get(owner, (0, 0))
        return seconds * 0.5 ** ((time.monotonic() - when) / HALF_LIFE_SECONDS)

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
            return InputError("body", f"reading its files takes over {self.memory // MEGABYTE} MB of memory")
        if exit_code == -signal.SIGPROF:
            return InputError("body", f"reading its files takes over the limit of {self.seconds:g} s")
        if exit_code in (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE):
            return InputError("body", "one of its files is damaged, and crashed the reader")
        return Interrupted("the reading of the request was interrupted; send it again")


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
