"""Whose turn it is on one worker: that of the key which has had the least of its time."""

from collections.abc import Iterable

CREDIT_SECONDS = 0.2  # the most that a key gets ahead by staying away, so that a light user goes first
FORGIVEN_SECONDS = 1  # each time that it had nothing waiting, so one short job after another waits one turn
MOST_OWED_SECONDS = 20  # to a key that had work all along, but none that this worker could take


class Turns:
    def __init__(self) -> None:
        self._spent: dict[str, float] = {}
        self._present: set[str] = set()
        self._level = 0.0  # where the keys stand that are being served

    def order(self, owners: Iterable[str]) -> list[str]:
        """Of the keys that have work. Among equals it keeps their order."""
        present = dict.fromkeys(owners)
        for owner in present.keys() - self._present:
            self._spent[owner] = max(self.spent(owner) - FORGIVEN_SECONDS, self._level - CREDIT_SECONDS)
        self._present = set(present)
        return sorted(present, key=self.spent)

    def spent(self, owner: str) -> float:
        return self._spent.get(owner, 0)

    def charge(self, owner: str, seconds: float) -> None:
        self._level = max(self._level, self.spent(owner))
        self._spent[owner] = max(self.spent(owner), self._level - MOST_OWED_SECONDS) + seconds
