"""Labelled images of one kind, fitted once for any number of new images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import mode

import numpy as np

from certmatch_models.calibration.errors import COVERAGE, ErrorModel
from certmatch_models.landmarks.detector import Detector
from certmatch_models.landmarks.encoded import Encoded, Template
from certmatch_models.landmarks.locating import NEAREST, locate, most_similar_first, repeats_among

PLAIN_ROTATION = 0.85  # the correlation of two sets of labels under the best rotation
LEAST_ANGLE = np.radians(60)
# So many left-out errors weigh as much as the error model's own word: on one landmark, and on all.
FEW_OF_ONE, FEW_OF_ALL = 3, 15
DISAGREES, LEAST_DISAGREEMENT = 2, 0.02  # error radii, and shares of the box


def rotations_by_labels(labels: Sequence[np.ndarray]) -> list[int]:
    """Each object's points (k, 2) in pixels, NaN where missing, to the anticlockwise quarter rotations that
    make all stand alike and leave most as they are."""
    fullest = max(labels, key=lambda one: np.isfinite(one).sum())
    quarters = [_quarters_to(one, fullest) for one in labels]
    usual = mode([one for one in quarters if one is not None] or [0])
    return [0 if one is None else (one - usual) % 4 for one in quarters]


def _quarters_to(points: np.ndarray, reference: np.ndarray) -> int | None:
    """None where no rotation plainly fits."""
    both = np.isfinite(points + reference).all(axis=1)
    if both.sum() < 3:
        return None
    ours, theirs = ((one[both] - one[both].mean(axis=0)) @ [1, 1j] for one in (points, reference))
    rotation, mirror = theirs.conj() @ ours, theirs @ ours
    if abs(rotation) <= max(
        abs(mirror), PLAIN_ROTATION * float(np.linalg.norm(ours) * np.linalg.norm(theirs))
    ):
        return None
    angle = float(np.angle(rotation))
    return round(angle / (np.pi / 2)) % 4 if abs(angle) > LEAST_ANGLE else 0


@dataclass(frozen=True)
class LeftOut:
    """Each template as the others predict it. The arrays are (templates, k, ...), with NaN for a landmark
    that it or all the others lack."""

    predicted: np.ndarray  # (..., 2) in each template's pixels
    errors: np.ndarray  # in its pixels
    disagrees: np.ndarray  # a label is so far from its prediction that it is likely to be a slip
    factors: np.ndarray  # (k,): by which this kind's errors exceed the error model's

    @classmethod
    def of(
        cls, templates: Sequence[Template], detector: Detector, model: ErrorModel, is_unrelated: np.ndarray
    ) -> "LeftOut":
        predicted, shares, radii = [], [], []
        for one in templates:
            others = [other for other in templates if other is not one]
            found, pose = locate(one.image, others, detector.without(one)), one.image.pose
            points = np.where(np.any([other.has for other in others], axis=0)[:, None], found.points, np.nan)
            predicted.append(pose.to_pixels(points))
            shares.append(np.linalg.norm((points - one.points) * pose.shape, axis=1))
            radii.append(model(found.signals).radius)
        errors = np.array(shares)
        every = np.ma.masked_invalid(np.log(errors.clip(min=1e-4) / radii))
        # How well a copy or an unrelated picture is predicted says nothing of a new image.
        excess = every.copy()
        excess[is_unrelated | (repeats_among(templates) > 1)] = np.ma.masked
        # No label may excuse itself, so each is judged by what the rest say of its landmark.
        rest = np.array([_offsets(np.ma.vstack([excess[:t], excess[t + 1 :]])) for t in range(len(errors))])
        known = (excess - rest).compressed()
        overall = np.quantile(known, COVERAGE) * len(known) / (len(known) + FEW_OF_ALL) if len(known) else 0
        is_far = (every - rest - min(overall, 0) > np.log(DISAGREES)).filled(False)
        return cls(
            np.array(predicted),
            errors * [[one.image.pose.size] for one in templates],
            is_far & (errors > LEAST_DISAGREEMENT) & (excess.count(axis=0) > 2),
            np.exp(_offsets(excess) + overall),
        )


def _offsets(excess: np.ma.MaskedArray) -> np.ndarray:
    """Log ratios (templates, k) to how far each landmark's typical one lies above that of all (k,)."""
    if not excess.count():
        return np.zeros(excess.shape[1])
    counts, own = excess.count(axis=0), np.ma.median(excess, axis=0) - np.ma.median(excess)
    return np.asarray(own.filled(0) * counts / (counts + FEW_OF_ONE))


@dataclass(frozen=True)
class Templates:
    members: list[Template]
    detector: Detector
    left_out: LeftOut | None  # None for a single template
    is_unrelated: np.ndarray  # (templates,): to all the others, by its look

    @classmethod
    def fitted(
        cls, members: list[Template], model: ErrorModel, related: Callable[[Encoded, Encoded], float]
    ) -> "Templates":
        detector = Detector.of(members)
        if len(members) == 1:
            return cls(members, detector, None, np.zeros(1, bool))

        def looks_unrelated(one: Template) -> bool:
            others = [other for other in most_similar_first(one.image, members) if other is not one]
            return all(related(one.image, other.image) < 0.5 for other in others[:NEAREST])

        is_unrelated = np.array([looks_unrelated(one) for one in members])
        return cls(members, detector, LeftOut.of(members, detector, model, is_unrelated), is_unrelated)

    @property
    def has(self) -> np.ndarray:
        """(k,): the landmarks that any of them has."""
        return np.any([one.has for one in self.members], axis=0)
