"""Delaunay graphs, rebuilt from each noisy sample."""

import numpy as np
import torch
from scipy.spatial import Delaunay, QhullError
from torch import Tensor


def delaunay(points: Tensor) -> Tensor:
    """Points (batch, n, 2) to symmetric 0/1 adjacency (batch, n, n), with no loops and no isolated point."""
    return torch.from_numpy(np.stack([_adjacency(one) for one in points.detach().cpu().numpy()])).to(points)


def _adjacency(points: np.ndarray) -> np.ndarray:
    """Collinear points form a chain. Duplicates are joined, and share their neighbours."""
    linked = np.eye(len(points), dtype=bool)
    try:
        mesh = Delaunay(points)
        linked[mesh.simplices, np.roll(mesh.simplices, 1, axis=1)] = True
        stand_in = np.arange(len(points))
        stand_in[mesh.coplanar[:, 0]] = mesh.coplanar[:, 2]
    except (QhullError, ValueError):
        along = points[:, np.ptp(points, axis=0).argmax()]
        _, distinct, group = np.unique(along, return_index=True, return_inverse=True)
        linked[distinct[:-1], distinct[1:]] = True
        stand_in = distinct[group]
    linked = (linked | linked.T)[np.ix_(stand_in, stand_in)]
    np.fill_diagonal(linked, False)
    return linked
