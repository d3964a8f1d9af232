"""Checkpoints: safetensors weights, with a description in the header that reads without torch."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from certmatch_models.catalogue.default_noise import DefaultNoise

FORMAT_VERSION = 1
BACKBONE_HASH = "backbone_sha256"  # a key of `training`, where release 0.1 lets unknown keys pass


@dataclass(frozen=True)
class Description:
    backbone: str | None
    architecture: str
    settings: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    noise: DefaultNoise = DefaultNoise()


def save_checkpoint(path: Path, description: Description, weights: dict[str, np.ndarray]) -> None:
    header = {"certmatch": json.dumps({"format_version": FORMAT_VERSION, **asdict(description)})}
    # Calibration rewrites a checkpoint in place, and an interruption must not cost the weights.
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(save(weights, header))
    partial.replace(path)


def read_description(path: Path) -> Description:
    try:
        with safe_open(path, framework="numpy") as checkpoint:
            header = json.loads(checkpoint.metadata()["certmatch"])
        version = int(header.pop("format_version"))
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{path} is not a certmatch checkpoint: {error}") from error
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}; upgrade certmatch to open it")
    try:
        noise = header.pop("noise")
        noise |= {key: tuple(noise[key]) for key in ("counts", "sigmas")}
        return Description(**header, noise=DefaultNoise(**noise))
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{path} has a header that is damaged, or from a later certmatch: {error}"
        ) from error


def read_weights(path: Path, expected_hash: str | None = None) -> dict[str, np.ndarray]:
    content = path.read_bytes()
    if expected_hash not in (None, hashlib.sha256(content).hexdigest()):
        raise ValueError(f"{path} changed while it was being loaded")
    return load(content)


def file_hash(path: Path) -> str:
    if not path.is_file():
        raise ValueError(f"{path} is not a certmatch checkpoint: there is no such file")
    return hashlib.sha256(path.read_bytes()).hexdigest()
