"""Work that holds no GIL, on as many threads as torch may use."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
may_set_threads = False  # torch's setting is the whole process's, so only a process of our own allows it


def side_by_side(work: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """As `map`. The first call is made on this thread."""
    first, *others = zip(*arguments, strict=True)
    if torch.get_num_threads() == 1:
        return [work(*one) for one in (first, *others)]
    with ThreadPoolExecutor(torch.get_num_threads() - 1) as pool:
        running = [pool.submit(work, *one) for one in others]
        return [work(*first), *(one.result() for one in running)]


def on_threads(work: Callable[[slice], T], count: int) -> list[T]:
    """Calls `work` on slices that cover range(count) once."""
    threads = max(min(torch.get_num_threads(), count), 1)
    return side_by_side(
        work, [slice(count * one // threads, count * (one + 1) // threads) for one in range(threads)]
    )


def split_over_threads(work: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
    """If the batch has enough for every thread, each takes a part alone. So none waits for another."""
    threads = torch.get_num_threads()
    if not (may_set_threads and len(batch) >= threads > 1):
        return work(batch)

    def alone(part: slice) -> Tensor:
        torch.get_num_threads()  # a thread's first call into torch would undo the setting
        torch.set_num_threads(1)
        return work(batch[part])

    try:
        return torch.cat(on_threads(alone, len(batch)))
    finally:
        torch.set_num_threads(threads)
