"""One child of the embedded service. embedded.py starts it, and says what its pipes carry."""

import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial

from certmatch_worker.jobs.records import Lane
from certmatch_worker.logs import configure_logging
from certmatch_worker.processes.embedded import announce_end
from certmatch_worker.processes.presence import Presence
from certmatch_worker.processes.worker import Stopping, start_worker, stop_on_sigterm
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs


def work(lane: Lane, ended: int) -> None:
    configure_logging()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the API too, which then stops us
    settings = Settings.model_validate_json(sys.stdin.buffer.readline())
    woken = threading.Event()

    def listen() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            woken.set()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(Stopping):
        stop_on_sigterm()
        jobs = open_jobs(settings)
        jobs.on_end = partial(announce_end, ended)
        runner = start_worker(jobs, Presence(jobs, f"embedded-{lane}", lane))
        while True:
            woken.clear()
            runner.run_until_idle()
            woken.wait(1)


if __name__ == "__main__":
    work("pixels" if sys.argv[1] == "pixels" else "keypoints", int(sys.argv[2]))
