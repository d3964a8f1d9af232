"""The one place that calls pygmtools, whose default backend is a global that anyone may change.

It is imported on first use, so that sampling runs where only torch and SciPy are installed.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

SINKHORN = {"sk_max_iter": 10, "sk_tau": 0.5}  # for its networks; the count is of half-steps


def assign_by_votes(votes: np.ndarray) -> np.ndarray:
    """Votes (n, m) to a 0/1 matrix that matches the smaller side whole: Sinkhorn, then Hungarian."""
    import pygmtools

    balanced = pygmtools.sinkhorn(np.log(votes + 1e-3), dummy_row=True, max_iter=40, backend="numpy")
    return pygmtools.hungarian(balanced, backend="numpy")


def solve_quadratic(method: str, affinity: Tensor, n: int, m: int) -> Tensor:
    """`rrwm`, `ipfp` or `sm` on one matrix (1, m * n, m * n), to scores (1, n, m). NaN if it fails."""
    import pygmtools

    if not affinity.isfinite().all():
        return affinity.new_full((1, n, m), torch.nan)
    # On the CPU, since every step tests for convergence, which would stall a GPU.
    solve = getattr(pygmtools, method)
    return solve(affinity.cpu(), torch.tensor([n]), torch.tensor([m]), backend="pytorch").to(affinity)


def networks() -> Any:
    """The module with its PCA-GM, CIE and NGM networks."""
    from pygmtools import pytorch_backend

    return pytorch_backend
