"""A file that only holds space, to give back when the disk is full: even a deletion must be written."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

LARGEST, PARTS = 32 * 2**20, 16


class Reserve:
    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / "reserve"
        self.size = min(LARGEST, shutil.disk_usage(folder).total // 8)

    def spare(self) -> int:
        """The disk's free bytes, less what the reserve lacks."""
        return shutil.disk_usage(self.folder).free - max(self.size - self._held(), 0)

    def refill(self) -> None:
        if (lacking := self.size - self._held()) > 0 and self.spare() > self.size // PARTS:
            with suppress(OSError), self.path.open("ab") as file:
                file.write(os.urandom(lacking))  # a disk that compresses would keep no space for zeros

    def release(self, keeping: float) -> bool:
        """One part, unless no more than that share of it is left."""
        if (held := self._held()) <= keeping * self.size:
            return False
        os.truncate(self.path, max(held - self.size // PARTS, 0))
        return True

    def _held(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0
