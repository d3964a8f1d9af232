"""Feature maps by the content of their crop: the latest in memory, and all of them on disk if asked."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import cast

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from certmatch_models.features.owners import OWNER

CACHED_MAPS = 64


class FeatureCache:
    """Safe to share between threads."""

    def __init__(self, device: torch.device, folder: Path | None = None) -> None:
        self.device, self.folder = device, folder
        self._recent: OrderedDict[str, Tensor] = OrderedDict()
        self._lock = threading.Lock()

    def get(
        self,
        batches: Sequence[Tensor],
        encode: Callable[[list[Tensor]], Sequence[Tensor]],
        to_disk: bool = True,
    ) -> list[Tensor]:
        """The maps (batch, rows, columns, channels) of each batch of crops (batch, 3, size, size) on the
        CPU. `encode` gets all those that are new."""
        keys = [*map(_key_of, batches)]
        with self._lock:
            maps = {key: self._recent[key] if key in self._recent else self._read(key) for key in keys}
            new = {key: crops for key, crops in zip(keys, batches, strict=True) if maps[key] is None}
            for key, one in zip(new, encode([*new.values()]) if new else [], strict=True):
                maps[key] = self._written(key, one) if to_disk else one
            for key in keys:
                self._recent[key] = cast(Tensor, maps[key])
                self._recent.move_to_end(key)
            found = [self._recent[key] for key in keys]
            while len(self._recent) > CACHED_MAPS:
                self._recent.popitem(last=False)
            return found

    def _read(self, key: str) -> Tensor | None:
        with _naming_the_setting():
            is_kept = self.folder and (path := self.folder / f"{key}.safetensors").exists()
        return load_file(path)["map"].to(self.device) if is_kept else None

    def _written(self, key: str, maps: Tensor) -> Tensor:
        if self.folder:
            with _naming_the_setting():
                self.folder.mkdir(parents=True, exist_ok=True)
                with NamedTemporaryFile(dir=self.folder, delete=False) as partial:
                    partial.write(save({"map": maps.cpu()}))
                Path(partial.name).replace(self.folder / f"{key}.safetensors")
        return maps


def _key_of(crops: Tensor) -> str:
    content = hashlib.sha256(crops.contiguous().numpy().data).hexdigest()
    return "x".join(map(str, crops.shape)) + f"-{content}{OWNER.get()}"


@contextmanager
def _naming_the_setting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(f"features cannot be kept ({error}); set CERTMATCH_CACHE_DIR") from error
