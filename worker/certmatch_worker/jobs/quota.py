"""How API keys share space: the queue, the store, open requests and bytes in flight.

Half of each limit is split evenly and reserved for the keys. The other half goes to whoever comes first. So a
service with one key gives it everything.
"""

from collections.abc import Collection, Mapping

from certmatch.errors import CodedError
from certmatch_worker.jobs.store import Usage
from certmatch_worker.settings import Settings


def capacity_for(owner: str, held: Mapping[str, int], limit: int, owners: Collection[str]) -> int:
    """How much more it may take, where `held` is what each has now."""
    for_others = sum(_unused(other, held, limit, owners) for other in owners if other != owner)
    common = limit - sum(held.values()) - min(for_others, limit // 2)
    return max(common, reserved_for(owner, held, limit, owners))


def reserved_for(owner: str, held: Mapping[str, int], limit: int, owners: Collection[str]) -> int:
    """How much more it may take from its own part."""
    return min(_unused(owner, held, limit, owners), limit - sum(held.values()))


def _unused(owner: str, held: Mapping[str, int], limit: int, owners: Collection[str]) -> int:
    return max(max(limit // (2 * len(owners)), 1) - held.get(owner, 0), 0)


class Quota:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def require(self, owner: str, usage: Usage, size: int = 0) -> None:
        """`size` is the bytes that the job would add."""
        settings, owners = self.settings, self.settings.owners
        if capacity_for(owner, usage.unfinished, settings.max_queued_jobs, owners) < 1:
            whose = "the queue" if len(owners) == 1 else "this key's share of the queue"
            jobs = usage.unfinished.total() if len(owners) == 1 else usage.unfinished[owner]
            raise CodedError("queue_full", whose=whose, jobs=jobs)
        self.require_bytes(owner, usage, size)

    def require_bytes(self, owner: str, usage: Usage, size: int) -> None:
        settings, owners = self.settings, self.settings.owners
        if capacity_for(owner, usage.size, settings.max_stored_bytes, owners) < size:
            whose = "the job store" if len(owners) == 1 else "this key's share of the job store"
            raise CodedError("quota_full", whose=whose)
