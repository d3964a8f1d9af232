"""How keys share what is limited: the queue, the store, open requests and the bytes in flight.

Half of a limit is split evenly and kept for the keys, and the rest goes to whoever comes first. So a
service with one key gives it everything.
"""

from collections.abc import Collection, Mapping


def room_for(owner: str, held: Mapping[str, int], limit: int, owners: Collection[str]) -> int:
    """How much more it may take, where `held` is what each has now."""
    kept_for_others = sum(_unused(other, held, limit, owners) for other in owners if other != owner)
    common = limit - sum(held.values()) - min(kept_for_others, limit // 2)
    return max(common, kept_for(owner, held, limit, owners))


def kept_for(owner: str, held: Mapping[str, int], limit: int, owners: Collection[str]) -> int:
    """How much more it may take from its own part."""
    return min(_unused(owner, held, limit, owners), limit - sum(held.values()))


def _unused(owner: str, held: Mapping[str, int], limit: int, owners: Collection[str]) -> int:
    return max(max(limit // (2 * len(owners)), 1) - held.get(owner, 0), 0)
