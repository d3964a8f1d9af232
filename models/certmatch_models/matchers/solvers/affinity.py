"""The affinity matrix of Lawler's quadratic assignment problem, in pygmtools' column-major order."""

import torch
from torch import Tensor


def affinity_matrix(nodes: Tensor, edges: Tensor, adjacency_a: Tensor, adjacency_b: Tensor) -> Tensor:
    """Node scores (batch, n, m) and edge scores (batch, m, n, m, n) to K (batch, m * n, m * n).

    `edges[s, j, i, j2, i2]` compares a's edge (i, i2) with b's edge (j, j2); only the graphs' edges count.
    """
    present = adjacency_b[:, :, None, :, None] * adjacency_a[:, None, :, None, :]
    return (edges * present).flatten(1, 2).flatten(2, 3) + torch.diag_embed(nodes.mT.flatten(1))


def edge_products(edges_a: Tensor, edges_b: Tensor) -> Tensor:
    """Edge features (batch, n, n, width) and (batch, m, m, width) to products (batch, m, n, m, n)."""
    return torch.einsum("sikc,sjlc->sjilk", edges_a, edges_b)


def as_plan(vector: Tensor, n: int) -> Tensor:
    """A solution (batch, m * n, 1) in K's order, to (batch, n, m)."""
    return vector.view(len(vector), -1, n).mT
