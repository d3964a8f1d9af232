"""From a catalogue entry to a matcher on a device."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE
from certmatch_models.catalogue.entries import (
    DENSE_MODEL,
    OBJECT_MODEL,
    SCENE_MODEL,
    TRANSFER_WEIGHTS,
    Model,
    shipped,
)
from certmatch_models.devices.selection import choose_device
from certmatch_models.features.backbone import Backbone, load_backbone
from certmatch_models.features.view import View
from certmatch_models.landmarks.model import TransferModel
from certmatch_models.landmarks.protocol import Transferring
from certmatch_models.matchers.architectures import build_network
from certmatch_models.matchers.dense.matcher import DenseMatcher
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.protocol import Matcher, takes_crops
from certmatch_models.matchers.scene.matcher import SceneMatcher
from certmatch_models.matchers.scene.nearest_kernel import mutual_nearest


@dataclass(frozen=True)
class LoadedModel:
    model: Model
    matcher: Matcher
    device: torch.device
    backbone: Backbone | None = None
    transfer_model: TransferModel | None = None  # for points between two objects

    @property
    def takes_crops(self) -> bool:
        return takes_crops(self.matcher)

    def prepare_transfer(self, views: tuple[View, View]) -> Transferring:
        assert self.transfer_model, "admission refuses a job without keypoints for any other model"
        return self.transfer_model.prepare(*views)

    def warm_up(self) -> None:
        if isinstance(self.matcher, NetworkMatcher):
            self.matcher.warm_up()
        elif isinstance(self.matcher, SceneMatcher) and self.device.type == "cpu":
            points = np.random.default_rng(0).random((1, 2, 2))
            mutual_nearest(points, points, 1.0)


@dataclass
class Loader:
    """Models with the same backbone share one copy of it, and so its feature cache."""

    device: str = "auto"
    weights_dir: Path | None = None
    cache_dir: Path | None = None
    backbone_hashes: Mapping[str, str] = field(default_factory=dict)
    precision: str = "auto"
    device_fault: str | None = field(default=None, init=False)  # why `auto` passed a GPU over
    _backbones: dict[str, Backbone] = field(default_factory=dict, init=False)
    _shipped: dict[tuple, LoadedModel] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.device, self.device_fault = choose_device(self.device)

    def backbone(self, name: str, expected_hash: str | None = None) -> Backbone:
        if name not in self._backbones or expected_hash not in (None, self._backbones[name].file_hash):
            self._backbones[name] = load_backbone(
                name, self.device, self.weights_dir, self.cache_dir, expected_hash, self.precision
            )
        return self._backbones[name]

    def load(self, model: Model) -> LoadedModel:
        """A shipped model is loaded only once."""
        if model.plug_in or not model.is_shipped:
            return self._load(model)
        if (key := (model.name, model.weights_hash)) not in self._shipped:
            self._shipped[key] = self._load(model)
        return self._shipped[key]

    def _load(self, model: Model) -> LoadedModel:
        device = torch.device(self.device)
        if model.plug_in:
            return LoadedModel(model, model.plug_in(self.device), device)
        if model.description.architecture == DENSE_MODEL:
            otgm = self.load(shipped(OBJECT_MODEL))
            assert otgm.transfer_model and isinstance(otgm.matcher, NetworkMatcher)
            return LoadedModel(model, DenseMatcher(otgm.transfer_model, otgm.matcher), device, otgm.backbone)
        name = model.description.backbone or DEFAULT_BACKBONE
        backbone = self.backbone(name, model.backbone_hash(self.backbone_hashes))
        if model.description.architecture == SCENE_MODEL:
            return LoadedModel(model, SceneMatcher(backbone), device, backbone)
        network, description = build_network(model, backbone.spec.widths), model.description
        transfer = (
            TransferModel.from_checkpoint(TRANSFER_WEIGHTS, backbone)
            if model.abilities.keypoints_optional
            else None
        )
        dense = transfer if description.dense_plan else None
        matcher = NetworkMatcher(backbone, network, description.preprocessing, description.confidence, dense)
        return LoadedModel(model, matcher, device, backbone, transfer)
