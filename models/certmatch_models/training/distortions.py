"""Changes to a training batch's points. All are in the unit box."""

import numpy as np

DISPLACEMENT = 0.15  # of a corrupted label
MOST_MISREADING = 0.12
TILTED_SHARE = 0.4


def corrupt(points: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Label noise: that share of points (k, 2) is displaced, or swapped with another point."""
    points, draw = points.copy(), rng.random(len(points))
    displaced = draw < share / 2
    points[displaced] = (points[displaced] + rng.normal(0, DISPLACEMENT, (displaced.sum(), 2))).clip(0, 1)
    # A swap spoils two labels.
    for first in np.flatnonzero(draw > 1 - share / 4):
        second = (first + rng.integers(1, len(points))) % len(points)
        points[[first, second]] = points[[second, first]]
    return points


def with_in_between(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Both sides' points (2, pairs, n, 2), with `count` more mixed in, each between a label and one of its
    nearest. A few classes then stand for many layouts."""
    _, pairs, n, _ = points.shape
    pair, first = np.arange(pairs)[:, None], rng.random((pairs, n)).argsort(axis=1)[:, :count]
    nearest = np.linalg.norm(points[:, :, :, None] - points[:, :, None], axis=4).sum(axis=0).argsort(axis=2)
    second = nearest[pair, first, rng.integers(1, min(n, 4), first.shape)]
    along = rng.uniform(0.25, 0.5, (*first.shape, 1))
    added = points[:, pair, first] * (1 - along) + points[:, pair, second] * along
    return rng.permutation(np.concatenate([points, added], axis=2), axis=2)


def strays(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Points with no partner (pairs, count, 2): half anywhere, half among the real ones (pairs, n, 2)."""
    shape = (len(points), count, 2)
    near = rng.uniform(points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True), shape)
    return np.where(rng.random((*shape[:2], 1)) < 0.5, near, rng.random(shape))


def misread(points: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Where to read the features of points (pairs, copies, n, 2)."""
    each = (len(points), 1, 1, 1)
    spread = rng.uniform(0, MOST_MISREADING, each) * (rng.random(each) < share)
    return points + spread * rng.standard_normal(points.shape)


def tilted(points: np.ndarray, degrees: float, rng: np.random.Generator) -> np.ndarray:
    """Points (pairs, copies, n, 2), some pairs' rotated about the middle."""
    each = (len(points), 1, 1)
    angle = np.radians(rng.uniform(-degrees, degrees, each)) * (rng.random(each) < TILTED_SHARE)
    rotated = (points - 0.5) @ [1, 1j] * np.exp(1j * angle)
    return np.stack([rotated.real, rotated.imag], axis=-1) + 0.5
