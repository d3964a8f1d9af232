"""Philox4x32-10 (Salmon et al., 2011): random words as a function of a counter and a key."""

import math

import numpy as np
import torch
from torch import Tensor

NAME = "philox4x32-10"
ROUNDS, WORD = 10, 2**32 - 1
MULTIPLIERS, KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)


def philox(counter: tuple[Tensor, Tensor | int, Tensor, Tensor | int], key: int) -> list[Tensor]:
    """Four 32-bit words, held in int64 tensors that broadcast together, and a 64-bit key, to four words."""
    first, second, third, fourth = counter
    low, high = key & WORD, key >> 32 & WORD
    for _ in range(ROUNDS):
        # A product may wrap into the sign, which leaves its 64 bits as they should be.
        upper, lower = first * MULTIPLIERS[0], third * MULTIPLIERS[1]
        first, third = (lower >> 32 ^ low ^ second) & WORD, (upper >> 32 ^ high ^ fourth) & WORD
        second, fourth = lower, upper
        low, high = low + KEY_STEPS[0] & WORD, high + KEY_STEPS[1] & WORD
    return [first, lower & WORD, third, upper & WORD]


def many_on_the_cpu(fours: int, stage: int, samples: range, side: int, key: int) -> list[Tensor]:
    """The same words, each (samples, fours) as float64, for the counters (four, stage, sample, side)."""
    from certmatch_models.certify.philox_kernel import (
        words_of,  # Numba is slow to import, and few jobs need it here
    )

    keys = np.array([key & WORD, key >> 32 & WORD]) + np.outer(range(ROUNDS), KEY_STEPS) & WORD
    return [
        *torch.from_numpy(
            words_of(fours, stage, samples, side, keys.astype(np.uint64), np.array(MULTIPLIERS, np.uint64))
        )
    ]


def standard_normal(words: list[Tensor], dtype: torch.dtype) -> Tensor:
    """Four tensors of words (...) to independent normal numbers (..., 4), by Box and Muller."""
    normals = []
    for first, second in words[:2], words[2:]:
        radius = first.to(dtype).add_(0.5).mul_(2**-32).log_().mul_(-2).sqrt_()
        angle = second.to(dtype).add_(0.5).mul_(2 * math.pi * 2**-32)
        normals += [angle.cos().mul_(radius), angle.sin_().mul_(radius)]
    return torch.stack(normals, dim=-1)
