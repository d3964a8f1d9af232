import shutil
import sys
from argparse import Namespace
from pathlib import Path

from certmatch_models.catalogue.backbones import (
    WEIGHTS,
    backbone_folder,
    backbone_spec,
    checked_hash,
    download,
)
from certmatch_worker.engine.registry import ModelFailed, ModelRegistry
from certmatch_worker.settings import Settings


def run(arguments: Namespace) -> None:
    settings = Settings()
    out = arguments.out or settings.weights_dir
    for name in arguments.backbone or _in_use(ModelRegistry(settings)):
        print(f"{name} is in {_fetch_into(name, out) if out else _fetch(name)}")


def _in_use(registry: ModelRegistry) -> list[str]:
    names = set()
    for entry in registry.entries.values():
        try:
            if entry.plug_in is None:
                names.add(registry.read(entry.name).description.backbone)
        except ModelFailed as error:
            print(f"certmatch: {error}", file=sys.stderr)
    return sorted(name for name in names if name)


def _fetch(name: str) -> Path:
    """Into the hub's cache, where a damaged copy is replaced."""
    spec, folder = backbone_spec(name), backbone_folder(name)
    if spec.pin and checked_hash(name, folder) != spec.pin.file_hash:
        download(spec, again=True)
        checked_hash(name, folder, spec.pin.file_hash)
    return folder


def _fetch_into(name: str, out: Path) -> Path:
    """A file that is already there may be the user's own, and is never overwritten."""
    pin, target = backbone_spec(name).pin, out / name
    if not (target / WEIGHTS).exists():
        source = _fetch(name) / WEIGHTS
        target.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target / f"{WEIGHTS}.partial").replace(target / WEIGHTS)
    if pin and checked_hash(name, target) != pin.file_hash:
        raise ValueError(f"{target / WEIGHTS} is not the published {name}; move it away, and run this again")
    return target
