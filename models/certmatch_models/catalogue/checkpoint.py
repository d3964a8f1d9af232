"""Checkpoints: safetensors weights, with a description in the header that reads without torch."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from certmatch.request import first_input_error
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.catalogue.trust import ConfidenceWeights, Guarantee

# Version 3 lacks a guarantee's `analysis_sha256`, version 2 also `dense_plan`, and version 1 also `sight`,
# `confidence` and `guarantee`. Defaults stand in.
FORMAT_VERSION = 4
BACKBONE_HASH = "backbone_sha256"  # a key of `training`


@dataclass(frozen=True)
class Preprocessing:
    """Done once for each image, so none of it adds to the cost of a keypoint sample."""

    crop_size: int | None = None  # in pixels; None is the backbone's own
    smoothing: float = 0.0  # of the feature map: a Gaussian's standard deviation, in cells
    turns: bool = False  # whether one image may be rotated by a multiple of 90 degrees, to match the other


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Description:
    backbone: str | None
    architecture: str
    settings: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    noise: DefaultNoise = DefaultNoise()
    preprocessing: Annotated[Preprocessing, Field(alias="sight")] = Preprocessing()
    confidence: ConfidenceWeights | None = None
    guarantee: Guarantee | None = None
    dense_plan: bool = False  # whether the transfer model's plan is a further cost


DESCRIPTION = TypeAdapter(Description)


def save_checkpoint(path: Path, description: Description, weights: dict[str, np.ndarray]) -> None:
    fields = DESCRIPTION.dump_python(description, by_alias=True)
    header = {"certmatch": json.dumps({"format_version": FORMAT_VERSION, **fields})}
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
        return DESCRIPTION.validate_python(header)
    except ValidationError as error:
        cause = first_input_error(error)
        raise ValueError(
            f"{path} has a header that is damaged, or from a later certmatch: {cause}"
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
