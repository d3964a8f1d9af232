"""Which models exist. Our own entries need no torch, so a worker can publish them before it loads."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from certmatch_models.catalogue.checkpoint import Description, file_hash, read_description
from certmatch_models.catalogue.default_noise import DefaultNoise

SHIPPED = Path(__file__).parents[1] / "weights"
DEFAULT_MODEL = "otgm"
MAX_POINTS = 512
ENTRY_POINT_GROUP = "certmatch.matchers"
CLASSIC_SOLVERS = ("rrwm", "ipfp", "sm")


@dataclass(frozen=True)
class Abilities:
    max_points: int = MAX_POINTS
    allow_unmatched: bool = False
    pixel_noise: bool = True


# These build an n*m x n*m matrix for each sample: 67 MB at 64 points a side.
QUADRATIC = Abilities(max_points=64)
ABILITIES = {
    **dict.fromkeys(("otgm", "transport"), Abilities(allow_unmatched=True)),
    **dict.fromkeys((*CLASSIC_SOLVERS, "gmn", "ngmv2", "asar"), QUADRATIC),
    **dict.fromkeys(("pca-gm", "common"), Abilities()),
    "cie-h": Abilities(max_points=128),  # it keeps a vector for every pair of points
}


@dataclass(frozen=True)
class Model:
    name: str
    description: Description
    abilities: Abilities
    checkpoint: Path | None = None
    weights_hash: str | None = None
    plug_in: Callable[[str], Any] | None = None

    @classmethod
    def untrained(cls, name: str) -> "Model":
        return cls(name, Description("dinov2-small", name), ABILITIES[name])

    @classmethod
    def from_checkpoint(cls, name: str, path: Path) -> "Model":
        description = read_description(path)
        if description.architecture not in ABILITIES:
            raise ValueError(f"{path} needs the architecture {description.architecture!r}; upgrade certmatch")
        return cls(name, description, ABILITIES[description.architecture], path, file_hash(path))

    @classmethod
    def from_plug_in(cls, name: str, reference: str) -> "Model":
        """`reference` is `module:name` of a class that takes a device; docs/matchers.md has the rest."""
        try:
            factory = pkgutil.resolve_name(reference)
        except Exception as error:
            raise ValueError(f"the matcher {name} cannot be imported from {reference}: {error!r}") from error
        abilities = Abilities(
            getattr(factory, "max_points", MAX_POINTS),
            getattr(factory, "allows_unmatched", False),
            hasattr(factory, "match_crops"),
        )
        description = Description(None, "plug-in", noise=getattr(factory, "noise", DefaultNoise()))
        return cls(name, description, abilities, plug_in=factory)


def catalogue(
    checkpoints: Mapping[str, Path] | None = None, plug_ins: Mapping[str, str] | None = None
) -> dict[str, Model]:
    """The built-in models, then the user's own checkpoints and matchers, by name."""
    paths = {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))} | dict(checkpoints or {})
    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    return (
        {name: Model.untrained(name) for name in ("transport", *CLASSIC_SOLVERS)}
        | {name: Model.from_checkpoint(name, path) for name, path in paths.items()}
        | {name: Model.from_plug_in(name, where) for name, where in {**installed, **(plug_ins or {})}.items()}
    )
