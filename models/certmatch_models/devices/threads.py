"""Work that holds no GIL, on as many threads as torch may use."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch


def on_threads(work: Callable[[slice], object], count: int) -> None:
    """Calls `work` on slices that cover range(count) once."""
    threads = max(min(torch.get_num_threads(), count), 1)
    first, *others = (slice(count * one // threads, count * (one + 1) // threads) for one in range(threads))
    with ThreadPoolExecutor(threads) as pool:
        running = pool.map(work, others)
        work(first)
        list(running)
