"""What a model answers to a job that lacks keypoints on b, or on both images."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from certmatch.notices import Notice


@dataclass(frozen=True)
class TransferredPoints:
    """Each of a's n points on b, or none where there is no warp between the images."""

    points: np.ndarray  # (n, 2) in b's pixels
    confidence: np.ndarray  # (n,)
    error_radius: np.ndarray  # (n,) in b's pixels
    tolerance: float  # likewise: within which a point counts as right
    related: float
    # (n,): the most that each moves, in b's pixels, while its source moves by one of a's. None if not proved
    drift: np.ndarray | None = None
    doubt: Notice | None = None
    transfer_weights_hash: str | None = None  # of any weights beyond the matcher's own
    exact_share: float = 0  # between objects: of the points whose surroundings are a template's very pixels


@dataclass(frozen=True)
class DetectedPoints:
    a: np.ndarray  # (n, 2) in pixels
    b: np.ndarray  # (m, 2)
    most_confidence: np.ndarray | None = None  # (n, m): a limit on the confidence of each possible match
    transfer_weights_hash: str | None = None  # as `TransferredPoints` has it


class Transferring(ABC):
    """A model that has seen two images. It holds no keypoints."""

    @abstractmethod
    def transfer(self, points: np.ndarray, tolerance: float | None = None) -> TransferredPoints:
        """Points (n, 2) in a's pixels, and a tolerance in b's, which defaults to the model's own."""

    @abstractmethod
    def detect(self, most: int) -> DetectedPoints:
        """Up to so many points on each image."""
