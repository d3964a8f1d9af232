"""A request's images, decoded. This needs no device, so it can be done while another job samples."""

from dataclasses import dataclass

from certmatch.checks import check_sides
from certmatch.images import decode_image
from certmatch.request import JobRequest
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_worker.engine.report import Sides


@dataclass(frozen=True)
class Decoded:
    request: JobRequest
    sides: Sides
    views: tuple[View, View]


def decode(request: JobRequest, loaded: LoadedModel) -> Decoded:
    images = decode_image(request.a.image, "a.image"), decode_image(request.b.image, "b.image")
    sides = check_sides(request, [image.size for image in images])
    views = View(images[0], sides[0].box), View(images[1], sides[1].box)
    if isinstance(loaded.matcher, NetworkMatcher) and not loaded.choices:
        for view in views:
            view.resized(loaded.matcher.crop_size)  # which the view keeps
    return Decoded(request, sides, views)
