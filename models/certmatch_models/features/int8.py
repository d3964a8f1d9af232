"""The transformer's blocks with 8-bit linear layers, which a CPU with VNNI runs three times as fast.

Eight bits cannot hold DINOv2's few huge channels beside the rest. So tokens are kept in a rotated basis,
which spreads those over all channels (Ashkboos et al., QuaRot, 2024). Each token has its own scale, so no
data sets any, and no image depends on its batch. Attention and the sums between blocks stay float32.
"""

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from certmatch_models.features.onednn import frozen_linear
from certmatch_models.features.transformer import EPSILON, HEAD_WIDTH, Block, Linear, attend
from certmatch_models.fused import rows
from certmatch_models.fused.lanes import zeros


def rotation(width: int) -> Tensor:
    """Orthogonal (width, width), with no large entry and no pattern in its signs."""
    signs = np.where(np.sin(np.arange(width) ** 2) < 0, -1.0, 1.0)
    return torch.from_numpy(dct(np.diag(signs), norm="ortho"))


class Int8Linear:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        step = weight.abs().amax(dim=1).clamp(min=1e-30) / rows.LEVELS
        self.weight = (weight / step[:, None]).round().to(torch.int8).T
        self.columns = torch.stack([step, step * self.weight.sum(dim=0), bias]).float().numpy()

    def products(self, levels: np.ndarray, out: np.ndarray) -> np.ndarray:
        torch._int_mm(torch.from_numpy(levels), self.weight, out=torch.from_numpy(out))
        return out


class Int8Blocks:
    def __init__(self, blocks: list[Block]) -> None:
        width = len(blocks[0].attended.bias)
        turn = rotation(width)
        inward = turn - turn.mean(dim=0)  # it also centres, which is all that a norm would do with the mean
        values = torch.block_diag(*[rotation(HEAD_WIDTH)] * (width // HEAD_WIDTH))
        heads = torch.block_diag(torch.eye(2 * width), values)

        def turned(linear: Linear, inputs: Tensor | None, outputs: Tensor | None) -> Int8Linear:
            weight, bias = linear.weight.double(), linear.bias.double()
            if outputs is not None:
                weight, bias = outputs.T @ weight, bias @ outputs
            return Int8Linear(weight if inputs is None else weight @ inputs, bias)

        self.blocks = [
            (
                turned(block.queries, turn, heads),
                turned(block.attended, values, inward),
                turned(block.widen, turn, None),
                turned(block.narrow, None, inward),
            )
            for block in blocks
        ]
        self.inward, self.outward = (
            frozen_linear(one.float().contiguous(), torch.zeros(width)) for one in (inward.T, turn)
        )

    def __call__(self, tokens: Tensor, taps: tuple[int, ...]) -> list[Tensor]:
        """As `FloatBlocks`, less each token's mean."""
        (batch, length, width), hidden = tokens.shape, self.blocks[0][2].weight.shape[1]
        count, tapped = batch * length, []
        state, heads = self.inward(tokens).flatten(0, 1).contiguous().numpy(), zeros(count, 3 * width)
        levels, wide_levels = zeros(count, width, dtype=np.int8), zeros(count, hidden, dtype=np.int8)
        scales, row, sums = (
            np.empty((count, 2), np.float32),
            zeros(hidden),
            zeros(count * hidden, dtype=np.int32),
        )

        def products(layer: Int8Linear, inputs: np.ndarray) -> np.ndarray:
            return layer.products(inputs, sums[: count * layer.weight.shape[1]].reshape(count, -1))

        for depth, (queries, attended, widen, narrow) in enumerate(self.blocks, 1):
            rows.quantise(state, EPSILON, levels, scales)
            rows.restore(products(queries, levels), scales, queries.columns, False, heads)
            mixed = attend(torch.from_numpy(heads).view(batch, length, -1))
            rows.quantise(mixed.flatten(0, 1).contiguous().numpy(), 0.0, levels, scales)
            rows.restore(products(attended, levels), scales, attended.columns, True, state)
            rows.quantise(state, EPSILON, levels, scales)
            rows.activate(products(widen, levels), scales, widen.columns, row, wide_levels)
            rows.restore(products(narrow, wide_levels), scales, narrow.columns, True, state)
            if depth in taps:
                tapped.append(self.outward(torch.from_numpy(state)).view(tokens.shape))
        return tapped
