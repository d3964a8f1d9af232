"""One request to one result, in four steps: resolve, select, count and report. Then it is judged."""

import torch

from certmatch.checks import check_sides
from certmatch.images import decode_image
from certmatch.request import JobRequest
from certmatch.result import Result
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import LoadedModel
from certmatch_worker.engine.advice import advised_for_scene
from certmatch_worker.engine.choice import Choice, advice_on, choose
from certmatch_worker.engine.plan import Inputs, resolve
from certmatch_worker.engine.provenance import provenance_of
from certmatch_worker.engine.report import Sides, add_exact_radii, add_reason, report
from certmatch_worker.engine.steps import OnBatch, gather_evidence, unwatched
from certmatch_worker.engine.trust import add_confidence, add_trust
from certmatch_worker.engine.without_keypoints import TOO_FEW_POINTS, Detection, transfer
from certmatch_worker.seeds import seed_for
from certmatch_worker.settings import Settings


def run_job(
    request: JobRequest, loaded: LoadedModel, settings: Settings, on_batch: OnBatch = unwatched
) -> Result:
    images = decode_image(request.a.image, "a.image"), decode_image(request.b.image, "b.image")
    sides = check_sides(request, [image.size for image in images])
    views = View(images[0], sides[0].box), View(images[1], sides[1].box)
    choice = choose(loaded, request, views, (len(sides[0].points), len(sides[1].points)))
    if choice.scene:
        request = request.model_copy(update={"allow_unmatched": True})
        sides = advised_for_scene(sides[0]), advised_for_scene(sides[1])

    if request.a.keypoints is None:
        detection = Detection.of(views, choice, settings.max_points)
        filled, sides = detection.filled_in(request, sides)
        result = _match(filled, views, sides, choice, settings, on_batch)
        detection.add_to(result)
    elif request.b.keypoints is None:
        provenance = provenance_of(request, views, sides, choice.loaded, seed_for(request))
        result = transfer(request, views, sides[0], choice, provenance)
    else:
        result = _match(request, views, sides, choice, settings, on_batch)

    result.warnings += advice_on(choice, loaded, result)
    if doubt := choice.scene and choice.scene.doubt:
        add_reason(result, doubt)
    guarantee = None if request.lacks_keypoints else choice.loaded.model.description.guarantee
    add_trust(result, request, guarantee, is_explained=bool(doubt))
    return result


def _match(
    request: JobRequest,
    views: tuple[View, View],
    sides: Sides,
    choice: Choice,
    settings: Settings,
    on_batch: OnBatch,
) -> Result:
    loaded = choice.loaded
    points_a, points_b = (torch.tensor(side.points, device=loaded.device) for side in sides)
    inputs, noise = Inputs(views, (points_a, points_b)), loaded.model.description.noise
    plan = resolve(
        request, inputs, loaded.matcher, noise, settings.batch_size, settings.memory_budget, choice.scene
    )
    evidence = gather_evidence(plan, on_batch)
    result = report(request, sides, plan, evidence, provenance_of(request, views, sides, loaded, plan.seed))
    if min(len(points_a), len(points_b)) < 2:
        add_reason(result, TOO_FEW_POINTS)
    else:
        add_exact_radii(result, plan, inputs, evidence.core)
        add_confidence(result, plan, inputs, evidence.core, loaded.model)
    return result


def device_works(device: str) -> bool:
    try:
        return bool(torch.ones(1, device=device).item())
    except RuntimeError:
        return False
