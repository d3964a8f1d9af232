"""A job's templates, which are decoded and fitted once for a whole batch."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress

import numpy as np

from certmatch.checks import CheckedSide, check_template
from certmatch.images import decode_with_mask, displayed_size
from certmatch.notices import Notice, notice
from certmatch.request import MOST_TO_SELF_TRAIN, MOST_UNLABELLED, JobRequest, Side, Template, template_field
from certmatch.result import Coverage, Disagreement, InputRecord, LeaveOneOut
from certmatch_models.features.owners import OWNER
from certmatch_models.features.view import View
from certmatch_models.landmarks.model import TransferModel
from certmatch_models.landmarks.templates import Templates
from certmatch_models.yielding import result_of, yield_point
from certmatch_worker.engine.decoding import Decoded
from certmatch_worker.engine.provenance import record_of
from certmatch_worker.engine.rounding import rounded_down

KEPT_TEMPLATES = 100  # in all the fits that are kept, at about 6 MB each
KEPT_FITS, MOST_DISAGREEMENTS = 4, 50
SUPPOSES = (
    "The new image and the labelled ones are exchangeable, as when all are drawn at random from one source "
    "and labelled alike, and a labelled image that is left out is predicted as a new one is. It is an "
    "average over landmarks, images and choices of templates, and says nothing of one point."
)


@dataclass(frozen=True)
class Fitted:
    """a, and then the request's `templates`."""

    templates: Templates
    records: list[InputRecord]  # without a's
    notices: list[Notice]
    positions: list[int]  # of the labelled ones in `templates`

    def leave_one_out(self) -> LeaveOneOut | None:
        if (left_out := self.templates.left_out) is None:
            return None
        medians = np.ma.median(np.ma.masked_invalid(left_out.errors), axis=0).round(2)
        disagreements = [
            Disagreement(
                template=self.positions[index - 1] if index else None,
                point=point,
                predicted=left_out.predicted[index, point].round(2).tolist(),
                error=round(left_out.errors[index, point], 2),
            )
            for index, point in np.argwhere(left_out.disagrees).tolist()
        ]
        worst = sorted(disagreements, key=lambda one: -one.error)[:MOST_DISAGREEMENTS]
        coverage = None
        if bound := left_out.coverage:
            at_least = rounded_down(np.array([bound.at_least]))[0]
            coverage = Coverage(at_least=at_least, images=bound.images, supposes=SUPPOSES)
        return LeaveOneOut(errors=medians.tolist(), disagreements=worst, coverage=coverage)


class LatestFits:
    def __init__(self) -> None:
        self._kept: OrderedDict[tuple, Fitted] = OrderedDict()  # the latest last
        self._begun: set[tuple] = set()  # by jobs that are paused

    def of(self, decoded: Decoded, model: TransferModel) -> Fitted:
        pictures: list[Side | Template] = [decoded.request.a, *decoded.request.templates]
        contents = ((_digest(one.image), one.box, *(one.keypoints or [])) for one in pictures)
        weights = model.weights_hash, model.backbone.weights_hash
        key = (OWNER.get(), *weights, _partial(decoded.request), *contents)
        while key in self._begun and yield_point(is_waiting=True):
            pass
        self._begun.add(key)
        try:
            fitted = self._kept[key] = self._kept.get(key) or _fitted(decoded, model)
        finally:
            self._begun.discard(key)
        self._kept.move_to_end(key)
        while (
            len(self._kept) > KEPT_FITS
            or sum(one.templates.count for one in self._kept.values()) > KEPT_TEMPLATES
        ):
            self._kept.popitem(last=False)
        return fitted


def _fitted(decoded: Decoded, model: TransferModel) -> Fitted:
    request = decoded.request
    count, named = (
        len(request.a.keypoints or []),
        {template_field(i): t for i, t in enumerate(request.templates)},
    )
    sizes = {key: displayed_size(one.image, f"{key}.image") for key, one in named.items()}
    checked = {key: check_template(one, count, sizes[key], key) for key, one in named.items()}
    labelled = [*map(template_field, request.labelled_templates)]
    unlabelled = [key for key in named if key not in labelled and len(labelled) < MOST_TO_SELF_TRAIN]

    def view_of(key: str) -> View:
        image, mask = decode_with_mask(named[key].image, f"{key}.image")
        return View(image, checked[key].box, mask)

    def views() -> Iterator[View]:
        """Each is decoded while the one before is encoded."""
        with ThreadPoolExecutor(1) as pool:
            view = decoded.views[0]
            for key in labelled + unlabelled[:MOST_UNLABELLED]:
                following = pool.submit(view_of, key)
                yield view
                view = result_of(following)
            yield view

    labels = [_with_gaps(one, count) for one in (decoded.sides[0], *(checked[key] for key in labelled))]
    templates = model.fit(views(), labels, _partial(request))
    notices = [each for one in checked.values() for each in one.notices]
    if unrelated := [*compress(["a", *labelled], templates.is_unrelated)]:
        notices.append(notice("unrelated_templates", "templates", templates=unrelated))
    records = [record_of(one, sizes[key], checked[key]) for key, one in named.items()]
    return Fitted(templates, records, notices, request.labelled_templates)


def _digest(image: bytes) -> bytes:
    yield_point()
    return hashlib.sha256(image).digest()


def _partial(request: JobRequest) -> frozenset[int]:
    """By their places among the labelled images, of which a is the first."""
    labelled = enumerate(request.labelled_templates, 1)
    return frozenset(place for place, index in labelled if request.templates[index].partial)


def _with_gaps(side: CheckedSide, count: int) -> np.ndarray:
    points = np.full((count, 2), np.nan)
    points[side.indices] = side.points
    return points
