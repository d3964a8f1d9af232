"""Whether a key has room for one more job, in the queue and in the store."""

from certmatch_worker.queue.stores.base import Usage
from certmatch_worker.settings import Settings
from certmatch_worker.shares import room_for


class Full(Exception):
    """A limit leaves this caller no room for now."""


class Quota:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def require(self, owner: str, usage: Usage, size: int = 0) -> None:
        """`size` is the bytes that the job would add."""
        settings, owners = self.settings, self.settings.owners
        if room_for(owner, usage.unfinished, settings.max_queued_jobs, owners) < 1:
            whose = "the queue" if len(owners) == 1 else "this key's share of the queue"
            jobs = usage.unfinished.total() if len(owners) == 1 else usage.unfinished[owner]
            raise Full(f"{whose} is full, with {jobs} jobs")
        self.require_bytes(owner, usage, size)

    def require_bytes(self, owner: str, usage: Usage, size: int) -> None:
        settings, owners = self.settings, self.settings.owners
        if room_for(owner, usage.size, settings.max_stored_bytes, owners) < size:
            whose = "the job store" if len(owners) == 1 else "this key's share of the job store"
            raise Full(f"{whose} is full; delete finished jobs or stored images, or wait for them to expire")
