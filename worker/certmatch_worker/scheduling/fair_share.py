"""How API keys share time. jobs/quota.py has how they share space.

On a worker the keys go round robin. Each turn is one short job, one range of a long job's samples, or a time
slice of any other work. A key whose turn took over a second sits out for as long as it overran.

The API cannot put requests in an order, so there each key has a rate limit, which applies only while another
key is active too.
"""

import time
from collections.abc import Iterable
from itertools import count

SLICE_SECONDS = 1
# Work pauses after so long. A job that begins beside others gets longer at first, so that a short one ends.
TURN_SECONDS, FIRST_TURN_SECONDS = 0.15, 0.6
ACTIVE_SECONDS = 10  # after a key's latest request


class RoundRobin:
    def __init__(self) -> None:
        self._overruns: dict[str, float] = {}
        self._latest: dict[str, int] = {}
        self._slices = count(1)

    def order(self, names: Iterable[str]) -> list[str]:
        """Among those that never had a slice, it keeps their order."""
        return sorted(
            dict.fromkeys(names), key=lambda one: (self._overruns.get(one, 0), self._latest.get(one, 0))
        )

    def charge(self, name: str, seconds: float) -> None:
        self._overruns = {other: max(left - seconds, 0) for other, left in self._overruns.items()}
        self._overruns[name], self._latest[name] = max(seconds - SLICE_SECONDS, 0), next(self._slices)


class RateLimit:
    """Each second allows a key one second's worth of cost, and it may save up `burst` of them."""

    def __init__(self, burst: float) -> None:
        self.burst = burst
        self._seen: dict[str, float] = {}
        self._due: dict[str, float] = {}

    def charge(self, owner: str, cost: float) -> None:
        now = self._seen[owner] = time.monotonic()
        has_company = any(seen > now - ACTIVE_SECONDS for other, seen in self._seen.items() if other != owner)
        self._due[owner] = max(self._due.get(owner, 0), now - self.burst) + cost if has_company else 0

    def excess(self, owner: str) -> float:
        """The seconds until it is within its limit again."""
        return max(self._due.get(owner, 0) - time.monotonic(), 0)
