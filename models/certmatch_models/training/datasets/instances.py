"""The two things that a data set is made of: labelled objects, and pairs of them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from certmatch.images import decode_image
from certmatch_models.features.view import View
from certmatch_models.geometry import Box
from certmatch_models.matchers.protocol import UNMATCHED

FRAME = 256  # every object is resized to FRAME x FRAME pixels, as in the papers


@dataclass(frozen=True, eq=False)
class Instance:
    """One labelled object. `keypoints` (k, 2) is in the photo's pixels, with NaN where unlabelled."""

    category: str
    path: Path
    keypoints: np.ndarray
    box: Box | None = None
    group: str | None = None  # the individual or the recording, where a data set repeats them
    point_names: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        """Only objects of one kind pair up: two files may each have a "person", with other points."""
        return f"{self.category}: {len(self.keypoints)} {self.point_names}".casefold()

    @cached_property
    def digest(self) -> str:
        """Names the photo by its bytes, wherever it lies."""
        return hashlib.sha256(self.path.read_bytes()).hexdigest()[:12]

    def photo(self) -> Image.Image:
        return decode_image(self.path.read_bytes(), str(self.path))

    def view(self) -> View:
        """Its box, at the photo's own resolution."""
        return _view_of(self.photo(), self.box)

    @property
    def labelled(self) -> np.ndarray:
        return ~np.isnan(self.keypoints).any(axis=1)

    @cached_property
    def framed(self) -> tuple[View, np.ndarray]:
        """The box resized to the frame, and the keypoints in it."""
        return to_frame(self.photo(), self.keypoints, self.box)


@dataclass(frozen=True)
class Pair:
    """Points (n, 2) and (m, 2) in frame pixels; `truth` (n,) holds each one's partner in b, or UNMATCHED."""

    category: str
    a: View
    b: View
    points_a: Tensor
    points_b: Tensor
    truth: Tensor
    sources: tuple[Instance, ...] = ()


def _view_of(photo: Image.Image, box: Box | None) -> View:
    x0, y0, x1, y1 = box or (0, 0, *photo.size)
    return View(photo, (max(x0, 0), max(y0, 0), min(x1, photo.width), min(y1, photo.height)))


def to_frame(photo: Image.Image, points: np.ndarray, box: Box | None = None) -> tuple[View, np.ndarray]:
    view = _view_of(photo, box)
    return View.whole(view.resized(FRAME)), (points - view.box[:2]) / view.extent * FRAME


def shuffled_pair(
    category: str,
    sides: Sequence[tuple[View, np.ndarray]],
    shared: int,
    rng: np.random.Generator,
) -> Pair:
    """A pair whose first `shared` points correspond in order. Shuffling keeps a tie from scoring."""
    (a, points_a), (b, points_b) = sides
    order_a, order_b = rng.permutation(len(points_a)), rng.permutation(len(points_b))
    truth = np.full(len(points_a), UNMATCHED)
    truth[:shared] = order_b.argsort()[:shared]
    at_a, at_b, partners = map(torch.from_numpy, (points_a[order_a], points_b[order_b], truth[order_a]))
    return Pair(category, a, b, at_a, at_b, partners)


def pair_instances(first: Instance, second: Instance, rng: np.random.Generator) -> Pair:
    """Keep the points that both objects have."""
    both = first.labelled & second.labelled
    sides = [(view, points[both]) for view, points in (first.framed, second.framed)]
    return replace(shuffled_pair(first.category, sides, int(both.sum()), rng), sources=(first, second))
