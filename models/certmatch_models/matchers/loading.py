"""From a catalogue entry to a matcher on a device."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch

from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE
from certmatch_models.catalogue.entries import Model
from certmatch_models.features.backbone import Backbone, load_backbone
from certmatch_models.matchers.architectures import build_network
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.protocol import Matcher


@dataclass(frozen=True)
class LoadedModel:
    model: Model
    matcher: Matcher
    device: torch.device
    backbone: Backbone | None = None


@dataclass
class Loader:
    """Models with the same backbone share one copy of it, and so its feature cache."""

    device: str = "auto"
    weights_dir: Path | None = None
    cache_dir: Path | None = None
    backbone_hashes: Mapping[str, str] = field(default_factory=dict)
    _backbones: dict[str, Backbone] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.device == "auto":
            self.device = "cuda" if torch.cuda.is_available() else "cpu"

    def backbone(self, name: str, expected_hash: str | None = None) -> Backbone:
        if name not in self._backbones or expected_hash not in (None, self._backbones[name].file_hash):
            self._backbones[name] = load_backbone(
                name, self.device, self.weights_dir, self.cache_dir, expected_hash
            )
        return self._backbones[name]

    def load(self, model: Model) -> LoadedModel:
        device = torch.device(self.device)
        if model.plug_in:
            return LoadedModel(model, model.plug_in(self.device), device)
        name = model.description.backbone or DEFAULT_BACKBONE
        backbone = self.backbone(name, model.backbone_hash(self.backbone_hashes))
        network, description = build_network(model, backbone.spec.widths), model.description
        matcher = NetworkMatcher(backbone, network, description.sight, description.confidence)
        return LoadedModel(model, matcher, device, backbone)
