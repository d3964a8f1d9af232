"""From templates to landmarks on a new picture: find its pose, look at the whole, look closer, and refine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor

from certmatch_models.calibration.errors import ErrorModel, Errors
from certmatch_models.calibration.scorer import Signals
from certmatch_models.features.pose import PoseSearch, Reference
from certmatch_models.features.similarity_fit import attention_to_the_middle, cell_centres, shape_of
from certmatch_models.landmarks.detector import Detector
from certmatch_models.landmarks.encoded import Encoded, Encoder, Picture, Template
from certmatch_models.landmarks.frame import Frame
from certmatch_models.landmarks.plan import gaussian
from certmatch_models.landmarks.refinement import NEARLY_EXACT, at_exact_peaks, refined
from certmatch_models.landmarks.shape import Shape
from certmatch_models.landmarks.voting import Vote, at_pixels, vote
from certmatch_models.yielding import yield_point

NEAREST = 10  # templates that vote and lend their patches, beside those that a rare landmark needs
FEWEST_VOTES, REFERENCES = 3, 3  # for a landmark; templates by which the pose is found
SAME_PICTURE = 0.99  # the cosine of two summaries; two shells of one kind reach 0.96
AROUND_A_LABEL, BACKGROUND = (
    0.07,
    0.01,
)  # of the frame, within which cells count for the pose; how the rest do
IF_SYMMETRIC = 0.3  # on the log odds between the poses of a symmetric thing, where chance decides much
SEARCH_WEIGHT, RESPONSE_EVIDENCE = 0.4, 60  # on the log odds of a pose; log odds for a unit of mean response
EDGE = 0.03  # of the close frame, where it knows too little
VOTE_WEIGHT = 0.7  # on its log odds, in the refinement
ELSEWHERE = 0.06  # of the frame, by which another pose moves a landmark
AT_ONCE = 128  # landmarks


@dataclass(frozen=True)
class Located:
    estimate: Template
    signals: Signals
    rivals: list[tuple[float, np.ndarray]]  # the probability of each other pose, and the points (k, 2) in it

    @property
    def points(self) -> np.ndarray:
        """(k, 2) in pixels, with NaN for a landmark that no template has."""
        return self.estimate.points

    @property
    def in_its_pose(self) -> np.ndarray:
        """(k,): the probability that the true pose is none of those that put the landmark elsewhere."""
        return np.ones(len(self.points)) - sum(
            probability * (moved > 0) for probability, moved in self._moves
        )

    def errors(self, model: ErrorModel) -> Errors:
        """In pixels."""
        return model(self.signals).times(self.estimate.whole.frame.size).provided(self.in_its_pose)

    def radii(self, model: ErrorModel) -> np.ndarray:
        """Where the pose is in doubt, each reaches to the landmark's other places."""
        errors = self.errors(model)
        farthest = np.max([0 * self.points[:, 0], *(moved for _, moved in self._moves)], axis=0)
        return np.asarray(np.minimum(errors.radius, farthest + replace(errors, mass=1).radius))

    @property
    def _moves(self) -> list[tuple[float, np.ndarray]]:
        """Of each rival: its probability, and how far at most (k,) it moves the landmarks, or 0 if hardly."""
        apart = [(probability, np.linalg.norm(one - self.points, axis=1)) for probability, one in self.rivals]
        least = ELSEWHERE * self.estimate.whole.frame.size
        return [(probability, (moved + least) * (moved > least)) for probability, moved in apart]


