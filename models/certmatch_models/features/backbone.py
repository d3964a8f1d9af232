"""Frozen image backbones."""

import hashlib
import os
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from certmatch_models.catalogue.backbones import (
    BACKBONES,
    DEFAULT_BACKBONE,
    WEIGHTS,
    BackboneSpec,
    backbone_folder,
    checked_hash,
)
from certmatch_models.features.cache import FeatureCache
from certmatch_models.features.transformer import Transformer
from certmatch_models.fused.lanes import FEATURES
from certmatch_models.recording import Recordable

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone:
    """Turns images into feature maps (rows, columns, channels); the deepest layer's channels come last.

    `precision` is that of its matrix products. Maps are float32 in any case.
    """

    def __init__(
        self,
        name: str,
        network: nn.Module,
        file_hash: str | None = None,
        cache_dir: Path | None = None,
        precision: str = "auto",
    ) -> None:
        self.name, self.file_hash = name, file_hash
        self.spec = BACKBONES[name]
        network.eval().requires_grad_(False)
        self.device = next(network.parameters()).device
        digest = hashlib.sha256()
        for weights in network.state_dict().values():
            digest.update(weights.cpu().contiguous().numpy())
        self.weights_hash = digest.hexdigest()  # of what was loaded, for a result's provenance
        self.precision = _fastest_precision(self.spec, self.device) if precision == "auto" else precision
        self._layers = (
            partial(_cnn_layers, network)
            if self.spec.is_cnn
            else Transformer(network, self.spec.taps, self.precision)
        )
        self._mean, self._std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=self.device)[
            ..., None, None
        ]
        self._encode = Recordable(
            lambda crops: (torch.cat(self._layers((crops - self._mean) / self._std), -1),)
        )
        folder = f"{name}-{self.weights_hash[:12]}" + f"-{self.precision}" * (self.precision != "float32")
        self._cache = FeatureCache(self.device, cache_dir and cache_dir / folder)

    @torch.no_grad()
    def encode(self, crops: Tensor) -> Tensor:
        """RGB (batch, 3, size, size) in [0, 1] to maps (batch, rows, columns, channels), past any cache."""
        return self._encode(crops.to(self.device))[0]

    def cached(self, crops: Tensor) -> Tensor:
        """As `encode`, but computed once for each batch's content."""
        return self._cache.get(crops, lambda: self.encode(crops))

    def record(self, batch: int, size: int) -> None:
        """On a GPU, so that crops of this shape take one launch."""
        self._encode.record(torch.rand(batch, 3, size, size, device=self.device))

    def deepest(self, maps: Tensor) -> Tensor:
        """The channels of the deepest layer."""
        return maps[..., -self.spec.widths[-1] :]


def _fastest_precision(spec: BackboneSpec, device: torch.device) -> str:
    if spec.is_cnn:
        return "float32"
    if device.type == "cuda":
        return "float16"
    if device.type != "cpu" or "avx2" not in FEATURES or not torch.backends.mkldnn.is_available():
        return "float32"
    if "avx512vnni" not in FEATURES:
        return "int7"
    return "int8+bfloat16" if "amx-bf16" in FEATURES else "int8"  # the second is attention's


def _cnn_layers(network: nn.Module, crops: Tensor) -> list[Tensor]:
    layers = network(crops)
    aligned = (functional.interpolate(layer, layers[-1].shape[-2:], mode="area") for layer in layers)
    return [functional.layer_norm(layer.permute(0, 2, 3, 1), layer.shape[1:2]) for layer in aligned]


def dinov2_config(spec: BackboneSpec) -> Any:
    from transformers import Dinov2Config

    width = spec.widths[-1]
    return Dinov2Config(hidden_size=width, num_attention_heads=width // 64, image_size=518, patch_size=14)


def load_backbone(
    name: str = DEFAULT_BACKBONE,
    device: str = "cpu",
    weights_dir: Path | None = None,
    cache_dir: Path | None = None,
    expected_hash: str | None = None,
    precision: str = "auto",
) -> Backbone:
    """Refuses a weights file with another hash than the expected one."""
    folder = backbone_folder(name, weights_dir)
    spec, file_hash = BACKBONES[name], checked_hash(name, folder, expected_hash)
    if spec.is_cnn:
        try:
            import timm
        except ImportError as error:
            raise ValueError(f"the {name} backbone needs the cnn extra: pip install '.[cnn]'") from error
        kind, file = spec.repository.removeprefix("timm/"), {"file": os.fspath(folder / WEIGHTS)}
        network = timm.create_model(
            kind, pretrained=True, pretrained_cfg_overlay=file, features_only=True, out_indices=spec.taps
        )
    else:
        network = _load_dinov2(folder, spec)
    return Backbone(name, network.to(device), file_hash, cache_dir, precision)


def _load_dinov2(folder: Path, spec: BackboneSpec) -> nn.Module:
    from transformers import Dinov2Model
    from transformers.utils import logging

    had_bar = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()  # it would land among a worker's JSON logs
    try:
        return Dinov2Model.from_pretrained(
            os.fspath(folder), config=dinov2_config(spec), use_safetensors=True
        )
    finally:
        if had_bar:
            logging.enable_progress_bar()
