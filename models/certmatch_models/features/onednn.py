"""Frozen linear layers, on oneDNN where that helps. It ships inside torch.

torch's default, MKL, leaves half of an AMD processor's vector width unused.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

TYPICAL_ROWS = 577  # one image's tokens; only a hint for the weights' layout


def frozen_linear(weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
    has_onednn = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
    if not (has_onednn and weight.is_cpu and weight.dtype == torch.float32):
        return lambda rows: functional.linear(rows, weight, bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
    return lambda rows: torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")


def frozen_int8_product(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """For int8 (outputs, inputs), from rows of uint8 to their sums of products, in float32.

    The rows must be unsigned: without AMX, signed ones take ten thousand times as long.
    """
    outputs, inputs = weight.shape
    packed = torch.ops.onednn.qlinear_prepack(weight, [TYPICAL_ROWS, inputs])
    unscaled = 1.0, 0, packed, torch.ones(outputs), torch.zeros(outputs, dtype=torch.int64), None, 1.0, 0
    return lambda rows: torch.ops.onednn.qlinear_pointwise(rows, *unscaled, torch.float32, "none", [], "")
