"""The configured models. Each is read and loaded on its own, so that one that fails, fails alone.

Reading a built-in model needs no torch, so a worker can publish its models before it loads them.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from certmatch.result import FailedModel, ModelInfo, ModelLimits, ModelList, ModelNoise
from certmatch_models.catalogue.entries import Abilities, Model, catalogue
from certmatch_worker import RELEASE
from certmatch_worker.settings import Settings

if TYPE_CHECKING:
    from certmatch_models.matchers.loading import LoadedModel, Loader
    from certmatch_worker.engine.templates import LatestFits

LONGEST_CAUSE = 500


class ModelFailed(ValueError):
    """With `waiting`, the fault is the machine's and may pass: no hub, no memory, or no device."""

    def __init__(self, failure: FailedModel, waiting: bool) -> None:
        super().__init__(str(failure))
        self.notice, self.waiting = failure.as_notice(), waiting


class ModelRegistry:
    def __init__(self, settings: Settings, cache_dir: Path | None = None, warms_up: bool = False) -> None:
        """With `warms_up`, loading takes longer so that no job waits for a compilation."""
        self.settings, self.cache_dir, self.warms_up = settings, cache_dir, warms_up
        self.entries = catalogue(settings.models, settings.matchers)
        self.loaded: dict[str, LoadedModel] = {}
        self._read: dict[str, tuple[Model, ModelInfo]] = {}
        self._failures: dict[str, FailedModel] = {}

    @cached_property
    def fits(self) -> "LatestFits":
        from certmatch_worker.engine.templates import LatestFits

        return LatestFits()

    @cached_property
    def loader(self) -> "Loader":
        from certmatch_models.matchers.loading import Loader

        settings = self.settings
        return Loader(
            settings.device,
            settings.weights_dir,
            self.cache_dir,
            settings.backbone_hashes,
            settings.precision,
        )

    def read(self, name: str) -> Model:
        """Raises ModelFailed. A model that failed is read anew at the next call."""
        if name not in self._read:
            with self._failing_alone(name):
                model = self.entries[name].read()
                self._read[name] = model, _info(self.entries[name].offered_as(model), self.settings)
        return self._read[name][0]

    def load(self, name: str) -> "LoadedModel":
        """Raises ModelFailed. A model that failed is tried again at the next call."""
        if name not in self.loaded:
            model = self.read(name)
            with self._failing_alone(name):
                loaded = self.loader.load(model)
                if self.warms_up:
                    _warm_up(loaded)
                if model.plug_in and not loaded.takes_crops:  # which only an instance can tell
                    self._read[name][1].noise.pixel_sigma = None
                self.loaded[name] = loaded
            self._failures.pop(name, None)
        return self.loaded[name]

    def abilities(self, name: str) -> Abilities:
        return self.entries[name].offered_as(self.read(name)).abilities

    def mark_failed(self, name: str, cause: str, waiting: bool = False) -> ModelFailed:
        self._failures[name] = FailedModel(name=name, error=cause[:LONGEST_CAUSE])
        if not waiting:
            self._read.pop(name, None)
        return ModelFailed(self._failures[name], waiting)

    def offered(self) -> ModelList:
        """Of the models read so far."""
        models = [self._read[name][1] for name in self.entries if name in self._read]
        return ModelList(models=models, failed=list(self._failures.values()))

    def identities(self) -> dict[str, str]:
        """Of the plug-ins that are loaded, a hash of where each comes from and of what it says it is."""
        return {
            name: hashlib.sha256(
                repr((reference, getattr(one.matcher, "identity", None))).encode()
            ).hexdigest()
            for name, one in self.loaded.copy().items()
            if (reference := self.entries[name].plug_in)
        }

    @contextmanager
    def _failing_alone(self, name: str) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            is_plug_in = self.entries[name].plug_in is not None
            if not (is_plug_in or isinstance(error, Exception)):
                raise
            cause = str(error) if isinstance(error, ValueError | OSError) else repr(error)
            # A fault in a model's own files is a ValueError; our loading's other faults are the machine's.
            passing = type(error).__name__.endswith("MemoryError") or not (
                is_plug_in or isinstance(error, ValueError)
            )
            raise self.mark_failed(name, cause, waiting=passing) from error


def _warm_up(loaded: "LoadedModel") -> None:
    from certmatch_models.certify.noise import MANY_NUMBERS, Stage, Stream

    loaded.warm_up()
    Stream(0, Stage.COUNT, 0, (MANY_NUMBERS,), loaded.device).take(0, 1)  # the noise has a kernel too


def _info(model: Model, settings: Settings) -> ModelInfo:
    """The model's entry in /v1/models, against which requests are checked."""
    noise, abilities = model.description.noise, model.abilities
    return ModelInfo(
        name=model.name,
        default=model.name == settings.default_model,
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
            keypoints_optional=abilities.keypoints_optional,
            max_error=abilities.max_error,
        ),
        crop_size=model.crop_size,
        version=RELEASE,
    )
