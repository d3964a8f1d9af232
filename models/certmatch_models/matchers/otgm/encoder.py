"""The graph encoder (SplineCNN, Fey et al., 2018) and the projection head."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from certmatch_models.matchers.transport import TINY, centred, offsets

KNOTS = 3
NEARNESS_GUARD, SQUASH_GUARD = 0.5, 0.25  # added to squared lengths


def relative_offsets(points: Tensor, real: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Points (batch, n, 2) to their x and y offsets (batch, n, n), in units of the points' own spread."""
    around, count = centred(points, real), points.shape[1] if real is None else real.sum()
    scaled = around * (around.square().sum(dim=(1, 2), keepdim=True) / count + TINY).rsqrt()
    return offsets(scaled, scaled)


def spline_basis(
    dx: Tensor, dy: Tensor, edge_dropout: float = 0.0, adjacency: Tensor | None = None
) -> Tensor:
    """Offsets (batch, n, n), in units of the points' spread, to averaging weights (batch, n * 9, n).

    Without an `adjacency` the graph is complete. Nearer points weigh more, and each edge is shared among a
    3 x 3 grid of linear B-splines.
    """
    squared = dx * dx + dy * dy
    if adjacency is None:
        adjacency = 1 - torch.eye(dx.shape[1], device=dx.device)
    nearness = adjacency / (squared + NEARNESS_GUARD)
    nearness = functional.dropout(nearness, edge_dropout, training=edge_dropout > 0)
    nearness = nearness / (nearness.sum(dim=2, keepdim=True) + 1e-6)
    squash = (squared + SQUASH_GUARD).rsqrt()
    across, down = (_hats(offset * squash) for offset in (dx, dy))
    return ((across * nearness[:, :, None])[:, :, :, None] * down[:, :, None]).flatten(1, 3)


def _hats(position: Tensor) -> Tensor:
    """Positions (batch, n, n) in [-1, 1] to (batch, n, 3, n)."""
    return torch.stack([(-position).relu(), 1 - position.abs(), position.relu()], dim=2)


class SplineConvolution(nn.Module):
    """A residual layer. Messages are narrower than nodes, since all nine kernels multiply them."""

    def __init__(self, width: int, message_width: int) -> None:
        super().__init__()
        self.message = nn.Linear(width, message_width)
        self.kernels = nn.Linear(KNOTS**2 * message_width, width)

    def forward(self, nodes: Tensor, basis: Tensor) -> Tensor:
        gathered = basis @ self.message(nodes.relu())
        return nodes + self.kernels(gathered.view(*nodes.shape[:2], -1))


class Encoder(nn.Module):
    def __init__(self, width: int, message_width: int, layers: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(SplineConvolution(width, message_width) for _ in range(layers))
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(
        self,
        nodes: Tensor,
        dx: Tensor,
        dy: Tensor,
        edge_dropout: float = 0.0,
        adjacency: Tensor | None = None,
    ) -> Tensor:
        """Nodes (batch, n, width) to unit-length embeddings of the same shape."""
        if self.convolutions:
            basis = spline_basis(dx, dy, edge_dropout, adjacency)
            for convolution in self.convolutions:
                nodes = convolution(nodes, basis)
        return functional.normalize(nodes + self.head(nodes), dim=-1)
