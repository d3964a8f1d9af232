"""Frozen image backbones, chosen by name, and the cache of their feature maps."""

import hashlib
import os
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional

from certmatch_models.features.onednn import use_onednn
from certmatch_models.features.view import View


@dataclass(frozen=True)
class BackboneSpec:
    repository: str
    taps: tuple[int, ...]  # the layers read, shallow to deep
    widths: tuple[int, ...]  # their channel counts
    crop_size: int = 224

    @property
    def is_cnn(self) -> bool:
        return self.repository.startswith("timm/")


BACKBONES = {
    "dinov2-small": BackboneSpec("facebook/dinov2-small", (6, 9, 12), (384,) * 3),
    "dinov2-base": BackboneSpec("facebook/dinov2-base", (6, 9, 12), (768,) * 3),
    "vgg16": BackboneSpec("timm/vgg16_bn.tv_in1k", (3, 4), (512, 512), 256),
    "resnet18": BackboneSpec("timm/resnet18.a1_in1k", (2, 3), (128, 256), 256),
}
DEFAULT_BACKBONE = "dinov2-small"
CACHED_MAPS = 64
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone:
    """Turns images into feature maps (rows, columns, channels); the deepest layer's channels come last."""

    def __init__(self, name: str, network: nn.Module, cache_dir: Path | None = None) -> None:
        self.name = name
        self.spec = BACKBONES[name]
        self.network = network.eval().requires_grad_(False)
        self.device = next(network.parameters()).device
        self.cache_dir = cache_dir
        self._recent: OrderedDict[str, Tensor] = OrderedDict()
        digest = hashlib.sha256()
        for weights in network.state_dict().values():
            digest.update(weights.cpu().contiguous().numpy())
        self.weights_hash = digest.hexdigest()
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

    def feature_map(self, view: View) -> Tensor:
        """The view's map, computed once per content and box."""
        return self.cached_map(view.crop(self.spec.crop_size))

    def cached_map(self, crop: Tensor) -> Tensor:
        key = hashlib.sha256(crop.contiguous().numpy().data).hexdigest()
        if key not in self._recent:
            self._recent[key] = self._read_or_encode(key, crop)
            if len(self._recent) > CACHED_MAPS:
                self._recent.popitem(last=False)
        self._recent.move_to_end(key)
        return self._recent[key]

    def _read_or_encode(self, key: str, crop: Tensor) -> Tensor:
        if self.cache_dir is None:
            return self.encode(crop[None])[0]
        path = self.cache_dir / f"{self.name}-{self.weights_hash[:12]}" / f"{key}.safetensors"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=path.parent, delete=False) as partial:
                partial.write(save({"map": self.encode(crop[None])[0].cpu()}))
            Path(partial.name).replace(path)
        return load_file(path)["map"].to(self.device)

    def _transformer_layers(self, crops: Tensor) -> list[Tensor]:
        network: Any = self.network
        hidden = network(pixel_values=crops, output_hidden_states=True).hidden_states
        side = crops.shape[-1] // network.config.patch_size
        return [network.layernorm(hidden[tap][:, 1:]).unflatten(1, (side, side)) for tap in self.spec.taps]

    def _cnn_layers(self, crops: Tensor) -> list[Tensor]:
        layers = self.network(crops)
        aligned = (functional.interpolate(layer, layers[-1].shape[-2:], mode="area") for layer in layers)
        return [functional.layer_norm(layer.permute(0, 2, 3, 1), layer.shape[1:2]) for layer in aligned]


def load_backbone(
    name: str = DEFAULT_BACKBONE,
    device: str = "cpu",
    weights_dir: Path | None = None,
    cache_dir: Path | None = None,
) -> Backbone:
    """Load from `weights_dir/<name>` if a folder is given, else from the hub, which downloads once."""
    if name not in BACKBONES:
        raise ValueError(f"unknown backbone {name!r}; choose from {', '.join(BACKBONES)}")
    spec = BACKBONES[name]
    folder = weights_dir / name if weights_dir else None
    if folder and not folder.is_dir():
        raise FileNotFoundError(
            f"{folder} should hold config.json and model.safetensors of {spec.repository}"
        )
    if spec.is_cnn:
        try:
            import timm
        except ImportError as error:
            raise ValueError(f"the {name} backbone needs the cnn extra: pip install '.[cnn]'") from error
        source = f"local-dir:{folder}" if folder else f"hf-hub:{spec.repository}"
        network = timm.create_model(source, pretrained=True, features_only=True, out_indices=spec.taps)
    else:
        from transformers import Dinov2Model

        network = Dinov2Model.from_pretrained(os.fspath(folder or spec.repository), use_safetensors=True)
    return Backbone(name, network.to(device), cache_dir)
