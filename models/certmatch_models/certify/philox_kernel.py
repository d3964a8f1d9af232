"""`certify/philox.py`'s words for a long run of samples, compiled."""

import numpy as np

from certmatch_models.devices.compiling import kernel
from certmatch_models.devices.simd import Array


def words_of(
    fours: int, stage: int, samples: range, side: int, keys: np.ndarray, multipliers: np.ndarray
) -> np.ndarray:
    """(4, samples, fours) as float64, for the counters (0 to fours - 1, stage, sample, side). `keys` (10, 2)
    are those of the rounds."""
    words = np.empty((4, len(samples), fours))
    _fill(words, samples.start, stage, side, keys, multipliers)
    return words


@kernel
def _fill(words: Array, offset: int, stage: int, side: int, keys: Array, multipliers: Array) -> None:
    word, half = np.uint64(2**32 - 1), np.uint64(32)
    for row in range(words.shape[1]):
        for four in range(words.shape[2]):
            first, second, third, fourth = (
                np.uint64(four),
                np.uint64(stage),
                np.uint64(offset + row),
                np.uint64(side),
            )
            for step in range(10):
                upper, lower = (
                    (first & word) * (multipliers[0] & word),
                    (third & word) * (multipliers[1] & word),
                )
                first, third = lower >> half ^ keys[step, 0] ^ second, upper >> half ^ keys[step, 1] ^ fourth
                second, fourth = lower, upper
            words[0, row, four], words[1, row, four] = np.uint32(first), np.uint32(second)
            words[2, row, four], words[3, row, four] = np.uint32(third), np.uint32(fourth)
