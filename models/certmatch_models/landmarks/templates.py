"""Labelled pictures of one kind, fitted once for any number of new ones."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from certmatch_models.calibration.errors import ErrorModel
from certmatch_models.features.pose import SAME_ANGLE
from certmatch_models.landmarks.encoded import Encoded, Encoder, Picture, Template
from certmatch_models.landmarks.left_out import LeftOut
from certmatch_models.landmarks.locating import (
    NEAREST,
    Located,
    Locator,
    most_similar_first,
    pose_search,
    repeats_among,
)
from certmatch_models.landmarks.shape import FEWEST_TO_FIT, Shape

MOST_ESTIMATES = 12  # of the unlabelled pictures, that serve as templates

Related = Callable[[Encoded, Encoded], float]


@dataclass(frozen=True)
class Templates:
    labelled: Locator
    self_trained: Locator | None  # with the surest estimates beside the labels, where that helps
    left_out: LeftOut | None  # None for a single template
    is_unrelated: np.ndarray  # (templates,): to all the others, by its look

    @classmethod
    def fitted(
        cls,
        labelled: Locator,
        pictures: Sequence[Picture],
        unlabelled: list[Located],
        model: ErrorModel,
        related: Related,
    ) -> "Templates":
        """The pictures are those of the locator's members."""
        members, estimates = labelled.members, _surest(unlabelled, labelled, related)
        self_trained = labelled.beside(estimates) if estimates else None
        if len(members) == 1:
            return cls(labelled, self_trained, None, np.zeros(1, bool))
        predicted, medians, radii, sizes = [], [], [], []
        for one, picture in zip(members, pictures, strict=True):
            others = labelled.without(one)
            found = others(picture)
            # The estimates are made again, since they would hand the template its own labels.
            again = others.beside([others.within(each)[0] for each in estimates]) if estimates else None
            predicted.append([found.points, _with_estimates(found, again).points])
            medians.append(np.exp(found.errors(model).log_median))
            radii.append(found.radii(model))
            sizes.append(picture.frame.size)
        is_unrelated = np.array([_is_unrelated(one, members, related) for one in members])
        # How well a copy or an unrelated picture is predicted says nothing of a new one.
        counts, labels = (
            ~is_unrelated & (repeats_among(members) == 1),
            np.array([one.points for one in members]),
        )
        plain, trained = (
            LeftOut.of(one, labels, np.array(medians), np.array(radii), sizes, counts)
            for one in np.swapaxes(predicted, 0, 1)
        )
        if np.nansum(np.log((trained.errors + 0.1) / (plain.errors + 0.1))[counts]) < 0:
            return cls(labelled, self_trained, trained, is_unrelated)
        return cls(labelled, None, plain, is_unrelated)

    def locate(self, picture: Picture) -> Located:
        return _with_estimates(self.labelled(picture), self.self_trained)

    @property
    def count(self) -> int:
        """Of those that it keeps in memory."""
        return len((self.self_trained or self.labelled).members)

    @property
    def estimates(self) -> int:
        return self.count - len(self.labelled.members)


def locator_for(
    encoder: Encoder, pictures: Sequence[Picture], labels: Sequence[np.ndarray], partial: Collection[int] = ()
) -> Locator:
    """Each picture's points (k, 2) are in its pixels, NaN where missing. It is posed by them, or like a new
    picture if they do not tell how it lies."""
    shape = Shape.of(labels, [one.frame for one in pictures])

    def by_labels(index: int) -> Template:
        picture, points = pictures[index], labels[index]
        close = shape.close(points, whole := shape.whole(points, picture.frame))
        pyramid = picture.pyramid_for(close, encoder.backbone.device)
        return Template(encoder(picture, whole), encoder(picture, close), pyramid, points, index in partial)

    def by_its_look(index: int) -> Template:
        found = locator(pictures[index], may_mirror=False).estimate
        return replace(found, points=labels[index], is_partial=index in partial, is_estimate=False)

    counts, angles = np.isfinite(labels).all(axis=2).sum(axis=1), np.array([*map(shape.angle_of, labels)])
    # Where all else stands upright, so does a template in another posture.
    is_posed = np.isfinite(angles) | ((counts >= FEWEST_TO_FIT) & ~(np.abs(angles) > SAME_ANGLE).any())
    is_posed[counts.argmax()] |= not is_posed.any()
    posed = {index: by_labels(index) for index in np.flatnonzero(is_posed).tolist()}
    first = max(posed, key=lambda index: posed[index].whole.frame is pictures[index].frame)  # an upright one
    shape = replace(
        shape, is_symmetric=pose_search(encoder, pictures[first], [posed[first]], shape).fits_when_turned()
    )
    locator = Locator.of(encoder, shape, [*posed.values()])
    if len(posed) == len(labels):
        return locator
    return Locator.of(
        encoder, shape, [posed.get(index) or by_its_look(index) for index in range(len(labels))]
    )


def _with_estimates(found: Located, self_trained: Locator | None) -> Located:
    """The mean of both answers. The signals, from which the radii follow, stay those of the labels alone."""
    if self_trained is None:
        return found
    again = self_trained.within(found.estimate)[0]
    return replace(found, estimate=replace(again, points=(found.points + again.points) / 2))


def _surest(unlabelled: list[Located], labelled: Locator, related: Related) -> list[Template]:
    """Each picture once, and none that is a template already, or shows something else."""
    chosen: list[Template] = []
    for one in sorted(unlabelled, key=lambda one: -np.asarray(one.signals["response"])[labelled.has].mean()):
        is_new = repeats_among([one.estimate, *labelled.members, *chosen])[0] == 1
        if is_new and not _is_unrelated(one.estimate, labelled.members, related):
            chosen.append(one.estimate)
    return chosen[:MOST_ESTIMATES]


def _is_unrelated(one: Template, members: Sequence[Template], related: Related) -> bool:
    others = [other for other in most_similar_first(one.whole, members) if other is not one]
    return all(related(one.whole, other.whole) < 0.5 for other in others[:NEAREST])
