"""A small process beside each worker, which kills it when it hangs or outlives what started it.

A thread of the worker's sends it a pulse, which stops when a call keeps the interpreter's lock.
"""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import structlog

from certmatch_worker.logs import configure_logging

PULSE_SECONDS, ORPHAN_SECONDS, LOADING_SECONDS = 0.5, 5, 600
LOADING, WORKING = b"l", b"w"


class Watched:
    """Made in the worker. Until it calls `end_loading` it may be silent for much longer."""

    def __init__(self, patience: float) -> None:
        self._state, self._is_due, self._was_told = LOADING, threading.Event(), threading.Event()
        threading.Thread(target=self._pulse, args=(patience, os.getppid()), daemon=True).start()

    def end_loading(self) -> None:
        """The watchdog must know before the first job starts, since that one may hang."""
        self._state = WORKING
        self._is_due.set()
        self._was_told.wait(ORPHAN_SECONDS)

    def _pulse(self, patience: float, supervisor: int) -> None:
        command = [sys.executable, "-P", "-m", __name__, str(os.getpid()), str(supervisor), str(patience)]
        while True:  # the watchdog too may be killed
            with suppress(OSError), subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as watchdog:
                assert watchdog.stdin
                while watchdog.stdin.write(state := self._state):
                    if state == WORKING:
                        self._was_told.set()
                    if self._is_due.wait(PULSE_SECONDS):
                        self._is_due.clear()
            time.sleep(PULSE_SECONDS)


def watch(worker: psutil.Process, supervisor: int, patience: float) -> None:
    """It counts its own waits, not the clock, so that a machine that slept kills nothing."""
    allowed, silent, orphaned = float(LOADING_SECONDS), 0.0, 0.0
    while os.getppid() == worker.pid:
        time.sleep(PULSE_SECONDS)
        silent += PULSE_SECONDS
        if select.select([sys.stdin], [], [], 0)[0]:
            if not (pulses := os.read(sys.stdin.fileno(), 4096)):
                return
            allowed, silent = LOADING_SECONDS if pulses.endswith(LOADING) else patience, 0
        if worker.ppid() != supervisor:
            if not orphaned:
                worker.terminate()
            orphaned += PULSE_SECONDS
        if silent > allowed or orphaned > ORPHAN_SECONDS:
            configure_logging()
            cause = "its supervisor has gone" if orphaned else f"it has not answered for {allowed:g} s"
            structlog.get_logger("certmatch_worker.watchdog").error("worker killed", cause=cause)
            worker.kill()
            return


if __name__ == "__main__":
    for name in (signal.SIGINT, signal.SIGTERM):  # sent to the whole group, they must not end us first
        signal.signal(name, signal.SIG_IGN)
    with suppress(psutil.NoSuchProcess):
        watch(psutil.Process(int(sys.argv[1])), int(sys.argv[2]), float(sys.argv[3]))
