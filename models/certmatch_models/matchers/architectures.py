"""The networks by name, and their way into and out of a checkpoint."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from certmatch_models.catalogue.checkpoint import BACKBONE_HASH, Description, read_weights, save_checkpoint
from certmatch_models.catalogue.entries import CLASSIC_SOLVERS, Model
from certmatch_models.features.backbone import Backbone
from certmatch_models.matchers.network import Network, Trainable
from certmatch_models.matchers.otgm.network import Otgm
from certmatch_models.matchers.solvers.asar import Asar
from certmatch_models.matchers.solvers.cie_h import CieH
from certmatch_models.matchers.solvers.classic import Classic
from certmatch_models.matchers.solvers.common import Common
from certmatch_models.matchers.solvers.gmn import Gmn
from certmatch_models.matchers.solvers.ngmv2 import NgmV2
from certmatch_models.matchers.solvers.pca_gm import PcaGm
from certmatch_models.matchers.training_free import TrainingFree

ARCHITECTURES: dict[str, type[Trainable]] = {
    "otgm": Otgm,
    "gmn": Gmn,
    "pca-gm": PcaGm,
    "cie-h": CieH,
    "ngmv2": NgmV2,
    "common": Common,
    "asar": Asar,
}


def build_network(model: Model, widths: tuple[int, ...]) -> Network:
    name = model.description.architecture
    if name not in ARCHITECTURES or model.checkpoint is None:
        return Classic(widths[-1], name) if name in CLASSIC_SOLVERS else TrainingFree(widths[-1])
    weights = read_weights(model.checkpoint, model.weights_hash)
    try:
        network = ARCHITECTURES[name](widths, ARCHITECTURES[name].Settings(**model.description.settings))
        network.load_state_dict({key: torch.tensor(array) for key, array in weights.items()})
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{model.checkpoint} is damaged, or from a later certmatch: {error}") from error
    return network


def save_network(
    path: Path, network: Trainable, backbone: Backbone, training: dict[str, Any], **described: Any
) -> None:
    """`described` are further fields of the checkpoint's `Description`."""
    name = next(name for name, kind in ARCHITECTURES.items() if type(network) is kind)
    weights = {key: tensor.cpu().contiguous().numpy() for key, tensor in network.state_dict().items()}
    training = training | {BACKBONE_HASH: backbone.file_hash}
    description = Description(backbone.name, name, asdict(network.settings), training, **described)
    save_checkpoint(path, description, weights)
