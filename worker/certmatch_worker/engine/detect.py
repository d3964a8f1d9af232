"""A job without keypoints: the model finds points on both images, which are then matched like a caller's."""

from dataclasses import replace

from certmatch_worker.engine.advice import Adviser
from certmatch_worker.engine.choice import Choice
from certmatch_worker.engine.decoding import Decoded
from certmatch_worker.engine.match import MatchJob


def detect_job(decoded: Decoded, choice: Choice, adviser: Adviser) -> MatchJob:
    prepared = choice.scene or choice.loaded.prepare_transfer(decoded.views)
    found = prepared.detect(adviser.settings.max_points)
    points = {"a": found.a, "b": found.b}
    sent = {
        key: side.model_copy(update={"keypoints": points[key].tolist()})
        for key, side in decoded.request.sides.items()
    }
    a, b = (
        replace(side, indices=list(range(len(points[key]))), points=points[key])
        for key, side in zip(points, decoded.sides, strict=True)
    )
    return MatchJob(
        Decoded(decoded.request.model_copy(update=sent), (a, b), decoded.views), choice, adviser, found
    )
