"""Feature maps by the content of their crop: the latest in memory, and all of them on disk if asked."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile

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

    def get(self, crops: Tensor, encode: Callable[[], Tensor]) -> Tensor:
        """The maps (batch, rows, columns, channels) of crops (batch, 3, size, size) on the CPU."""
        content = hashlib.sha256(crops.contiguous().numpy().data).hexdigest()
        key = "x".join(map(str, crops.shape)) + f"-{content}{OWNER.get()}"
        with self._lock:
            if key not in self._recent:
                self._recent[key] = self._read_or_encode(key, encode)
                if len(self._recent) > CACHED_MAPS:
                    self._recent.popitem(last=False)
            self._recent.move_to_end(key)
            return self._recent[key]

    def _read_or_encode(self, key: str, encode: Callable[[], Tensor]) -> Tensor:
        if self.folder is None:
            return encode()
        path = self.folder / f"{key}.safetensors"
        try:
            if not path.exists():
                self.folder.mkdir(parents=True, exist_ok=True)
                with NamedTemporaryFile(dir=self.folder, delete=False) as partial:
                    partial.write(save({"map": encode().cpu()}))
                Path(partial.name).replace(path)
        except OSError as error:
            raise OSError(f"features cannot be kept ({error}); set CERTMATCH_CACHE_DIR") from error
        return load_file(path)["map"].to(self.device)
