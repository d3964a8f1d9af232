"""Global state, which only a process of our own may change: never the engine, which is also a library."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

from certmatch_worker.settings import Settings


def limit_threads(settings: Settings) -> int:
    # torch's idle threads spin for milliseconds, which makes two workers on the same cores ten times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    import cv2
    import scipy.linalg  # noqa: F401  Its BLAS is limited only once it is loaded.
    import torch
    from threadpoolctl import threadpool_limits

    from certmatch_models.devices import threads

    threads.may_set_threads = True
    if settings.threads:
        torch.set_num_threads(settings.threads)
        cv2.setNumThreads(settings.threads)
        threadpool_limits(settings.threads, "blas")
    return torch.get_num_threads()


@contextmanager
def without_collection() -> Iterator[None]:
    """For importing torch and loading models. Their objects last for ever, and the garbage collector would
    spend a sixth of the start-up on them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
