"""One request to one result, in four steps: resolve, select, count and report. Then it is judged."""

import numpy as np
import torch

from certmatch.request import JobRequest
from certmatch.result import Result
from certmatch_models.confidence.vetoes import MIRRORED
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.scene.matcher import PreparedScene
from certmatch_worker.engine.advice import advised_for_scene, failure_notice
from certmatch_worker.engine.choice import advice_on, choose
from certmatch_worker.engine.decoding import Decoded, decode
from certmatch_worker.engine.plan import Inputs, resolve
from certmatch_worker.engine.provenance import provenance_of
from certmatch_worker.engine.report import (
    add_exact_radii,
    add_failures,
    explain_empty_core,
    report,
    rounded_down,
)
from certmatch_worker.engine.sampling import Sampling
from certmatch_worker.engine.steps import OnBatch, Tally, evidence_of, unwatched
from certmatch_worker.engine.summary import summary_of
from certmatch_worker.engine.trust import add_confidence, add_trust
from certmatch_worker.engine.without_keypoints import TOO_FEW_POINTS, Detection, transfer
from certmatch_worker.seeds import seed_for
from certmatch_worker.settings import Settings


def run_job(
    request: JobRequest, loaded: LoadedModel, settings: Settings, on_batch: OnBatch = unwatched
) -> Result:
    run = Run(decode(request, loaded), loaded, settings)
    return run.result(run.sampling.alone(on_batch) if run.sampling else None)


class Run:
    """A job, resolved. `sampling` is None where points are carried over, which draws no samples."""

    def __init__(self, decoded: Decoded, loaded: LoadedModel, settings: Settings) -> None:
        request, sides, views = decoded.request, decoded.sides, decoded.views
        self.asked, self.loaded, self.views = request, loaded, views
        self.choice = choice = choose(loaded, request, views, (len(sides[0].points), len(sides[1].points)))
        if choice.scene:
            request = request.model_copy(update={"allow_unmatched": True})
            sides = advised_for_scene(sides[0]), advised_for_scene(sides[1])
        self.detection = (
            Detection.of(views, choice, settings.max_points) if request.a.keypoints is None else None
        )
        self.request, self.sides = (
            self.detection.filled_in(request, sides) if self.detection else (request, sides)
        )
        self.sampling: Sampling | None = None
        if self.request.b.keypoints is not None:
            a, b = (torch.tensor(side.points, device=choice.loaded.device) for side in self.sides)
            self.inputs, noise = Inputs(views, (a, b)), choice.loaded.model.description.noise
            limits = settings.batch_size, settings.memory_budget
            self.sampling = Sampling(
                resolve(self.request, self.inputs, choice.loaded.matcher, noise, *limits, choice.scene)
            )

    def fingerprint(self) -> list[float]:
        """Of the matcher on these images, and of any points that were detected. Another kind of processor
        may find others, and its samples must not be added to ours."""
        assert self.sampling and self.sampling.plan.prepared
        points = [figure for one in self.sides for figure in (len(one.points), float(one.points.sum()))]
        return [*points, *self.sampling.plan.prepared.fingerprint()]

    def result(self, tally: Tally | None) -> Result:
        request, choice = self.request, self.choice
        if tally is None:
            provenance = provenance_of(request, self.views, self.sides, choice.loaded, seed_for(request))
            result, doubt = transfer(request, self.views, self.sides[0], choice, provenance)
        else:
            result, doubt = self._matched(tally)
        if self.detection:
            self.detection.add_to(result)
        result.warnings += advice_on(choice, self.loaded, result)
        doubts = [one for one in (doubt, choice.scene.doubt if choice.scene else None) if one]
        if not doubts and isinstance(choice.scene, PreparedScene) and choice.scene.fit.is_mirrored:
            doubts = [MIRRORED]
        result.warnings += doubts
        if doubts and (choice.scene or doubt == TOO_FEW_POINTS) and MIRRORED not in doubts:
            explain_empty_core(result, doubts[-1])
        if choice.same_scene is not None:
            (result.same_scene,) = rounded_down(np.array([choice.same_scene]))
        guarantee = None if self.asked.lacks_keypoints else choice.loaded.model.description.guarantee
        add_trust(result, request, guarantee, is_explained=bool(doubts))
        result.summary = summary_of(result, doubts, is_scene=bool(choice.scene))
        return result

    def _matched(self, tally: Tally) -> tuple[Result, str | None]:
        """Also what is amiss with the images, if anything is."""
        assert self.sampling
        plan, loaded, inputs = self.sampling.plan, self.choice.loaded, self.inputs
        evidence = evidence_of(plan, tally)
        failed, drawn = tally["failed_selecting"] + evidence.failed, tally["selected"] + evidence.samples
        if failed and failed == drawn:
            raise ValueError(failure_notice(failed, drawn))
        provenance = provenance_of(self.request, self.views, self.sides, loaded, plan.seed)
        result = report(self.request, self.sides, plan, evidence, provenance, are_found=bool(self.detection))
        if failed:
            add_failures(result, failed, drawn)
        if min(map(len, inputs.points)) < 2:
            return result, TOO_FEW_POINTS
        add_exact_radii(result, plan, inputs, evidence.core)
        return result, add_confidence(result, plan, inputs, evidence.core, loaded.model)
