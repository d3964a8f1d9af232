"""DINOv2's forward pass. The tests compare it with the one in Hugging Face's `transformers`."""

from collections.abc import Callable, Iterable
from math import isqrt

import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.dinov2 import EPSILON, Block, Weights, attend, folded_block
from certmatch_models.features.int8 import Int8Blocks
from certmatch_models.features.onednn import frozen_linear


class FloatBlocks:
    def __init__(self, blocks: Iterable[Block], dtype: torch.dtype) -> None:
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
    def __init__(self, weights: Weights, taps: tuple[int, ...], precision: str) -> None:
        self.taps, self.dtype = taps, torch.float16 if precision == "float16" else torch.float32
        blocks = (folded_block(weights, number) for number in range(max(taps)))
        self.blocks: Callable[[Tensor, tuple[int, ...]], list[Tensor]] = (
            Int8Blocks(blocks, len(weights["layernorm.bias"]), precision)
            if precision.startswith("int")
            else FloatBlocks(blocks, self.dtype)
        )
        # Copies, so that the weights' file need not stay mapped into memory.
        own = {name: one.clone() for name, one in weights.items() if not name.startswith("encoder.")}
        self.last_norm = own["layernorm.weight"], own["layernorm.bias"]
        self.class_token, self.positions = own["embeddings.cls_token"], own["embeddings.position_embeddings"]
        patches, self.patch_bias = (
            own[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias")
        )
        self.patch, weight = patches.shape[-1], patches.flatten(1).to(self.dtype)
        self.embed = frozen_linear(weight, weight.new_zeros(len(weight)))
        self._blank: dict[int, Tensor] = {}

    def __call__(self, crops: Tensor) -> list[Tensor]:
        """Normalised crops (batch, 3, size, size) to each tap's float32 map (batch, side, side, width)."""
        patch, side = self.patch, crops.shape[-1] // self.patch
        if side not in self._blank:
            self._blank[side] = self._blank_tokens(side).to(self.dtype)
        cut = crops[..., : side * patch, : side * patch].to(self.dtype).unflatten(3, (side, patch))
        patches = cut.unflatten(2, (side, patch)).permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)
        tokens = functional.pad(self.embed(patches), (0, 0, 1, 0)) + self._blank[side]
        maps = (one[:, 1:].float().unflatten(1, (side, side)) for one in self.blocks(tokens, self.taps))
        return [functional.layer_norm(one, one.shape[3:], *self.last_norm, EPSILON) for one in maps]

    def _blank_tokens(self, side: int) -> Tensor:
        """Those (1, 1 + side * side, width) of a crop of zeros: the positions and the biases."""
        of_class, of_cells = self.positions[:, :1], self.positions[:, 1:]
        grid = of_cells.unflatten(1, (isqrt(of_cells.shape[1]), -1)).permute(0, 3, 1, 2)
        of_cells = functional.interpolate(grid, (side, side), mode="bicubic").flatten(2).mT
        return torch.cat([self.class_token + of_class, self.patch_bias + of_cells], dim=1)