@dataclass(frozen=True)
class Locator:
    encoder: Encoder
    shape: Shape
    members: list[Template]
    detectors: tuple[Detector, Detector]  # for the whole frame, and the close one

    @classmethod
    def of(cls, encoder: Encoder, shape: Shape, members: list[Template]) -> "Locator":
        return cls(encoder, shape, members, _detectors(members))

    def beside(self, estimates: list[Template]) -> "Locator":
        return Locator.of(self.encoder, self.shape, self.members + estimates)

    def without(self, template: Template) -> "Locator":
        whole, close = (ours - own for ours, own in zip(self.detectors, _detectors([template]), strict=True))
        return replace(
            self, members=[one for one in self.members if one is not template], detectors=(whole, close)
        )

    @property
    def has(self) -> np.ndarray:
        """(k,): the landmarks that any template has."""
        return np.any([one.has for one in self.members], axis=0)

    def __call__(self, picture: Picture, may_mirror: bool = True) -> Located:
        (_, whole, first), *others = self._in_each_pose(picture, may_mirror)
        frame = self.shape.close(self._known(first.points), whole.frame, expit(first.signals["mass_back"]))
        close, pyramid = self.encoder(picture, frame), picture.pyramid_for(frame, whole.summary.device)
        found, signals = self.within(Template(whole, close, pyramid, first.points, True, True), first)
        return Located(found, signals, [(probability, its.points) for probability, _, its in others])

    def within(self, target: Template, first: Vote | None = None) -> tuple[Template, Signals]:
        """The target's own frames, with new points. `first` is the vote in the whole one."""
        first, voters = first or self._first_vote(target.whole), self._voters(target.whole)
        second = vote(target.close, [one.labelled(True) for one in voters], self.detectors[1], first)
        is_close = second.frame.holds(first.points, EDGE)
        coarse = np.where(is_close[:, None], second.points, first.points)

        def scores_at(some: slice, places: np.ndarray) -> Tensor:
            yield_point()
            whole, close = (at_pixels(one.scores[some], one.frame, places) for one in (first, second))
            return VOTE_WEIGHT * close.where(close.new_tensor(is_close[some, None]).bool(), 2 * whole)

        slices = [slice(start, start + AT_ONCE) for start in range(0, len(coarse), AT_ONCE)]
        parts = [
            refined(coarse[some], target.pyramid, second.frame, voters, some, partial(scores_at, some))
            for some in slices
        ]
        points = np.concatenate([one for one, _ in parts])
        if np.median(np.concatenate([one["best_correlation"] for _, one in parts])) > NEARLY_EXACT:
            frame = self.shape.close(self._known(points), first.frame)  # a near copy repays a truer frame
            points = np.concatenate(
                [at_exact_peaks(points[some], target.pyramid, frame, voters, some)[0] for some in slices]
            )
        signals: Signals = {
            **{name: np.where(is_close, second.signals[name], one) for name, one in first.signals.items()},
            **{name: np.concatenate([one[name] for _, one in parts]) for name in parts[0][1]},
            "first_lead": first.signals["lead"],
            "off_first": _log_length((points - first.points) / first.frame.size),
            "refined_by": _log_length((points - coarse) / first.frame.size),
            "zoom": np.log(first.frame.size / second.frame.size),
            # A partial template may be this very image.
            "similarity": min(voters, key=lambda one: one.is_partial).whole.similarity(target.whole),
        }
        return replace(target, points=self._known(points)), signals | self._overall(signals)

    def _in_each_pose(self, picture: Picture, may_mirror: bool) -> list[tuple[float, Encoded, Vote]]:
        """With its probability, the likeliest first."""
        upright = self.encoder.of_maps(self.encoder.backbone.cached(picture.crop[None]), picture.frame)
        search = pose_search(
            self.encoder, picture, most_similar_first(upright, self.members)[:REFERENCES], self.shape
        )
        found, odds = [], []
        for pose in search.poses(may_mirror):
            frame = Frame(picture.frame.matrix @ pose.matrix)
            image = upright if pose.is_upright else self.encoder.of_maps(search.maps_in(pose), frame)
            found.append((image, first := self._first_vote(image)))
            odds.append(
                SEARCH_WEIGHT * np.log(pose.probability)
                + RESPONSE_EVIDENCE * first.signals["response"][self.has].mean()
            )
        probabilities = softmax(np.multiply(odds, IF_SYMMETRIC if self.shape.is_symmetric else 1))
        weighed = ((float(probability), *one) for probability, one in zip(probabilities, found, strict=True))
        return sorted(weighed, key=lambda one: -one[0])

    def _first_vote(self, image: Encoded) -> Vote:
        return vote(image, [one.labelled(False) for one in self._voters(image)], self.detectors[0])

    def _voters(self, image: Encoded) -> list[Template]:
        """No estimate votes on its own picture."""
        chosen, votes = list[Template](), np.zeros(len(self.has), int)
        for one in most_similar_first(image, self.members):
            if one.is_estimate and one.whole.similarity(image) > SAME_PICTURE:
                continue
            full = sum(each.is_estimate or not each.is_partial for each in chosen)
            is_needed = not one.is_estimate and all(each.is_estimate for each in chosen)
            if full < NEAREST or is_needed or (one.has & (votes < FEWEST_VOTES)).any():
                chosen.append(one)
                votes += one.has
        return chosen

    def _known(self, points: np.ndarray) -> np.ndarray:
        return np.where(self.has[:, None], points, np.nan)

    def _overall(self, signals: Signals) -> Signals:
        shares = 1 / repeats_among(self.members)
        labelled = shares @ [one.has for one in self.members]
        asked = shares @ [one.has | (not one.is_partial) for one in self.members]
        names = "correlation_1", "off_vote", "raw_cosine", "scatter"
        return {
            "templates": np.log(labelled.clip(min=1)),
            "often_missing": 1 - labelled / asked.clip(min=1e-9),
            **{f"mean_{name}": float(np.average(signals[name], weights=labelled)) for name in names},
        }


def repeats_among(templates: Sequence[Template]) -> np.ndarray:
    """For each, how many show the very same picture, itself included."""
    summaries = torch.stack([one.whole.summary for one in templates])
    return (summaries @ summaries.T > SAME_PICTURE).sum(dim=1).clamp(min=1).cpu().numpy()


def most_similar_first(image: Encoded, templates: Sequence[Template]) -> list[Template]:
    return sorted(templates, key=lambda one: -one.whole.similarity(image))


def _detectors(members: Sequence[Template]) -> tuple[Detector, Detector]:
    whole, close = (Detector.of([one.labelled(is_close) for one in members]) for is_close in (False, True))
    return whole, close


def pose_search(encoder: Encoder, picture: Picture, like: Sequence[Template], shape: Shape) -> PoseSearch:
    backbone, maps = encoder.backbone, torch.stack([one.whole.deepest for one in like]).float()
    reference = Reference(
        maps, shape_of(shape.box.extent), torch.stack([*map(_attention, like)]), shape.is_symmetric
    )
    upright, extent = backbone.cached(picture.crop[None]), tuple(picture.frame.extent)
    return PoseSearch(backbone, backbone.cached_in_memory, reference, picture.crop, upright, extent)


def _attention(template: Template) -> Tensor:
    """(cells,): nearly all goes to the landmarks, since a background need not turn with them."""
    cells = template.whole.descriptors
    labels = cells.new_tensor(template.labelled(False).points[template.has]).clamp(0, 1)
    near = gaussian(cell_centres(len(cells), cells.device), labels, AROUND_A_LABEL).amax(dim=1)
    return (near + BACKGROUND * attention_to_the_middle(cells.flatten(0, 1)).exp()).log()


def _log_length(vectors: np.ndarray) -> np.ndarray:
    return np.log(np.linalg.norm(vectors, axis=1) + 0.005)
