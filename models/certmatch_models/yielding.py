"""The points at which a long computation lets whoever runs it stop it, or run something else first.

None may lie under a lock or in one of torch's modes, since the other work runs on the same thread.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.02

OnYield = Callable[[bool], bool]
ON_YIELD = ContextVar[OnYield]("on_yield", default=lambda is_waiting: False)


def yield_point(is_waiting: bool = False) -> bool:
    """Whether other work may have run meanwhile. `is_waiting` says that we cannot go on until some has."""
    return ON_YIELD.get()(is_waiting)


def result_of(future: Future[T]) -> T:
    """For one long call, such as decoding an image, which another thread makes."""
    while not wait([future], POLL_SECONDS).done:
        yield_point()
    return future.result()


@contextmanager
def yielding_to(on_yield: OnYield) -> Iterator[None]:
    token = ON_YIELD.set(on_yield)
    try:
        yield
    finally:
        ON_YIELD.reset(token)
