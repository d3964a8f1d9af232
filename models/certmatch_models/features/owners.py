"""Whose images are being worked on. Caches keep owners apart, since a quick job would tell one that
another had sent the same image."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OWNER = ContextVar("owner", default="")


@contextmanager
def working_for(owner: str) -> Iterator[None]:
    token = OWNER.set(owner)
    try:
        yield
    finally:
        OWNER.reset(token)
