"""From a catalogue entry to a matcher on a device."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from certmatch_models.catalogue.entries import Model
from certmatch_models.features.backbone import DEFAULT_BACKBONE, Backbone, load_backbone
from certmatch_models.matchers.architectures import build_network
from certmatch_models.matchers.network import NetworkMatcher
from certmatch_models.matchers.protocol import Matcher


@dataclass
class Loader:
    """Models with the same backbone share one copy of it, and so its feature cache."""

    device: str = "auto"
    weights_dir: Path | None = None
    cache_dir: Path | None = None
    backbones: dict[str, Backbone] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.device == "auto":
            self.device = "cuda" if torch.cuda.is_available() else "cpu"

    def backbone(self, name: str) -> Backbone:
        if name not in self.backbones:
            self.backbones[name] = load_backbone(name, self.device, self.weights_dir, self.cache_dir)
        return self.backbones[name]

    def matcher(self, model: Model) -> Matcher:
        if model.plug_in:
            return model.plug_in(self.device)
        backbone = self.backbone(model.description.backbone or DEFAULT_BACKBONE)
        return NetworkMatcher(backbone, build_network(model, backbone.spec.widths))
