"""The loss terms that the trained matchers share."""

import torch
from torch import Tensor

from certmatch_models.matchers.network import Truth

INFO_NCE_TEMPERATURE = 0.15
LIKELIHOOD_FLOOR = 0.02  # so that one wrong label cannot outweigh a whole batch
LOG_GUARD = 1e-6


def info_nce(similarity: Tensor, shared: int) -> Tensor:
    """Similarity (batch, n, m) whose first `shared` diagonal entries are the true pairs."""
    logits = similarity / INFO_NCE_TEMPERATURE
    both_ways = logits.log_softmax(dim=1) + logits.log_softmax(dim=2)
    return -both_ways.diagonal(dim1=1, dim2=2)[:, :shared].mean()


def plan_loss(log_plan: Tensor, truth: Truth) -> Tensor:
    """Negative log-likelihood of the true plan; strays belong with the dummies."""
    true = [log_plan.diagonal(dim1=1, dim2=2)[:, : truth.shared]]
    if truth.partial:
        true += [log_plan[:, truth.shared : -1, -1], log_plan[:, -1, truth.shared : -1]]
    return -(torch.cat(true, dim=1).exp() + LIKELIHOOD_FLOOR).log().mean()


def permutation_loss(plan: Tensor, attention: Tensor | None = None) -> Tensor:
    """Cross-entropy of each entry of plans (batch, n, m) whose true pairs are the diagonal."""
    true = torch.eye(*plan.shape[1:], device=plan.device)
    entries = -(torch.where(true > 0, plan, 1 - plan).relu() + LOG_GUARD).log()
    return (entries if attention is None else entries * attention).sum(dim=2).mean()


def disagreement(plans: Tensor, copies: int, shared: int) -> Tensor:
    """CR-OSRS Eq. 11: the sum over i != j of 1 - <X_i, X_j> / <X_gt, X_gt>, for (pairs * copies, n, m)."""
    flat = plans.reshape(len(plans) // copies, copies, -1)
    overlap = flat @ flat.mT / shared
    return ((1 - overlap) * (1 - torch.eye(copies, device=plans.device))).sum(dim=(1, 2)).mean()
