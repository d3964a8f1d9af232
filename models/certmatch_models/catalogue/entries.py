"""Which models exist. Our own entries need no torch, so a worker can publish them before it loads."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE, backbone_spec
from certmatch_models.catalogue.checkpoint import BACKBONE_HASH, Description, file_hash, read_description
from certmatch_models.catalogue.default_noise import DefaultNoise

SHIPPED = Path(__file__).parents[1] / "weights"
OBJECT_MODEL, DENSE_MODEL, SCENE_MODEL, AUTO = "otgm", "dense", "scene", "auto"
TRANSFER_WEIGHTS = SHIPPED / "transfer.safetensors"  # no model itself: otgm transfers points with it
DEFORMABLE_WEIGHTS = SHIPPED / "deformable.safetensors"  # likewise: they judge a deformable warp
MAX_POINTS, MAX_SCENE_POINTS = 512, 10_000
DETECTED_POINTS = 2000  # at most, on each image that comes without any
ENTRY_POINT_GROUP = "certmatch.matchers"
CLASSIC_SOLVERS = ("rrwm", "ipfp", "sm")
# The first four have no weights, and their checkpoints hold only their confidence.
BUILT_IN = ("transport", *CLASSIC_SOLVERS, "otgm-willow", OBJECT_MODEL, DENSE_MODEL, SCENE_MODEL)


@dataclass(frozen=True)
class Cost:
    """Of one sample on one CPU core: measured at `points` a side, and growing as (n x m) ** `power`."""

    seconds: float
    points: int
    power: float

    @property
    def seconds_a_pair(self) -> float:
        return self.seconds / self.points ** (2 * self.power)


@dataclass(frozen=True)
class Abilities:
    max_points: int = MAX_POINTS
    allow_unmatched: bool = False
    pixel_noise: bool = True
    keypoints_optional: bool = False  # it transfers points from a to b, and finds its own
    cost: Cost | None = None
    max_error: bool = False  # it can prove its matches for a stated error


QUADRATIC_POINTS = 64  # for those that build an n*m x n*m matrix for each sample, which is then 67 MB
ABILITIES = {
    "scene": Abilities(
        MAX_SCENE_POINTS,
        allow_unmatched=True,
        pixel_noise=False,
        keypoints_optional=True,
        cost=Cost(0.015, 10_000, 0.6),
        max_error=True,
    ),
    "dense": Abilities(pixel_noise=False, cost=Cost(0.01, 512, 0.7), max_error=True),
    "otgm": Abilities(allow_unmatched=True, keypoints_optional=True, cost=Cost(0.1, 512, 1)),
    "transport": Abilities(allow_unmatched=True, cost=Cost(0.18, 512, 1.1)),
    "rrwm": Abilities(QUADRATIC_POINTS, cost=Cost(1.6, 64, 2.2)),
    **dict.fromkeys(("ipfp", "sm"), Abilities(QUADRATIC_POINTS, cost=Cost(0.9, 64, 2.9))),
    "gmn": Abilities(QUADRATIC_POINTS, cost=Cost(0.25, 64, 2)),
    **dict.fromkeys(("ngmv2", "asar"), Abilities(QUADRATIC_POINTS, cost=Cost(1, 64, 1.6))),
    **dict.fromkeys(("pca-gm", "common"), Abilities(cost=Cost(0.045, 512, 0.8))),
    "cie-h": Abilities(128, cost=Cost(0.011, 128, 0.6)),  # it keeps a vector for every pair of points
}


@dataclass(frozen=True)
class Model:
    name: str
    description: Description
    abilities: Abilities
    checkpoint: Path | None = None
    weights_hash: str | None = None
    plug_in: Callable[[str], Any] | None = None

    @property
    def is_shipped(self) -> bool:
        return self.checkpoint is not None and self.checkpoint.parent == SHIPPED

    @property
    def crop_size(self) -> int | None:
        if self.plug_in:
            size = getattr(self.plug_in, "crop_size", None)
            return size if isinstance(size, int) else None  # a property is known only to an instance
        backbone = backbone_spec(self.description.backbone or DEFAULT_BACKBONE)
        return self.description.preprocessing.crop_size or backbone.crop_size

    def backbone_hash(self, stated: Mapping[str, str]) -> str | None:
        """Of the backbone file that it was made for: its own record, or the operator's word, or the pin."""
        name = self.description.backbone or DEFAULT_BACKBONE
        pin, trusted = backbone_spec(name).pin, None if self.is_shipped else stated.get(name)
        return self.description.training.get(BACKBONE_HASH) or trusted or (pin.file_hash if pin else None)

    @classmethod
    def from_checkpoint(cls, name: str, path: Path) -> "Model":
        # The hash comes first, so that loading notices a file that changes at any time after.
        weights_hash, description = file_hash(path), read_description(path)
        if description.architecture not in ABILITIES:
            raise ValueError(f"{path} needs the architecture {description.architecture!r}; upgrade certmatch")
        abilities = ABILITIES[description.architecture]
        if description.backbone not in (None, DEFAULT_BACKBONE):  # the transfer model was trained on no other
            abilities = replace(abilities, keypoints_optional=False)
        return cls(name, description, abilities, path, weights_hash)

    @classmethod
    def from_plug_in(cls, name: str, reference: str) -> "Model":
        """`reference` is `module:name` of a class that takes a device; docs/matchers.md has the rest."""
        try:
            factory = pkgutil.resolve_name(reference)
        except (Exception, SystemExit) as error:
            raise ValueError(f"the matcher {name} cannot be imported from {reference}: {error!r}") from error
        abilities = Abilities(
            getattr(factory, "max_points", MAX_POINTS),
            getattr(factory, "allows_unmatched", False),
            hasattr(factory, "match_crops"),
        )
        description = Description(None, "plug-in", noise=getattr(factory, "noise", DefaultNoise()))
        return cls(name, description, abilities, plug_in=factory)


@dataclass(frozen=True)
class Entry:
    """A model's name and where it comes from. Nothing is read or imported until `read`."""

    name: str
    checkpoint: Path | None = None
    plug_in: str | None = None

    @property
    def is_built_in(self) -> bool:
        return self.checkpoint is not None and self.checkpoint.parent == SHIPPED

    def read(self) -> Model:
        name = OBJECT_MODEL if self.name == AUTO else self.name
        if self.checkpoint:
            return Model.from_checkpoint(name, self.checkpoint)
        return Model.from_plug_in(name, self.plug_in or "")

    def offered_as(self, model: Model) -> Model:
        """What callers are told of it. `auto` loads as `otgm`, and offers what any of its choices can do."""
        if self.name != AUTO:
            return model
        abilities = replace(ABILITIES[SCENE_MODEL], pixel_noise=model.abilities.pixel_noise)
        return replace(model, name=AUTO, abilities=abilities, weights_hash=None)


@cache
def shipped(name: str) -> Model:
    """Ours, even where a user's model has taken its name."""
    return Entry(name, SHIPPED / f"{name}.safetensors").read()


def catalogue(
    checkpoints: Mapping[str, Path] | None = None, plug_ins: Mapping[str, str] | None = None
) -> dict[str, Entry]:
    """The built-in models, then the user's own checkpoints and matchers, by name."""
    paths = {name: SHIPPED / f"{name}.safetensors" for name in BUILT_IN} | dict(checkpoints or {})
    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    entries = {name: Entry(name, checkpoint=path) for name, path in paths.items()} | {
        name: Entry(name, plug_in=where) for name, where in {**installed, **(plug_ins or {})}.items()
    }
    return entries | {AUTO: replace(entries[OBJECT_MODEL], name=AUTO)}
