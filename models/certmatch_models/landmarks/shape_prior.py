"""Where the other landmarks put each one: a Gaussian process on the departures from the mean shape."""

import torch
from torch import Tensor

REACH, OWN_SHARE = 0.2, 0.1  # of the frame, over which landmarks move together; what each moves alone
FREEDOM = 4  # the variance of an affine change, against that of a local one
FEW_TEMPLATES, MOST_LEARNED = 3, 0.8  # so many templates' covariance has half of that share
DEGREES, LEAST_ERROR = 8, 0.005  # of Student's t, so that a landmark may go its own way; of the frame


def log_prior(candidates: Tensor, chances: Tensor, labels: Tensor) -> Tensor:
    """Of each landmark's candidates (k, n, 2), given the others' chances (k, n) and the templates' labels
    (templates, k, 2) with NaN where missing. All lie in frames that stand alike, with a longer side of 1."""
    count, eye = len(candidates), torch.eye(2, device=labels.device, dtype=labels.dtype)
    points = torch.einsum("kn,knc->kc", chances, candidates)
    around = candidates - points[:, None]
    noise = 2 * (around * chances[..., None]).mT @ around
    mean = labels.nanmean(dim=0)
    mean = mean.where(mean.isfinite(), points)
    departures = (points - mean).flatten()
    covariance = _covariance(mean, labels, departures.square().mean())
    blocks = covariance.view(count, 2, count, 2).diagonal(dim1=0, dim2=2)
    blocks += (noise + LEAST_ERROR**2 * eye).permute(1, 2, 0)
    # Leaving one out of a Gaussian needs only its block of the inverse.
    precision = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
    left_out = precision.view(count, 2, count, 2).diagonal(dim1=0, dim2=2).permute(2, 0, 1).inverse()
    apart = around + (left_out @ (precision @ departures).view(count, 2, 1)).mT
    distances = torch.linalg.vecdot(apart @ (left_out - noise).inverse(), apart)
    return -(DEGREES + 2) / 2 * (distances / DEGREES).log1p()


def _covariance(mean: Tensor, labels: Tensor, variance: Tensor) -> Tensor:
    """(2 k, 2 k): neighbours move together, and so do landmarks that did in the templates."""
    eye, centred = torch.eye(2, device=mean.device, dtype=mean.dtype), mean - mean.mean(dim=0)
    apart = (mean[:, None] - mean).norm(dim=2) / REACH
    local = (1 + apart) * (-apart).exp() + FREEDOM * centred @ centred.T
    local.diagonal().add_(OWN_SHARE)
    seen = (labels - mean).nan_to_num().flatten(1)
    learned = MOST_LEARNED * (len(labels) - 1) / (len(labels) - 1 + FEW_TEMPLATES)
    smooth = torch.kron((1 - learned) * local + FREEDOM, eye) * variance
    return smooth + learned * seen.T @ seen / max(len(labels) - 1, 1)
