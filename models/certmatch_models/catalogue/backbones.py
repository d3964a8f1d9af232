"""Which backbones exist, where their files come from, and whether they are the right ones."""

import errno
import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub  # which imports its parts as they are used
from safetensors import SafetensorError, deserialize

log = logging.getLogger(__name__)
WEIGHTS = "model.safetensors"  # the only file that is read: no config can change what the weights compute


@dataclass(frozen=True)
class Pin:
    revision: str
    file_hash: str  # SHA-256 of WEIGHTS at that revision
    tensors_hash: str  # of its contents alone, which survives saving them again


@dataclass(frozen=True)
class BackboneSpec:
    repository: str
    taps: tuple[int, ...]  # the layers read, shallow to deep
    widths: tuple[int, ...]  # their channel counts
    crop_size: int
    pin: Pin | None

    @property
    def revision(self) -> str | None:
        return self.pin.revision if self.pin else None

    @property
    def is_cnn(self) -> bool:
        return self.repository.startswith("timm/")


DINOV2_SMALL = Pin(
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    "7a8f923aef639b17e344e76e312413a5e2c9ec88dc591eae91888582b37258fb",
)
DINOV2_BASE = Pin(
    "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    "ce6a67d309642cc70faae0c1421ebca82b8156c5c580897980401cb1ea15d9e4",
)
RESNET18 = Pin(
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    "beeda5f74b9364ffee01dc19ea6764fc90b53863d24de24348af080c19688f83",
)
BACKBONES = {
    "dinov2-small": BackboneSpec("facebook/dinov2-small", (6, 9, 12), (384,) * 3, 224, DINOV2_SMALL),
    "dinov2-base": BackboneSpec("facebook/dinov2-base", (6, 9, 12), (768,) * 3, 224, DINOV2_BASE),
    "vgg16": BackboneSpec("timm/vgg16_bn.tv_in1k", (3, 4), (512, 512), 256, None),
    "resnet18": BackboneSpec("timm/resnet18.a1_in1k", (2, 3), (128, 256), 256, RESNET18),
}
DEFAULT_BACKBONE = "dinov2-small"


def backbone_spec(name: str) -> BackboneSpec:
    if name not in BACKBONES:
        raise ValueError(f"unknown backbone {name!r}; choose from {', '.join(BACKBONES)}")
    return BACKBONES[name]


def backbone_folder(name: str, weights_dir: Path | None = None) -> Path:
    """`weights_dir/<name>` if a folder is given, else the hub's cache. The hub is asked only for what that
    lacks."""
    spec = backbone_spec(name)
    if weights_dir:
        if not (weights_dir / name / WEIGHTS).is_file():
            raise FileNotFoundError(
                f"{weights_dir / name} should hold {WEIGHTS} of {spec.repository}; "
                "`certmatch download` fetches it"
            )
        return weights_dir / name
    cached = huggingface_hub.try_to_load_from_cache(spec.repository, WEIGHTS, revision=spec.revision)
    return (Path(cached) if isinstance(cached, str) else download(spec)).parent


def checked_hash(name: str, folder: Path, expected: str | None = None) -> str:
    """The SHA-256 of the folder's weights file; of the pinned file, if it holds the same tensors."""
    content, pin = (folder / WEIGHTS).read_bytes(), backbone_spec(name).pin
    found = hashlib.sha256(content).hexdigest()
    if pin and found not in (pin.file_hash, expected) and _tensors_hash(content) == pin.tensors_hash:
        found = pin.file_hash
    if expected not in (None, found):
        raise ValueError(
            f"{folder / WEIGHTS} is not the {name} that this model was made for: its SHA-256 is {found}, "
            f"not {expected}. Replace it; `certmatch download` fetches the published one"
        )
    return found


def download(spec: BackboneSpec, again: bool = False) -> Path:
    log.warning("Downloading the backbone %s. This happens once.", spec.repository)
    try:
        file = huggingface_hub.hf_hub_download(
            spec.repository, WEIGHTS, revision=spec.revision, force_download=again
        )
        return Path(file)
    except Exception as error:  # the hub's client raises its own errors, and those of its HTTP library
        cause = f"{WEIGHTS} of {spec.repository} cannot be downloaded: {error}"
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            cause += (
                "; set HF_HOME to a folder that this user can write, or CERTMATCH_WEIGHTS_DIR to the weights"
            )
        raise FileNotFoundError(cause) from error


def _tensors_hash(content: bytes) -> str | None:
    try:
        tensors = dict(deserialize(content))
    except SafetensorError:
        return None
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor['dtype']} {tensor['shape']}".encode())
        digest.update(tensor["data"])
    return digest.hexdigest()
