"""Whether a worker's memory keeps growing, as it does under a plug-in that leaks."""

import gc

import psutil


class MemoryGrowth:
    def __init__(self, allowed: int) -> None:
        self.allowed, self._process, self._met = allowed, psutil.Process(), set[str]()
        self._settled = self._last = self._size()

    def is_excessive(self, model: str, long_jobs: int) -> bool:
        """After a step of work with that model. What its first step takes is its own, and so is forgiven;
        and each long job that is held may take as much again as is allowed."""
        before, self._last = self._last, self._size()
        if model not in self._met:
            self._met.add(model)
            self._settled += max(self._last - before, 0)
        if self._last > (most := self._settled + self.allowed * (1 + long_jobs)):
            gc.collect()
            self._last = self._size()
        return self._last > most

    def _size(self) -> int:
        return self._process.memory_info().rss
