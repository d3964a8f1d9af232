"""One request to one result. The embedded worker, Celery and the command line all come through here."""

import hashlib
import json
from collections.abc import Callable
from importlib.metadata import version

import torch

from certmatch.checks import CheckedSide, check_side
from certmatch.images import decode_image
from certmatch.request import JobRequest, Side
from certmatch.result import InputRecord, Provenance, Result
from certmatch_models.catalogue.entries import Model
from certmatch_models.certify.noise import PointNoise
from certmatch_models.certify.samplers import (
    MEMORY_BUDGET,
    keypoint_sampler,
    pixel_sampler,
    valid_or_unmatched,
)
from certmatch_models.certify.smoothing import Smoothing, certify
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import Loader
from certmatch_models.matchers.protocol import Matcher, PixelMatcher
from certmatch_worker.engine.advice import crowding_warnings
from certmatch_worker.engine.report import certified_report, plain_report
from certmatch_worker.engine.rulers import KeypointRuler, PixelRuler, Ruler
from certmatch_worker.settings import Settings


class Engine:
    """The loaded models of one worker."""

    def __init__(self, models: dict[str, Model], settings: Settings) -> None:
        if settings.threads:
            torch.set_num_threads(settings.threads)
        self.models, self.settings = models, settings
        self.loader = Loader(settings.device, settings.weights_dir)
        self.device = torch.device(self.loader.device)
        self.matchers: dict[str, Matcher] = {
            name: self.loader.matcher(model) for name, model in models.items()
        }

    def run_job(self, request: JobRequest, on_batch: Callable[[int], None] = lambda done: None) -> Result:
        """`request` has its model and seed filled in. `on_batch` gets the samples done, and may raise."""
        assert request.model is not None and request.seed is not None
        model, matcher = self.models[request.model], self.matchers[request.model]
        (view_a, side_a), (view_b, side_b) = _opened(request.a, "a"), _opened(request.b, "b")
        views, sides = (view_a, view_b), (side_a, side_b)
        points = (
            torch.tensor(side_a.points, device=self.device),
            torch.tensor(side_b.points, device=self.device),
        )
        provenance = self._provenance(request, model, views, sides)

        if not request.samples:
            answer = matcher.prepare(*views, request.allow_unmatched)(points[0][None], points[1][None])
            partners = valid_or_unmatched(answer, 1, len(points[0]), len(points[1]))[0]
            return plain_report(request, sides, partners.cpu().numpy(), provenance)

        ruler = _ruler(request, model, matcher, views, sides)
        if isinstance(ruler, KeypointRuler):
            match = matcher.prepare(*views, request.allow_unmatched)
            sampler = keypoint_sampler(match, points, ruler.noises, request.seed)
        else:
            assert isinstance(matcher, PixelMatcher)
            sampler = pixel_sampler(
                matcher, views, points, ruler.sigma, request.seed, request.allow_unmatched
            )
        target = request.target_radius / ruler.radii(1).joint if request.target_radius else None
        smoothing = Smoothing(
            request.samples,
            request.selection,
            request.alpha,
            request.similarity,
            request.allow_unmatched,
            target,
        )
        budget = self.settings.memory_budget or MEMORY_BUDGET.get(self.device.type, MEMORY_BUDGET["cpu"])
        evidence = certify(
            sampler, smoothing, self.settings.batch_size or sampler.batch_size(budget), on_batch
        )

        result = certified_report(request, sides, evidence, ruler, provenance)
        if isinstance(ruler, KeypointRuler):
            result.warnings += crowding_warnings(sides, ruler.noises)
        return result

    def device_works(self) -> bool:
        try:
            return bool(torch.ones(1, device=self.device).item())
        except RuntimeError:
            return False

    def _provenance(
        self,
        request: JobRequest,
        model: Model,
        views: tuple[View, View],
        sides: tuple[CheckedSide, CheckedSide],
    ) -> Provenance:
        a, b = (
            InputRecord(
                image_sha256=hashlib.sha256(sent.image).hexdigest(),
                keypoints_sha256=hashlib.sha256(json.dumps(sent.keypoints).encode()).hexdigest(),
                size=view.image.size,
                box=side.box,
                points=len(side.points),
            )
            for sent, view, side in zip((request.a, request.b), views, sides, strict=True)
        )
        backbone = self.loader.backbones.get(model.description.backbone or "")
        return Provenance(
            model=model.name,
            weights_sha256=model.weights_hash,
            backbone=backbone.name if backbone else None,
            backbone_sha256=backbone.weights_hash if backbone else None,
            seed=request.seed,
            allow_unmatched=request.allow_unmatched,
            device=self.device.type,
            version=version("certmatch-service"),
            a=a,
            b=b,
        )


def _opened(side: Side, name: str) -> tuple[View, CheckedSide]:
    image = decode_image(side.image, f"{name}.image")
    checked = check_side(side, image.size, name)
    return View(image, checked.box), checked


def _ruler(
    request: JobRequest,
    model: Model,
    matcher: Matcher,
    views: tuple[View, View],
    sides: tuple[CheckedSide, CheckedSide],
) -> Ruler:
    """Noise comes from the request, the model, the box and the point count: never from where points lie."""
    asked, default = request.noise, model.description.noise
    sigmas = asked.sigma if isinstance(asked.sigma, tuple) else (asked.sigma, asked.sigma)
    if asked.on == "pixels":
        assert isinstance(matcher, PixelMatcher)
        return PixelRuler(sigmas[0] or default.pixel_sigma, matcher.crop_size)
    correlation = default.correlation if asked.correlation is None else asked.correlation
    most = max(len(side.points) for side in sides)
    a, b = (
        PointNoise(sigma or default.sigma(most, view.extent), correlation, len(side.points))
        for sigma, view, side in zip(sigmas, views, sides, strict=True)
    )
    return KeypointRuler((a, b), request.seed or 0)
