"""What `train`, `calibrate`, `evaluate` and `audit` share."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from certmatch.request import Noise, Options
from certmatch_app.training.certifiers import certifier_of
from certmatch_models.catalogue.entries import Model
from certmatch_models.matchers.loading import LoadedModel
from certmatch_models.matchers.scene.matcher import SceneMatcher
from certmatch_models.training.datasets.instances import Pair
from certmatch_models.training.datasets.layouts import read_dataset
from certmatch_models.training.datasets.protocols import balanced_pairs
from certmatch_models.training.evaluation.scores import CertifiedPair, certify_pairs
from certmatch_worker.engine.registry import ModelRegistry
from certmatch_worker.own_process import limit_threads
from certmatch_worker.settings import Settings


def caching_registry() -> ModelRegistry:
    """Frozen features are kept on disk, so that a second run over the same images is quick."""
    settings = Settings()
    limit_threads(settings)
    return ModelRegistry(settings, settings.cache_dir / "features")


def load_model(name: str, registry: ModelRegistry | None = None, or_scene: bool = False) -> LoadedModel:
    """By its name, or by its checkpoint's path. On labelled objects, `auto` is its model for objects."""
    registry = registry or caching_registry()
    if name in registry.entries:
        loaded = registry.load(name)
    elif Path(name).is_file():
        loaded = registry.loader.load(Model.from_checkpoint(Path(name).stem, Path(name)))
    else:
        raise ValueError(f"{name} is neither a checkpoint nor one of {', '.join(registry.entries)}")
    if isinstance(loaded.matcher, SceneMatcher) and not or_scene:
        raise ValueError(f"{name} matches views of one scene, and this command works on labelled objects")
    return loaded


def check_out(path: Path) -> None:
    """Before the work, so that none is lost."""
    if not path.parent.is_dir() or path.is_dir():
        raise ValueError(f"{path} must be a file in a folder that exists")


def settings_from(arguments: Namespace, *defaults: Any) -> list[Any]:
    """Each of those dataclasses, with what --steps, --seed and --set change."""
    chosen = {"seed": arguments.seed} | ({"steps": arguments.steps} if arguments.steps else {})
    chosen |= dict(item.partition("=")[::2] for item in arguments.set)
    known = [name for one in defaults for name in asdict(one)]
    if unknown := [name for name in chosen if name not in known]:
        raise ValueError(f"unknown setting {', '.join(unknown)}; there are {', '.join(known)}")
    return [
        TypeAdapter(type(one)).validate_python(
            {name: chosen.get(name, old) for name, old in asdict(one).items()}
        )
        for one in defaults
    ]


def certify_sample(
    arguments: Namespace, loaded: LoadedModel, views: list[Pair] | None = None
) -> list[CertifiedPair]:
    """Of pairs of objects from --data, or of those `views` of scenes."""
    flags = {name: getattr(arguments, name) for name in ("samples", "similarity", "alpha", "seed")}
    noise = Noise(sigma=arguments.sigma, correlation=arguments.correlation)
    options = Options(noise=noise, allow_unmatched=bool(views), **flags)
    pairs = views or balanced_pairs(
        list(map(read_dataset, arguments.data)), arguments.split, arguments.pairs, arguments.seed
    )
    return certify_pairs(certifier_of(loaded.matcher, loaded.model.description.noise), pairs, options)
