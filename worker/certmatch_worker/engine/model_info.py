from certmatch.result import ModelInfo, ModelLimits, ModelNoise
from certmatch_models.catalogue.entries import Model
from certmatch_worker.settings import Settings


def describe(model: Model, settings: Settings) -> ModelInfo:
    """The model's entry in /v1/models, against which requests are checked."""
    noise, abilities = model.description.noise, model.abilities
    return ModelInfo(
        name=model.name,
        backbone=model.description.backbone,
        weights_sha256=model.weights_hash,
        noise=ModelNoise(
            sigma=noise.sigma(10),
            sigma_by_count=dict(zip(noise.counts, noise.sigmas, strict=True)),
            correlation=noise.correlation,
            pixel_sigma=noise.pixel_sigma if abilities.pixel_noise else None,
        ),
        limits=ModelLimits(
            max_points=min(abilities.max_points, settings.max_points),
            allow_unmatched=abilities.allow_unmatched,
        ),
    )
