"""A request's images, decoded. This needs no device, so it can be done while another job samples."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from certmatch.checks import check_sides
from certmatch.images import decode_image
from certmatch.request import Box, JobRequest
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_worker.engine.report import Sides

MOST_KEPT_PIXELS = 25_000_000


@dataclass(frozen=True)
class Decoded:
    request: JobRequest
    sides: Sides
    views: tuple[View, View]


class LatestViews:
    """The views of the latest job that the job before had too, so that a template is decoded once more and
    then no longer. Threads can at worst make it forget."""

    def __init__(self) -> None:
        self._kept: dict[tuple[bytes, Box | None], View | None] = {}

    def of(self, request: JobRequest) -> tuple[Sides, tuple[View, View]]:
        kept = self._kept
        keys = [(hashlib.sha256(side.image).digest(), side.box) for side in (request.a, request.b)]
        sides, views = _views_of(request, [kept.get(key) for key in keys])
        self._kept = {
            key: view if key in kept and prod(view.image.size) <= MOST_KEPT_PIXELS else None
            for key, view in zip(keys, views, strict=True)
        }
        return sides, views


def _views_of(
    request: JobRequest, known: Sequence[View | None] = (None, None)
) -> tuple[Sides, tuple[View, View]]:
    images = [
        view.image if view else decode_image(side.image, f"{key}.image")
        for view, (key, side) in zip(known, request.sides.items(), strict=True)
    ]
    sides = check_sides(request, [image.size for image in images])
    a, b = (view or View(image, side.box) for view, image, side in zip(known, images, sides, strict=True))
    return sides, (a, b)


def decode(request: JobRequest, loaded: LoadedModel, latest: LatestViews | None = None) -> Decoded:
    # A plug-in might draw on an image, and so change the next job's.
    sides, views = latest.of(request) if latest and not loaded.model.plug_in else _views_of(request)
    if isinstance(loaded.matcher, NetworkMatcher) and not loaded.choices:
        for view in views:
            view.resized(loaded.matcher.crop_size)  # which the view keeps
    return Decoded(request, sides, views)
