"""What our networks share: node features in, a transport plan out."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

PROJECTION_SCALE = 0.5  # of a head's first layer, on backbone features


@dataclass(frozen=True)
class Graph:
    """One side of a batch: `Network.project`'s outputs (batch, n, width) at points (batch, n, 2) of the
    unit box."""

    features: tuple[Tensor, ...]
    points: Tensor
    real: Tensor | None = None  # (n,): 1 for a point and 0 for padding, where there is any

    def __getitem__(self, samples: slice) -> "Graph":
        return Graph(tuple(one[samples] for one in self.features), self.points[samples], self.real)


@dataclass(frozen=True)
class Solution:
    """`log_plan` is (batch, n, m), with any dummy row and column last. The rest serves training."""

    log_plan: Tensor
    terms: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Truth:
    """Of a training batch: the first `shared` points correspond in order. With `partial`, both sides also
    hold strays; with `same_scene`, one image is a warped copy of the other."""

    shared: int
    partial: bool = False
    same_scene: bool = False


class Network(nn.Module):
    differentiable = True
    read_width = 0  # how many of the last channels `project` reads; 0 for all
    heeds_padding = False  # whether `Graph.real` is respected
    is_quick = False  # whether a batch that fits the memory budget takes well under a second

    def project(self, features: Tensor) -> tuple[Tensor, ...]:
        """Linear maps of backbone features (..., channels). They commute with the lookup, so a pair's
        two feature maps are projected once, not every sample's points."""
        raise NotImplementedError

    def forward(self, a: Graph, b: Graph) -> Solution:
        """A plan that matches all of `a`, which has no more points than `b`."""
        raise NotImplementedError

    def forward_partial(self, a: Graph, b: Graph) -> Solution:
        """A plan in which points of both sides may go without a partner. Not every network has one."""
        raise NotImplementedError


class Trainable(Network):
    """`widths` are the channel counts of the backbone's layers; `settings` is a `Settings` dataclass."""

    Settings: ClassVar[Any]

    def __init__(self, widths: tuple[int, ...], settings: Any) -> None:
        super().__init__()
        self.settings = settings

    def loss(self, a: Graph, b: Graph, truth: Truth) -> tuple[Tensor, Solution]:
        """The matcher's own loss, to which training adds the output-similarity term."""
        raise NotImplementedError


def cosines(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Features (batch, n, width) and (batch, m, width) to the cosines within a, within b, and across."""
    within_a, within_b, across = a @ a.mT, b @ b.mT, a @ b.mT
    # Scaling the small products is cheaper than scaling the wide features.
    unit_a, unit_b = ((gram.diagonal(dim1=1, dim2=2) + 1e-12).rsqrt() for gram in (within_a, within_b))
    return (
        within_a * unit_a[:, :, None] * unit_a[:, None],
        within_b * unit_b[:, :, None] * unit_b[:, None],
        across * unit_a[:, :, None] * unit_b[:, None],
    )
