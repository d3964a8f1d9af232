"""Frozen linear layers on oneDNN, which ships inside torch.

torch's default, MKL, leaves half of an AMD processor's vector width unused. The arithmetic stays float32.
"""

import torch
from torch import Tensor, nn

TYPICAL_ROWS = 257  # one image's tokens; only a hint for the weights' layout


class OneDnnLinear(nn.Module):
    def __init__(self, plain: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(plain.weight, TYPICAL_ROWS)
        self.bias = plain.bias

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, "none", [], "")


def use_onednn(network: nn.Module) -> None:
    """Replace a CPU network's linear layers in place, where this build of torch can."""
    if not (
        torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    ):
        return
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, OneDnnLinear(child))
