"""The landmarks' mean shape, by Procrustes analysis, and the frames in which objects stand like it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certmatch_models.features.pose import UPRIGHT
from certmatch_models.landmarks.frame import Frame

PLAIN_FIT = 0.8  # the correlation from which a similarity relates two sets of points
FEWEST_TO_FIT = 4  # points
ROUNDS, MOST_RESCALING = 4, 2
EXPECTED_SPREAD = 0.03  # of the box: points this far apart count as much as the pose that was expected
MARGIN, LEAST_CLOSE = 0.15, 0.4  # of the landmarks' extent; of the box
AS_COMPLEX = np.array([1, 1j])


@dataclass(frozen=True)
class Shape:
    """All is in the pixels of one template, which stands as most do."""

    mean: np.ndarray  # (k, 2), with NaN for a landmark that none has
    box: Frame
    is_symmetric: bool = False  # the thing looks much the same at another angle

    @classmethod
    def of(cls, labels: Sequence[np.ndarray], boxes: Sequence[Frame]) -> "Shape":
        """Each template's points (k, 2) in its pixels, NaN where missing."""
        counts = np.array([np.isfinite(one[:, 0]).sum() for one in labels])
        fullest = cls(labels[most := int(counts.argmax())], boxes[most])
        angles = np.array([fullest.angle_of(one) for one in labels])
        alike = (np.abs(np.angle(np.exp(1j * (angles[:, None] - angles)))) < UPRIGHT).sum(axis=1)
        chosen = np.lexsort((-counts, -alike * (2 * counts >= counts.max())))[0]
        first = cls(labels[chosen], boxes[chosen])
        aligned = np.ma.masked_invalid(
            [
                first.fit(one, first.whole(one, box)).to_unit(one)
                for one, box in zip(labels, boxes, strict=True)
            ]
        )
        # Things in another posture would only blur it, but may bring a landmark.
        weights = [1 if one is first.mean or np.isfinite(first.angle_of(one)) else 1e-6 for one in labels]
        return cls(np.ma.filled(np.ma.average(aligned, 0, weights), np.nan), first.box)

    def angle_of(self, points: np.ndarray) -> float:
        """NaN where no rotation plainly fits, as for two animals that face each other."""
        if (both := np.isfinite(points + self.mean).all(axis=1)).sum() < FEWEST_TO_FIT:
            return np.nan
        ours, theirs = ((one[both] - one[both].mean(axis=0)) @ AS_COMPLEX for one in (self.mean, points))
        rotation, mirror = ours.conj() @ theirs, ours @ theirs
        least = max(abs(mirror) - 1e-6, PLAIN_FIT * float(np.linalg.norm(ours) * np.linalg.norm(theirs)))
        return float(np.angle(rotation)) if abs(rotation) > least else np.nan

    def whole(self, labels: np.ndarray, box: Frame) -> Frame:
        """A template's own box, unless its labels show that it is rotated."""
        if not abs(angle := self.angle_of(labels)) > UPRIGHT:
            return box
        turn = _similarity(np.exp(1j * angle), 0)
        return Frame(self.fit(labels, Frame(turn @ box.matrix)).matrix @ self.box.matrix)

    def close(self, points: np.ndarray, whole: Frame, weights: np.ndarray | None = None) -> Frame:
        """The frame that an object's points (k, 2) fill, as the mean shape fills its own."""
        low, high = np.nanmin(self.mean, axis=0), np.nanmax(self.mean, axis=0)
        reach = np.maximum((high - low) * (1 + 2 * MARGIN), LEAST_CLOSE * self.box.extent) / 2
        around = Frame.of((*((low + high) / 2 - reach), *((low + high) / 2 + reach)))
        return Frame(self.fit(points, whole, weights).matrix @ around.matrix)

    def fit(self, points: np.ndarray, whole: Frame, weights: np.ndarray | None = None) -> Frame:
        """The robust similarity from the mean shape to the points (k, 2). It leans on where `whole` puts the
        box, and is mirrored if that is."""
        flip = np.diag([-1 if whole.is_mirrored else 1, 1, 1])
        expected = whole.matrix @ np.linalg.inv(self.box.matrix) @ flip
        if not (both := np.isfinite(points + self.mean).all(axis=1)).any():
            return Frame(expected @ flip)
        ours, theirs = self.mean[both] @ (flip[:2, :2] @ AS_COMPLEX), points[both] @ AS_COMPLEX
        usual = np.sqrt(np.linalg.det(expected))
        prior = usual * np.exp(1j * np.angle(complex(*expected[:2, 0]) - 1j * complex(*expected[:2, 1])))
        firmness = (EXPECTED_SPREAD * self.box.size) ** 2
        given = shares = np.ones(len(ours)) if weights is None else weights[both]
        for _ in range(ROUNDS):
            shares = shares / shares.sum()
            a, b = ours - shares @ ours, theirs - shares @ theirs
            spreads = shares @ abs(a) ** 2 + firmness, shares @ abs(b) ** 2 + firmness * usual**2
            turn = shares @ (a.conj() * b) + firmness * prior
            turn = turn if abs(turn) > PLAIN_FIT * np.sqrt(np.prod(spreads)) else prior
            scale = np.sqrt(spreads[1] / spreads[0]).clip(usual / MOST_RESCALING, usual * MOST_RESCALING)
            factor = scale * turn / abs(turn)
            shift, misses = shares @ (theirs - factor * ours), abs(factor * a - b)
            shares = given / (1 + (misses / (2 * np.median(misses) + 1e-6)) ** 2)
        return Frame(_similarity(factor, shift) @ flip)


def _similarity(factor: complex, shift: complex) -> np.ndarray:
    return np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]]
    )
