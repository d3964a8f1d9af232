"""The transformer's blocks with 8-bit linear layers, for an x86 CPU.

Eight bits cannot hold DINOv2's few huge channels beside the rest. So tokens are kept in a rotated basis,
which spreads those over all channels (Ashkboos et al., QuaRot, 2024). Each token has its own scale, so no
data sets any, and no image depends on its batch. The sums between blocks stay float32.
"""

from collections.abc import Iterable

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from certmatch_models.devices.simd import zeros
from certmatch_models.features import int8_kernels as kernels
from certmatch_models.features.dinov2 import EPSILON, HEAD_WIDTH, Block, Linear, attend
from certmatch_models.features.onednn import frozen_int8_product, frozen_linear

# A weight's largest level. Without VNNI, two products are added in 16 bits, and must fit.
WEIGHT_LEVELS = {"int8": 127, "int7": 64}


def rotation(width: int) -> Tensor:
    """Orthogonal (width, width), with no large entry and no pattern in its signs."""
    signs = np.where(np.sin(np.arange(width) ** 2) < 0, -1.0, 1.0)
    return torch.from_numpy(dct(np.diag(signs), norm="ortho"))


class Int8Linear:
    def __init__(self, weight: Tensor, bias: Tensor, most: int) -> None:
        step = weight.abs().amax(dim=1).clamp(min=1e-30) / most
        levels = (weight / step[:, None]).round().to(torch.int8).contiguous()
        self.columns = torch.stack([step, step * levels.sum(dim=1), bias]).float().numpy()
        self._product = frozen_int8_product(levels)

    def products(self, levels: np.ndarray) -> np.ndarray:
        return self._product(torch.from_numpy(levels)).numpy()


class Int8Blocks:
    def __init__(self, blocks: Iterable[Block], width: int, precision: str) -> None:
        weights, _, attention = precision.partition("+")
        self.attention = getattr(torch, attention or "float32")
        basis = rotation(width)
        inward = basis - basis.mean(dim=0)  # it also centres, which is all that a norm would do with the mean
        values = torch.block_diag(*[rotation(HEAD_WIDTH)] * (width // HEAD_WIDTH))
        heads = torch.block_diag(torch.eye(2 * width), values)

        def quantised(linear: Linear, inputs: Tensor | None, outputs: Tensor | None) -> Int8Linear:
            weight, bias = linear.weight.double(), linear.bias.double()
            if outputs is not None:
                weight, bias = outputs.T @ weight, bias @ outputs
            return Int8Linear(weight if inputs is None else weight @ inputs, bias, WEIGHT_LEVELS[weights])

        self.blocks = [
            (
                quantised(block.queries, basis, heads),
                quantised(block.attended, values, inward),
                quantised(block.widen, basis, None),
                quantised(block.narrow, None, inward),
            )
            for block in blocks
        ]
        self.inward, self.outward = (
            frozen_linear(one.float().contiguous(), torch.zeros(width)) for one in (inward.T, basis)
        )

    def __call__(self, tokens: Tensor, taps: tuple[int, ...]) -> list[Tensor]:
        """As `FloatBlocks`, less each token's mean."""
        (batch, length, width), hidden = tokens.shape, self.blocks[0][2].columns.shape[1]
        count, tapped = batch * length, []
        state, heads = self.inward(tokens).flatten(0, 1).contiguous().numpy(), zeros(count, 3 * width)
        levels, wide_levels = zeros(count, width, dtype=np.uint8), zeros(count, hidden, dtype=np.uint8)
        scales, row = np.empty((count, 2), np.float32), zeros(hidden)
        for depth, (queries, attended, widen, narrow) in enumerate(self.blocks, 1):
            kernels.quantise(state, EPSILON, levels, scales)
            kernels.restore(queries.products(levels), scales, queries.columns, False, heads)
            mixed = attend(torch.from_numpy(heads).view(batch, length, -1).to(self.attention)).float()
            kernels.quantise(mixed.flatten(0, 1).contiguous().numpy(), 0.0, levels, scales)
            kernels.restore(attended.products(levels), scales, attended.columns, True, state)
            kernels.quantise(state, EPSILON, levels, scales)
            kernels.activate(widen.products(levels), scales, widen.columns, row, wide_levels)
            kernels.restore(narrow.products(wide_levels), scales, narrow.columns, True, state)
            if depth in taps:
                tapped.append(self.outward(torch.from_numpy(state)).view(tokens.shape))
        return tapped
