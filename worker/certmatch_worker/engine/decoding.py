"""A request's images, decoded. This needs no device, so it can be done while another job samples."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np
from PIL import Image

from certmatch.checks import CheckedSide, check_sides
from certmatch.images import decode_with_mask
from certmatch.notices import Notice, notice
from certmatch.request import Box, JobRequest
from certmatch_models.devices.threads import side_by_side
from certmatch_models.features.owners import OWNER
from certmatch_models.features.view import View
from certmatch_models.geometry import MaxErrors
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.matchers.network_matcher import NetworkMatcher

Sides = tuple[CheckedSide, CheckedSide]
MOST_KEPT_PIXELS = 25_000_000
FLAT_LEVELS = 2  # which a lossy format may add


@dataclass(frozen=True)
class Decoded:
    request: JobRequest
    sides: Sides
    views: tuple[View, View]

    @property
    def counts(self) -> tuple[int, int]:
        """Of the points that are present."""
        return len(self.sides[0].points), len(self.sides[1].points)

    @property
    def max_errors(self) -> MaxErrors | None:
        """Of the points that are present, if either side states any."""
        if not self.request.max_error_field:
            return None
        a, b = (
            np.array([error[i] if isinstance(error, list) else error or 0 for i in side.indices], dtype=float)
            for error, side in zip(
                (self.request.a.max_error, self.request.b.max_error), self.sides, strict=True
            )
        )
        return a, b

    @property
    def notices(self) -> list[Notice]:
        return [*self.sides[0].notices, *self.sides[1].notices]

    def allowing_unmatched(self) -> "Decoded":
        return replace(self, request=self.request.model_copy(update={"allow_unmatched": True}))


class LatestViews:
    """The views of the latest job that the job before had too, so that a template is decoded once more and
    then no longer. Threads can at worst make it forget."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, bytes, Box | None], View | None] = {}

    def of(self, request: JobRequest) -> tuple[Sides, tuple[View, View]]:
        kept = self._kept
        keys = [
            (OWNER.get(), hashlib.sha256(side.image).digest(), side.box) for side in (request.a, request.b)
        ]
        sides, views = _views_of(request, [kept.get(key) for key in keys])
        self._kept = {
            key: view if key in kept and prod(view.image.size) <= MOST_KEPT_PIXELS else None
            for key, view in zip(keys, views, strict=True)
        }
        return sides, views


def _views_of(
    request: JobRequest, known: Sequence[View | None] = (None, None)
) -> tuple[Sides, tuple[View, View]]:
    def image_of(key: str, view: View | None) -> tuple[Image.Image, Image.Image | None]:
        return (view.image, view.mask) if view else decode_with_mask(request.sides[key].image, f"{key}.image")

    images = side_by_side(image_of, request.sides, known)
    sides = check_sides(request, [image.size for image, _ in images])
    a, b = (
        view or View(image, side.box, mask)
        for view, (image, mask), side in zip(known, images, sides, strict=True)
    )
    return (_warned_if_flat(sides[0], a, "a"), _warned_if_flat(sides[1], b, "b")), (a, b)


def _warned_if_flat(side: CheckedSide, view: View, key: str) -> CheckedSide:
    # A few pixels nearly always settle it.
    few_pixels = view.image.resize((16, 16), Image.Resampling.NEAREST, view.box)
    if not (_is_flat(few_pixels) and _is_flat(view.image.crop(view.box))):
        return side
    part = "picture" if view.extent == view.image.size else "box"
    return replace(side, notices=[notice("blank_image", f"{key}.image", part=part), *side.notices])


def _is_flat(image: Image.Image) -> bool:
    return bool(np.ptp(image.getextrema(), axis=1).max() <= FLAT_LEVELS)


def decode(request: JobRequest, loaded: LoadedModel, latest: LatestViews | None = None) -> Decoded:
    # A plug-in might draw on an image, and so change the next job's.
    sides, views = latest.of(request) if latest and not loaded.model.plug_in else _views_of(request)
    if isinstance(loaded.matcher, NetworkMatcher):
        side_by_side(partial(View.resized, size=loaded.matcher.crop_size), views)  # which each view keeps
    return Decoded(request, sides, views)
