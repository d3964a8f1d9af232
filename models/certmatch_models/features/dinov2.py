"""DINOv2's weights, read from their published file, with all that is constant folded into linear layers."""

from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

HEAD_WIDTH, EPSILON = 64, 1e-6
Weights = dict[str, Tensor]
QUERY_KEY_VALUE = [f"attention.attention.{name}" for name in ("query", "key", "value")]


class Linear(NamedTuple):
    weight: Tensor  # (outputs, inputs)
    bias: Tensor


class Block(NamedTuple):
    """`queries` (with the keys and values) and `widen` read tokens of mean 0 and variance 1."""

    queries: Linear
    attended: Linear
    widen: Linear
    narrow: Linear


def read_weights(path: Path, depth: int) -> Weights:
    """In the order of the network's layers, over which a result's `backbone_sha256` is taken."""

    def affine(*layers: str) -> list[str]:
        return [f"{layer}.{part}" for layer in layers for part in ("weight", "bias")]

    block = [
        *affine("norm1", *QUERY_KEY_VALUE, "attention.output.dense"),
        "layer_scale1.lambda1",
        *affine("norm2", "mlp.fc1", "mlp.fc2"),
        "layer_scale2.lambda1",
    ]
    names = [
        *(f"embeddings.{name}" for name in ("cls_token", "mask_token", "position_embeddings")),
        *affine("embeddings.patch_embeddings.projection"),
        *(f"encoder.layer.{number}.{name}" for number in range(depth) for name in block),
        *affine("layernorm"),
    ]
    try:
        # A model that was fine-tuned with a head has its backbone under a prefix.
        found = {name.removeprefix("dinov2."): tensor for name, tensor in load_file(path).items()}
        return {name: found[name].float() for name in names}
    except (SafetensorError, KeyError) as error:
        raise ValueError(f"{path} does not hold the weights of DINOv2: {error!r}") from error


def folded_block(weights: Weights, number: int) -> Block:
    def part(name: str) -> Tensor:
        return weights[f"encoder.layer.{number}.{name}"]

    def after_norm(norm: str, *layers: str) -> Linear:
        weight, bias = (torch.cat([part(f"{one}.{kind}") for one in layers]) for kind in ("weight", "bias"))
        shift = (weight.double() @ part(f"{norm}.bias").double()).float()
        return Linear(weight * part(f"{norm}.weight"), shift + bias)

    def before_scale(layer: str, scaling: str) -> Linear:
        scale = part(f"{scaling}.lambda1")
        return Linear(part(f"{layer}.weight") * scale[:, None], part(f"{layer}.bias") * scale)

    return Block(
        after_norm("norm1", *QUERY_KEY_VALUE),
        before_scale("attention.output.dense", "layer_scale1"),
        after_norm("norm2", "mlp.fc1"),
        before_scale("mlp.fc2", "layer_scale2"),
    )


def attend(queries: Tensor) -> Tensor:
    """Queries, keys and values side by side (batch, tokens, 3 * width) to (batch, tokens, width)."""
    heads = queries.unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
    return functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
