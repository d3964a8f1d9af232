"""Frozen image backbones."""

import hashlib
import os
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
from certmatch_models.features.onednn import use_onednn

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone:
    """Turns images into feature maps (rows, columns, channels); the deepest layer's channels come last."""

    def __init__(
        self, name: str, network: nn.Module, file_hash: str | None = None, cache_dir: Path | None = None
    ) -> None:
        self.name, self.file_hash = name, file_hash
        self.spec = BACKBONES[name]
        self.network = network.eval().requires_grad_(False)
        self.device = next(network.parameters()).device
        digest = hashlib.sha256()
        for weights in network.state_dict().values():
            digest.update(weights.cpu().contiguous().numpy())
        self.weights_hash = digest.hexdigest()  # of what is in memory, for a result's provenance
        self._cache = FeatureCache(self.device, cache_dir and cache_dir / f"{name}-{self.weights_hash[:12]}")
        if self.device.type == "cpu":
            use_onednn(network)

    @torch.no_grad()
    def encode(self, crops: Tensor) -> Tensor:
        """RGB (batch, 3, size, size) in [0, 1] to maps (batch, rows, columns, channels), past any cache."""
        crops = crops.to(self.device)
        mean, std = (crops.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
        crops = (crops - mean) / std
        layers = self._cnn_layers(crops) if self.spec.is_cnn else self._transformer_layers(crops)
        return torch.cat(layers, dim=-1)

    def cached(self, crops: Tensor) -> Tensor:
        """As `encode`, but computed once for each batch's content."""
        return self._cache.get(crops, lambda: self.encode(crops))

    def deepest(self, maps: Tensor) -> Tensor:
        """The channels of the deepest layer."""
        return maps[..., -self.spec.widths[-1] :]

    def _transformer_layers(self, crops: Tensor) -> list[Tensor]:
        network: Any = self.network
        hidden = network(pixel_values=crops, output_hidden_states=True).hidden_states
        side = crops.shape[-1] // network.config.patch_size
        return [network.layernorm(hidden[tap][:, 1:]).unflatten(1, (side, side)) for tap in self.spec.taps]

    def _cnn_layers(self, crops: Tensor) -> list[Tensor]:
        layers = self.network(crops)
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
        from transformers import Dinov2Model

        network = Dinov2Model.from_pretrained(
            os.fspath(folder), config=dinov2_config(spec), use_safetensors=True
        )
    return Backbone(name, network.to(device), file_hash, cache_dir)
