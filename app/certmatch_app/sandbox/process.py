"""One process of the sandbox. It runs the calls that come, pickled, on its standard input."""

import os
import pickle
import resource
import signal
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, BinaryIO

from certmatch.errors import InputError
from certmatch_app.sandbox import page_tasks, tasks  # noqa: F401  (so that no call waits for the import)

NICENESS = 12
Call = tuple[Callable[..., Any], tuple[Any, ...], bool]
"""A function, its arguments, and whether to run it at a low priority."""


def answer_calls(most_bytes: int, most_seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the API too, which then ends us
    inherited = [one for one in resource.getrlimit(resource.RLIMIT_DATA) if one != resource.RLIM_INFINITY]
    with suppress(ValueError):  # macOS has no such cap
        resource.setrlimit(resource.RLIMIT_DATA, (min([most_bytes, *inherited]),) * 2)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a library prints is no answer
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            _answer(pickle.load(sys.stdin.buffer), answers, most_seconds)


def _answer(call: Call, answers: BinaryIO, most_seconds: float) -> None:
    task, arguments, is_low_priority = call
    # Processor time, so that a busy machine refuses no good file. Unhandled, its signal ends any C call.
    signal.setitimer(signal.ITIMER_PROF, most_seconds)
    try:
        if is_low_priority and sys.platform == "linux":
            # There a priority is a thread's own. A process could never raise its own again.
            with ThreadPoolExecutor(1, initializer=os.nice, initargs=(NICENESS,)) as thread:
                answer = thread.submit(task, *arguments).result()
        else:
            answer = task(*arguments)
    except InputError as error:
        answer = InputError(error.notice)
    except MemoryError:
        answer = MemoryError()
    except Exception:
        answer = RuntimeError(traceback.format_exc())
    signal.setitimer(signal.ITIMER_PROF, 0)
    pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
    answers.flush()


if __name__ == "__main__":
    answer_calls(int(sys.argv[1]), float(sys.argv[2]))
