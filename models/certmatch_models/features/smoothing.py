"""Smoothing a feature map. A transformer's cells carry a fine noise of their own, which this averages out."""

import torch
from torch import Tensor


def smoothed(maps: Tensor, sigma: float) -> Tensor:
    """Square maps (..., side, side, channels) under a Gaussian of `sigma` cells, rescaled at the edges."""
    if not sigma:
        return maps
    cells = torch.arange(maps.shape[-2], device=maps.device)
    kernel = (-(cells[:, None] - cells).square() / (2 * sigma**2)).softmax(dim=1)
    kernel = kernel * (kernel > 1e-6)  # denormal numbers are slow
    return (kernel @ (kernel @ maps).flatten(-2)).view(maps.shape)
