"""Whether one matcher is more accurate than another, on few photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certmatch_models.matchers.protocol import Matcher
from certmatch_models.training.datasets.instances import Pair
from certmatch_models.training.evaluation.scores import plain_match, recall


@dataclass(frozen=True)
class Comparison:
    before: float
    after: float
    standard_error: float  # of their difference


def compare(old: Matcher, trials: Sequence[tuple[Matcher, Pair]]) -> Comparison:
    """Pairs that share a photo are not independent, so the error is a jackknife's over photos."""
    before, after = np.array(
        [[recall(plain_match(m, pair), pair) for m in (old, new)] for new, pair in trials]
    ).T
    photos = np.array([[one.digest for one in pair.sources] for _, pair in trials])
    others = [(photos != photo).all(axis=1) for photo in np.unique(photos)]
    gains = [(after - before)[kept].mean() for kept in others if kept.any()]
    error = np.sqrt((len(gains) - 1) * np.var(gains)) if len(gains) > 1 else 1.0
    return Comparison(float(before.mean()), float(after.mean()), float(error))
