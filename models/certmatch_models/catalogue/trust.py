"""What a checkpoint stores about how far its matches can be trusted."""

from dataclasses import dataclass

DEFAULT_MIN_CONFIDENCE = 0.9
# The test of a guarantee runs with these, and covers no job with less.
GUARANTEE_SAMPLES, GUARANTEE_SELECTION, GUARANTEE_ALPHA = 50, 5, 0.001

Logistic = dict[str, float]
"""A weight for each signal, by its name in matchers/signals.py."""


@dataclass(frozen=True)
class ConfidenceWeights:
    related: Logistic | None  # None if there were no unrelated images to fit it on
    whole: Logistic  # that a pair is right, given that the images are related
    partial: Logistic | None = None  # likewise with `allow_unmatched`, for a model that can


@dataclass(frozen=True)
class Guarantee:
    threshold: float
    precision: float
    delta: float
    pairs: int
    data: str
    analysis_sha256: str | None = None  # the weights of the pair's analysis, on which the confidence rested
