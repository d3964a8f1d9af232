"""Descriptors for the cells of a feature map, which tell the parts of an object apart."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from certmatch_models.features.smoothing import smoothed

WIDTH, LEARNED_WIDTH = 96, 64
CHANNEL_DROPOUT = 0.5
ON_NEW_KINDS = (1.3, 0.55)  # factors on the two sharpnesses: training overrates what it learned


class PartDescriptors(nn.Module):
    """The backbone's deepest features, which suit any class, beside learned ones, which are sharper."""

    mean: Tensor
    spread: Tensor

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.raw_width = widths[-1]
        self.register_buffer("mean", torch.zeros(sum(widths)))
        self.register_buffer("spread", torch.ones(sum(widths)))
        self.inward, self.outward = nn.Linear(sum(widths), WIDTH), nn.Linear(WIDTH, LEARNED_WIDTH)
        self.around = nn.ModuleList(
            nn.Conv2d(WIDTH, WIDTH, 5, padding=2 * gap, dilation=gap, groups=WIDTH) for gap in (1, 2)
        )
        self.mix = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
            )
            for _ in self.around
        )
        self.log_sharpness = nn.Parameter(torch.tensor([2.5, 1.7]))  # of the raw and the learned cosine

    def forward(self, maps: Tensor) -> Tensor:
        """(batch, side, side, channels) to (batch, side, side, width), whose dot products are scores."""
        kept = functional.dropout(
            maps.new_ones(len(maps), 1, 1, maps.shape[3]), CHANNEL_DROPOUT, self.training
        )
        hidden = self.inward((maps - self.mean) * (kept / self.spread))
        for around, mix in zip(self.around, self.mix, strict=True):
            hidden = hidden + mix(hidden + around(hidden.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))
        parts = smoothed(maps[..., -self.raw_width :], 0.65), smoothed(self.outward(hidden), 0.5)
        sharpness = self.log_sharpness.exp() * (1 if self.training else maps.new_tensor(ON_NEW_KINDS))
        lengths = sharpness.sqrt()
        return torch.cat(
            [functional.normalize(one, dim=3) * lengths[i] for i, one in enumerate(parts)], dim=3
        )
