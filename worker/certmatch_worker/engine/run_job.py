"""One request to one result, in four steps: resolve, select, count and report. Then it is judged."""

import torch

from certmatch.checks import CheckedSide, check_side
from certmatch.images import decode_image
from certmatch.request import JobRequest, Side
from certmatch.result import Result
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import LoadedModel
from certmatch_worker.engine.plan import Inputs, resolve
from certmatch_worker.engine.provenance import provenance_of
from certmatch_worker.engine.report import report
from certmatch_worker.engine.steps import OnBatch, gather_evidence, unwatched
from certmatch_worker.engine.trust import add_confidence, add_trust
from certmatch_worker.settings import Settings


def run_job(
    request: JobRequest, loaded: LoadedModel, settings: Settings, on_batch: OnBatch = unwatched
) -> Result:
    (view_a, side_a), (view_b, side_b) = _opened(request.a, "a"), _opened(request.b, "b")
    views, sides = (view_a, view_b), (side_a, side_b)
    points_a, points_b = (torch.tensor(side.points, device=loaded.device) for side in sides)
    inputs, noise = Inputs(views, (points_a, points_b)), loaded.model.description.noise

    plan = resolve(request, inputs, loaded.matcher, noise, settings.batch_size, settings.memory_budget)
    evidence = gather_evidence(plan, on_batch)
    result = report(request, sides, plan, evidence, provenance_of(request, views, sides, loaded, plan))
    add_confidence(result, plan, inputs, evidence.core, loaded.model)
    add_trust(result, request, loaded.model.description.guarantee)
    return result


def device_works(device: str) -> bool:
    try:
        return bool(torch.ones(1, device=device).item())
    except RuntimeError:
        return False


def _opened(side: Side, name: str) -> tuple[View, CheckedSide]:
    image = decode_image(side.image, f"{name}.image")
    checked = check_side(side, image.size, name)
    return View(image, checked.box), checked
