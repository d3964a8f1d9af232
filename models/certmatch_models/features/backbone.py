"""Frozen image backbones."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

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
from certmatch_models.devices.cuda_graphs import Graphed
from certmatch_models.devices.simd import FEATURES
from certmatch_models.devices.threads import split_over_threads
from certmatch_models.features import dinov2
from certmatch_models.features.cache import FeatureCache
from certmatch_models.features.transformer import Transformer
from certmatch_models.yielding import yield_point

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NOISE_SIZE, POSITION_SHARE = 336, 6  # pixels; one in so many of its cells gives a direction of position


class Backbone:
    """Turns images into feature maps (rows, columns, channels); the deepest layer's channels come last.

    `precision` is that of its matrix products. Maps are float32 in any case.
    """

    def __init__(
        self,
        name: str,
        folder: Path,
        device: str = "cpu",
        file_hash: str | None = None,
        cache_dir: Path | None = None,
        precision: str = "auto",
    ) -> None:
        self.name, self.spec, self.file_hash = name, BACKBONES[name], file_hash
        self.device = torch.empty(0, device=device).device  # with its index
        self.precision = _fastest_precision(self.spec, self.device) if precision == "auto" else precision
        self._is_integer = self.precision.startswith("int")
        self._layers: Callable[[Tensor], list[Tensor]]
        if self.spec.is_cnn:
            network = _load_cnn(name, folder)
            self.weights_hash = _hash_of(network.state_dict())
            self._layers = partial(_cnn_layers, network.to(self.device))
        else:
            weights = dinov2.read_weights(folder / WEIGHTS, max(self.spec.taps))
            self.weights_hash = _hash_of(weights)
            on_device = {key: one.to(self.device) for key, one in weights.items()}
            self._layers = Transformer(on_device, self.spec.taps, self.precision)
        self._mean, self._std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=self.device)[
            ..., None, None
        ]
        self._encode = Graphed(lambda crops: (torch.cat(self._layers((crops - self._mean) / self._std), -1),))
        kind = f"{name}-{self.weights_hash[:12]}" + f"-{self.precision}" * (self.precision != "float32")
        self._cache = FeatureCache(self.device, cache_dir and cache_dir / kind)

    @torch.no_grad()
    def encode(self, crops: Tensor) -> Tensor:
        """RGB (batch, 3, size, size) in [0, 1] to maps (batch, rows, columns, channels), past any cache."""
        if self._is_integer:
            return split_over_threads(lambda some: self._encode(some)[0], crops)
        return self._encode(crops.to(self.device))[0]

    def cached(self, crops: Tensor) -> Tensor:
        """As `encode`, but computed once for each batch's content."""
        return self.each_cached([crops])[0]

    def cached_in_memory(self, crops: Tensor) -> Tensor:
        """For crops that follow from a pair of images, of which there are too many for the disk."""
        yield_point()
        return self._cache.get([crops], self._encode_each, to_disk=False)[0]

    def each_cached(self, batches: list[Tensor]) -> list[Tensor]:
        """Of batches of one shape."""
        yield_point()
        return self._cache.get(batches, self._encode_each)

    def _encode_each(self, batches: list[Tensor]) -> Sequence[Tensor]:
        """Only integers give an image the very same map in any batch."""
        if not self._is_integer:
            return [*map(self.encode, batches)]
        return [one.clone() for one in self.encode(torch.cat(batches)).chunk(len(batches))]

    def record(self, batch: int, size: int) -> None:
        """On a GPU, so that crops of this shape take one launch."""
        self._encode.record(torch.rand(batch, 3, size, size, device=self.device))

    def deepest(self, maps: Tensor) -> Tensor:
        """The channels of the deepest layer."""
        return maps[..., -self.spec.widths[-1] :]

    def without_position(self, maps: Tensor) -> Tensor:
        """The deepest channels at unit length, less what they say of a cell's place in its crop. With that,
        cells in the same place match, even where the object has turned."""
        deepest, basis = self.deepest(maps), self._position_basis
        return functional.normalize(deepest - deepest @ basis.T @ basis, dim=-1)

    @cached_property
    def _position_basis(self) -> Tensor:
        """(directions, channels): those in which the cells of mere noise differ most."""
        noise = torch.rand(1, 3, NOISE_SIZE, NOISE_SIZE, generator=torch.Generator().manual_seed(0))
        cells = self.deepest(self.encode(noise)).flatten(0, 2)
        directions = torch.linalg.svd(cells - cells.mean(dim=0), full_matrices=False).Vh
        return directions[: len(cells) // POSITION_SHARE]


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


def _hash_of(weights: Mapping[str, Tensor]) -> str:
    """Of what was loaded, for a result's provenance."""
    digest = hashlib.sha256()
    for tensor in weights.values():
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()


def _load_cnn(name: str, folder: Path) -> nn.Module:
    try:
        import timm
    except ImportError as error:
        raise ValueError(f"the {name} backbone needs the cnn extra: pip install '.[cnn]'") from error
    spec = BACKBONES[name]
    kind, file = spec.repository.removeprefix("timm/"), {"file": os.fspath(folder / WEIGHTS)}
    network = timm.create_model(
        kind, pretrained=True, pretrained_cfg_overlay=file, features_only=True, out_indices=spec.taps
    )
    return network.eval().requires_grad_(False)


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
    return Backbone(name, folder, device, checked_hash(name, folder, expected_hash), cache_dir, precision)
