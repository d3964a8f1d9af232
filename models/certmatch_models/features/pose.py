"""The poses in which b may stand like a: rotated, scaled, shifted and perhaps mirrored. No point of b counts.

The backbone copes with small rotations, and beyond those it takes left for right.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.backbone import Backbone
from certmatch_models.features.similarity_fit import (
    CellMatches,
    attention_to_the_middle,
    fitted,
    matched_cells,
    places,
    shape_of,
)
from certmatch_models.features.view import View

ANGLES, THUMBNAILS, THUMBNAIL = 8, 6, 224  # b is encoded again at the likeliest angles, at so many pixels
SYMMETRIES = (120, 180)  # degrees; any rotational symmetry has an angle near one of these
SAME_ANGLE = np.radians(60)  # poses that differ by less are one
UPRIGHT = np.radians(20)  # b stays as it is within this
# Supports are shares of the matched cells:
PLAIN_SUPPORT, PLAIN_LEAD = 0.4, 2  # from which no other angle is tried, and times that of any other
UPRIGHT_BONUS, MIRROR_MARGIN = 0.06, 0.06  # most things stand upright, and a symmetric one fits a mirror too
SUPPORT_WEIGHT = 25  # in log odds
LEAST_PROBABILITY, WORTH_A_LOOK, MOST_POSES = 0.003, 0.02, 3
DISAGREEMENT_POWER = 11  # by which it tells against a pose, as seen at full size
# Outlines decide between similar things. In others the backbone knows the parts, and tells left from right.
SIMILAR, SIMILAR_IN_A_MIRROR = 0.45, 0.3  # the most disagreement
LEAST_GAIN, LEAST_MIRROR_GAIN = 0.08, 0.2  # the shares of it that a rotation and a mirror must remove
UPRIGHT_IF_NO_GAIN = 0.8  # a probability
DISPLACEMENT_COST = 0.5  # taken off a cosine, for each squared box side between the two cells
FLIP = np.array([[-1.0, 0, 1], [0, 1, 0], [0, 0, 1]])  # of the unit box

Encode = Callable[[Tensor], Tensor]
"""Crops (batch, 3, size, size) to their maps (batch, side, side, channels)."""


@dataclass(frozen=True)
class Pose:
    matrix: np.ndarray = field(default_factory=lambda: np.eye(3))  # the posed crop's unit box to b's
    probability: float = 1.0

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.matrix) < 0)

    @property
    def is_upright(self) -> bool:
        return bool((self.matrix == np.eye(3)).all())

    def flipped(self) -> "Pose":
        return replace(self, matrix=self.matrix @ FLIP)

    def times(self, probability: float) -> "Pose":
        return replace(self, probability=self.probability * probability)

    def to_crop(self, points: Tensor) -> Tensor:
        """Points (..., 2) from b's unit box to the posed crop's."""
        if self.is_upright:
            return points
        # By plain numbers, since a tensor of them would have to be copied to the device.
        x, y = points.unbind(dim=-1)
        return torch.stack([i * x + j * y + k for i, j, k in np.linalg.inv(self.matrix)[:2].tolist()], dim=-1)


Supported = tuple[float, Pose]


@dataclass(frozen=True)
class Reference:
    """Images that stand alike, as b should."""

    maps: Tensor  # (images, side, side, channels): the backbone's, or its deepest
    shape: np.ndarray  # (2,): the width and height of their boxes, with a product of 1
    attention: Tensor | None = None  # (images, cells): the log of how much each counts. By default the middle
    is_symmetric: bool = False  # then b may look upright and not be


@dataclass(frozen=True)
class PoseSearch:
    backbone: Backbone
    encode: Encode
    reference: Reference
    crop: Tensor  # b's (3, size, size)
    maps: Tensor  # and the backbone's of it (1, side, side, channels)
    extent: tuple[float, float] = (1, 1)  # of b's box
    _posed: dict[bytes, Tensor] = field(default_factory=dict, init=False)

    def poses(self, may_mirror: bool) -> list[Pose]:
        """The likeliest first."""
        found = self._if_plain() or self._searched(self._likeliest_angles())
        plain, mirrored = ([one for one in found if one[1].is_mirrored == side] for side in (False, True))
        # Things that face apart stand alike in the mirrored pose, once that is flipped back.
        apart = [(support - MIRROR_MARGIN, pose.flipped()) for support, pose in mirrored]
        poses = _distinct(plain + apart, self.extent)
        if not (
            poses[0].is_upright or self._is_similar(Pose()) or self._gain(Pose(), poses[0]) >= LEAST_GAIN
        ):
            rest = [one.times(1 - UPRIGHT_IF_NO_GAIN) for one in poses if not one.is_upright]
            poses = [Pose(probability=1 - sum(one.probability for one in rest)), *rest]
        if may_mirror and mirrored and mirrored[0][0] > found[0][0] - MIRROR_MARGIN:
            return [mirrored[0][1]] if self._faces_apart(poses, mirrored[0][1]) else poses
        return poses

    def best(self, may_mirror: bool) -> Pose:
        """For a matcher, which has no labels to judge the poses by."""
        poses = [one for one in self.poses(may_mirror) if one.probability >= WORTH_A_LOOK]
        if len(poses) == 1:
            return poses[0]
        return max(
            poses, key=lambda one: one.probability / (self._disagreement(one) + 1e-3) ** DISAGREEMENT_POWER
        )

    def maps_in(self, pose: Pose) -> Tensor:
        """(1, side, side, channels)."""
        if pose.is_upright:
            return self.maps
        if (key := pose.matrix.tobytes()) not in self._posed:
            self._posed[key] = self.encode(resampled(self.crop, pose.matrix[None], self.crop.shape[-1]))
        return self._posed[key]

    @cached_property
    def _at_a_glance(self) -> np.ndarray:
        """The support of each angle, without a mirror and with one (ANGLES, 2), by b's upright map."""
        matches = self._matches(self.maps, shape_of(self.extent))
        turns = (torch.arange(ANGLES, device=self.maps.device) * 2j * np.pi / ANGLES).exp()
        supports = fitted(matches, turns.view(-1, 1, 1, 1, 1), may_rotate=False).support
        return supports.amax(dim=(2, 3)).cpu().numpy()

    def _if_plain(self) -> list[Supported]:
        """b stands upright, whichever way it faces, and no other angle comes near."""
        supports = self._at_a_glance
        side = int(supports[0, 1] > supports[0, 0] + MIRROR_MARGIN)
        least = max(PLAIN_SUPPORT, PLAIN_LEAD * supports[2:-1, side].max(), *supports[[1, -1], 0])
        # A fish that seems to face the other way may have been given half a turn.
        if supports[0, side] < least or self.reference.is_symmetric or (side and self._is_similar(Pose())):
            return []
        return [(supports[0, side], Pose(FLIP) if side else Pose())]

    def fits_when_turned(self) -> bool:
        """Of a reference against itself: as a starfish does, or a needle."""
        found = self._searched(np.radians(SYMMETRIES))
        turned = (abs(_angle(pose.matrix, shape_of(self.extent))) > SAME_ANGLE for _, pose in found)
        return any(
            support >= PLAIN_SUPPORT and not pose.is_mirrored for support, pose in compress(found, turned)
        )

    def _likeliest_angles(self) -> np.ndarray:
        """Upright, and those that the glance suggests."""
        plain, mirrored = self._at_a_glance.T
        # A mirror reverses the angle, and on a symmetric thing it looks like half a turn.
        mirrored = np.roll(mirrored[::-1], 1) - MIRROR_MARGIN
        promise = np.max([plain, mirrored, np.roll(mirrored, ANGLES // 2) - MIRROR_MARGIN], axis=0)[1:]
        count = ANGLES if self.reference.is_symmetric else THUMBNAILS
        return np.asarray(np.r_[0, 1 + np.argsort(-promise)[: count - 1]] * 2 * np.pi / ANGLES)

    def _searched(self, angles: np.ndarray) -> list[Supported]:
        """The best first. A thumbnail at each angle is fitted as it is, and mirrored."""
        shape, own = self.reference.shape, shape_of(self.extent)
        # Between the size at which a's box just fits into b's, and that at which it fills it.
        scales = own.sum() / shape.sum() / (np.abs(np.cos(angles)) + np.abs(np.sin(angles))) ** 0.75
        tried = np.array([_matrix(one, 0, shape, own) for one in scales * np.exp(1j * angles)])
        maps = self.encode(resampled(self.crop, tried, THUMBNAIL))
        fits = fitted(self._matches(maps, shape), maps.new_ones(1) + 0j)
        factors, shifts, supports = (one.cpu().numpy() for one in fits)  # (mirrored, thumbnails, references)
        found = []
        for side, thumbnail in np.ndindex(2, len(angles)):
            at = side, thumbnail, supports[side, thumbnail].argmax()
            matrix = tried[thumbnail] @ (FLIP if side else np.eye(3))
            matrix = matrix @ _matrix(factors[at], shifts[at], shape, shape)
            if abs(_angle(matrix, own)) < UPRIGHT:
                matrix = FLIP if side else np.eye(3)
            is_likelier = not (angles[thumbnail] or self.reference.is_symmetric)
            found.append((supports[at] + UPRIGHT_BONUS * is_likelier, Pose(matrix)))
        return sorted(found, key=lambda one: -one[0])

    def _matches(self, maps: Tensor, shape: np.ndarray) -> CellMatches:
        """Of b's maps (views, side, side, channels) and their mirror images: (2, views, references, n)."""
        a, b = (self.backbone.without_position(one).flatten(1, 2) for one in (self.reference.maps, maps))
        attention = self.reference.attention
        partners, weights = matched_cells(
            b[:, None], a, attention_to_the_middle(a) if attention is None else attention
        )
        on_b = places(b, shape)
        both_ways = torch.stack([on_b, -on_b.conj_physical()])[:, None, None]
        return CellMatches(places(a, self.reference.shape)[partners], both_ways, weights)

    def _faces_apart(self, plain: list[Pose], mirrored: Pose) -> bool:
        """The mirror makes b plainly more similar, as with two fish that swim apart."""
        return (
            self._is_similar(plain[0])
            and self._disagreement(mirrored) < SIMILAR_IN_A_MIRROR
            and self._gain(plain[0], mirrored) >= LEAST_MIRROR_GAIN
            and all(self._gain(other, mirrored) > 0 for other in plain[1:])
        )

    def _is_similar(self, pose: Pose) -> bool:
        return self._disagreement(pose) <= SIMILAR

    def _gain(self, before: Pose, after: Pose) -> float:
        return 1 - self._disagreement(after) / max(self._disagreement(before), 1e-6)

    def _disagreement(self, pose: Pose) -> float:
        """One less the mean of each cell's best cosine nearby, with the most similar reference."""
        a, b = (
            functional.normalize(self.backbone.deepest(one).flatten(1, 2), dim=2)
            for one in (self.reference.maps, self.maps_in(pose))
        )
        at, weights = places(a, np.ones(2)), attention_to_the_middle(a).softmax(dim=0)
        scores = a @ b.mT - DISPLACEMENT_COST * (at[:, None] - at).abs().square()
        return 1 - float(((scores.amax(dim=1) + scores.amax(dim=2)) @ weights).max()) / 2


def pose_search(a: View, b: View, backbone: Backbone, size: int) -> PoseSearch:
    """On crops of that size, whose maps are cached."""
    crops = a.crop(size), b.crop(size)
    maps_a, maps_b = backbone.each_cached([one[None] for one in crops])
    return PoseSearch(
        backbone, backbone.cached_in_memory, Reference(maps_a, shape_of(a.extent)), crops[1], maps_b, b.extent
    )


def _distinct(found: list[Supported], extent: tuple[float, float]) -> list[Pose]:
    """The best pose near each angle, with its probability."""
    kept: dict[float, Supported] = {}
    for support, pose in sorted(found, key=lambda one: -one[0]):
        angle = _angle(pose.matrix, shape_of(extent))
        if all(np.cos(angle - other) < np.cos(SAME_ANGLE) for other in kept):
            kept[angle] = support, pose
    supports, poses = zip(*kept.values(), strict=True)
    weighed = map(Pose.times, poses[:MOST_POSES], softmax(SUPPORT_WEIGHT * np.array(supports)).tolist())
    return [one for one in weighed if one.probability >= LEAST_PROBABILITY]


def _angle(matrix: np.ndarray, shape: np.ndarray) -> float:
    """By which the crop's vertical is rotated in a box of that shape."""
    x, y = matrix[:2, 1] * shape
    return float(np.arctan2(-x, y))


def _matrix(factor: complex, shift: complex, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A similarity between the places of two boxes of those shapes, as (3, 3) between their unit boxes."""
    linear = np.array([[factor.real, -factor.imag], [factor.imag, factor.real]]) * source / target[:, None]
    return np.vstack(
        [np.c_[linear, 0.5 + [shift.real, shift.imag] / target - linear.sum(axis=1) / 2], [0, 0, 1]]
    )


def resampled(image: Tensor, matrices: np.ndarray, size: int) -> Tensor:
    """(channels, height, width) to crops (batch, channels, size, size), whose unit boxes the matrices
    (batch, 3, 3) take into the image's. Its edges are repeated."""
    step = np.linalg.norm(matrices[:, :2, :2], axis=2).min(axis=0)[::-1]  # across a crop, on each of its axes
    sides = np.minimum(image.shape[1:], np.ceil(size / step)).astype(int).tolist()
    smooth = functional.interpolate(image[None], sides, mode="bilinear", antialias=True).float()
    to_grid = np.array([[2, 0, -1], [0, 2, -1], [0, 0, 1]])
    between = smooth.new_tensor(to_grid @ matrices @ np.linalg.inv(to_grid))[:, :2]
    grid = functional.affine_grid(between, [len(matrices), 1, size, size], align_corners=False)
    return functional.grid_sample(smooth.expand(len(grid), -1, -1, -1), grid, "bilinear", "border", False)
