"""DINOv2's forward pass, with everything constant folded into its linear layers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from certmatch_models.features.onednn import frozen_linear

HEAD_WIDTH, EPSILON = 64, 1e-6


class Linear(NamedTuple):
    weight: Tensor  # (outputs, inputs)
    bias: Tensor


class Block(NamedTuple):
    """`queries` (with the keys and values) and `widen` read tokens of mean 0 and variance 1."""

    queries: Linear
    attended: Linear
    widen: Linear
    narrow: Linear


def folded(layer: nn.Module) -> Block:
    """Parts are found by their order, since their names differ between versions of transformers."""
    *heads, attended, widen, narrow = (one for one in layer.modules() if isinstance(one, nn.Linear))
    norms = [one for one in layer.modules() if isinstance(one, nn.LayerNorm)]
    scales = [one for name, one in layer.named_parameters() if "lambda" in name]

    def after_norm(norm: nn.LayerNorm, *linears: nn.Linear) -> Linear:
        weight, bias = torch.cat([one.weight for one in linears]), torch.cat([one.bias for one in linears])
        return Linear(weight * norm.weight, (weight.double() @ norm.bias.double()).float() + bias)

    def before_scale(linear: nn.Linear, scale: Tensor) -> Linear:
        return Linear(linear.weight * scale[:, None], linear.bias * scale)

    return Block(
        after_norm(norms[0], *heads),
        before_scale(attended, scales[0]),
        after_norm(norms[1], widen),
        before_scale(narrow, scales[1]),
    )


def attend(queries: Tensor) -> Tensor:
    """Queries, keys and values side by side (batch, tokens, 3 * width) to (batch, tokens, width)."""
    heads = queries.unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
    return functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)


class FloatBlocks:
    def __init__(self, blocks: list[Block], dtype: torch.dtype) -> None:
        self.blocks = [
            [frozen_linear(*(part.to(dtype) for part in one)) for one in block] for block in blocks
        ]

    def __call__(self, tokens: Tensor, taps: tuple[int, ...]) -> list[Tensor]:
        """Tokens (batch, tokens, width) after each tapped block, counted from 1."""
        tapped, width = [], tokens.shape[2:]
        for depth, (queries, attended, widen, narrow) in enumerate(self.blocks, 1):
            tokens = tokens + attended(attend(queries(functional.layer_norm(tokens, width, eps=EPSILON))))
            tokens = tokens + narrow(
                functional.gelu(widen(functional.layer_norm(tokens, width, eps=EPSILON)))
            )
            if depth in taps:
                tapped.append(tokens)
        return tapped


class Transformer:
    def __init__(self, network: Any, taps: tuple[int, ...], precision: str) -> None:
        self.embeddings, self.last_norm, self.taps = network.embeddings, network.layernorm, taps
        self.dtype = torch.float16 if precision == "float16" else torch.float32
        blocks = [folded(layer) for layer in network.encoder.layer[: max(taps)]]
        self.blocks: Callable[[Tensor, tuple[int, ...]], list[Tensor]]
        if precision.startswith("int"):
            from certmatch_models.features.int8 import Int8Blocks

            self.blocks = Int8Blocks(blocks, precision)
        else:
            self.blocks = FloatBlocks(blocks, self.dtype)
        (patches,) = (one for one in self.embeddings.modules() if isinstance(one, nn.Conv2d))
        self.patch = patches.kernel_size[0]
        weight = patches.weight.flatten(1).to(self.dtype)
        self.embed = frozen_linear(weight, weight.new_zeros(len(weight)))
        self._blank: dict[int, Tensor] = {}

    def __call__(self, crops: Tensor) -> list[Tensor]:
        """Normalised crops (batch, 3, size, size) to each tap's float32 map (batch, side, side, width)."""
        size, patch = crops.shape[-1], self.patch
        side = size // patch
        if size not in self._blank:  # a blank crop's tokens are the positions and the biases
            self._blank[size] = self.embeddings(torch.zeros_like(crops[:1])).to(self.dtype)
        cut = crops[..., : side * patch, : side * patch].to(self.dtype).unflatten(3, (side, patch))
        patches = cut.unflatten(2, (side, patch)).permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)
        tokens = functional.pad(self.embed(patches), (0, 0, 1, 0)) + self._blank[size]
        tapped = self.blocks(tokens, self.taps)
        return [self.last_norm(one[:, 1:].float()).unflatten(1, (side, side)) for one in tapped]
