"""Checkpoints: safetensors weights, with a description in the header that reads without torch."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from certmatch_models.catalogue.default_noise import DefaultNoise

FORMAT_VERSION = 1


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
    except (SafetensorError, OSError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a certmatch checkpoint: {error}") from error
    if (version := header.pop("format_version")) > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}; upgrade certmatch to open it")
    noise = header.pop("noise")
    noise |= {key: tuple(noise[key]) for key in ("counts", "sigmas")}
    return Description(**header, noise=DefaultNoise(**noise))


def read_weights(path: Path) -> dict[str, np.ndarray]:
    return load_file(path)


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
