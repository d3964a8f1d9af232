"""Graph denoising (OTGM Eq. 9 and 10) with hard-concrete gates (Louizos et al., 2018)."""

import math

import torch
from torch import Tensor, nn

LOW, HIGH, TEMPERATURE = -0.1, 1.1, 1 / 3
HIDDEN = 4


class Gates(nn.Module):
    """An MLP on two embeddings and their similarity. It starts open wherever the two look at all alike."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.node = nn.Linear(width, HIDDEN)
        self.similarity = nn.Parameter(torch.linspace(-8, 8, HIDDEN))
        self.output = nn.Parameter(torch.linspace(-1, 1, HIDDEN))
        self.bias = nn.Parameter(torch.tensor(0.0))

    def forward(self, rows: Tensor, columns: Tensor, similarity: Tensor) -> tuple[Tensor, Tensor]:
        """Embeddings (batch, n, width), (batch, m, width) and their similarity (batch, n, m) to the gates
        in [0, 1] and their logits, each (batch, n, m). Gates are sampled in training."""
        first, second = (self.node(nodes).permute(2, 0, 1).contiguous() for nodes in (rows, columns))
        hidden = (first[..., None] + second[:, :, None]).addcmul(
            self.similarity[:, None, None, None], similarity
        )
        logits = torch.tensordot(self.output, hidden.relu(), dims=1) + self.bias
        noisy = (logits + torch.rand_like(logits).logit(eps=1e-6)) / TEMPERATURE if self.training else logits
        return (noisy.sigmoid() * (HIGH - LOW) + LOW).clamp(0, 1), logits


def expected_l0(logits: Tensor) -> Tensor:
    """The expected share of gates that are not zero."""
    return (logits - TEMPERATURE * math.log(-LOW / HIGH)).sigmoid().mean()
