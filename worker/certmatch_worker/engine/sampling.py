"""One process's part in a plan's samples: how long its ranges are, by the pace that it has found."""

import time

from certmatch_worker.engine import tally as tallies
from certmatch_worker.engine.resolve import Plan
from certmatch_worker.engine.tally import OnBatch, Piece, Tally, unwatched

RANGE_SECONDS = 0.25
LEAST_SECONDS = 0.04  # towards the end ranges shrink to this, so that workers finish together


class Sampling:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.total = plan.smoothing.selection_samples + plan.smoothing.samples
        self.seconds_spent = 0.0
        self._pace: float | None = None  # seconds a sample

    def first_tally(self) -> Tally:
        return tallies.first_tally(self.plan)

    def next_range(self, tally: Tally, start: int) -> range:
        """Empty if none can start there now. It holds whole batches, unless one is too slow."""
        plan, allowed = self.plan, tallies.open_range(self.plan, tally, start)
        length = 1
        if self._pace:
            seconds = min(max(len(allowed) * self._pace / 2, LEAST_SECONDS), RANGE_SECONDS)
            length = max(int(seconds / self._pace), 1)
        if length >= plan.batch_size or plan.is_quick:
            selection = plan.smoothing.selection_samples
            into_batch = (start if start < selection else start - selection) % plan.batch_size
            length = max(length // plan.batch_size, 1) * plan.batch_size - into_batch
        return allowed[:length]

    def take(self, tally: Tally, samples: range, on_batch: OnBatch = unwatched) -> Piece:
        started = time.perf_counter()
        piece = tallies.take(self.plan, tally, samples, on_batch)
        seconds = time.perf_counter() - started
        self.seconds_spent, self._pace = self.seconds_spent + seconds, seconds / len(samples)
        return piece

    def add(self, tally: Tally, samples: range, piece: Piece) -> Tally:
        return tallies.add(self.plan, tally, samples, piece)

    def is_over(self, tally: Tally) -> bool:
        return tally.is_over

    def to_json(self, tally: Tally) -> bytes:
        return tally.to_json()

    def from_json(self, text: bytes) -> Tally:
        return Tally.from_json(text)

    def is_long(self, done: int) -> bool:
        """Whether it has had a range's time already, and needs more than two more."""
        left = (self.total - done) * (self._pace or 0)
        return self.seconds_spent > RANGE_SECONDS * 0.8 and left > 2 * RANGE_SECONDS

    def alone(self, on_batch: OnBatch = unwatched) -> Tally:
        """Range after range, until the plan's stopping rule is met."""
        tally, done = self.first_tally(), 0
        while not self.is_over(tally):
            samples = self.next_range(tally, done)
            tally, done = self.add(tally, samples, self.take(tally, samples, on_batch)), samples.stop
        return tally
