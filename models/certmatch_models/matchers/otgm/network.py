"""OTGM: encoder, denoising gates, and an unrolled transport whose step sizes are learned."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from certmatch_models.matchers.losses import info_nce, plan_loss
from certmatch_models.matchers.network import PROJECTION_SCALE, Graph, Solution, Trainable, Truth, cosines
from certmatch_models.matchers.otgm import handedness
from certmatch_models.matchers.otgm.alignment import TERM_DEGREES, Alignment
from certmatch_models.matchers.otgm.encoder import Encoder, relative_offsets
from certmatch_models.matchers.otgm.gates import Gates, expected_l0
from certmatch_models.matchers.otgm.schedule import (
    COST_SCALE,
    NEUTRAL_MISFIT,
    NEUTRAL_NODE_COST,
    RATE,
    StepWeights,
)
from certmatch_models.matchers.transport import GromovCost, anchor_stride, distances, transport

TRANSPORT_DISTANCE_WEIGHT = 0.1
SAME_SCENE_CONTRAST_WEIGHT = 0.3  # of InfoNCE on a warped copy, where it is 1 between two objects
FIRST_LOG_PRECISION = (1, 4, 6)  # of the alignment's prior, before any training
LENGTH_GUARD = 0.01  # added to an edge's squared length, so that its direction is defined

SidedCost = Callable[[int, Tensor, list[Tensor]], Tensor]
"""A step, its plan and its other costs, each (batch, n, m), to the cost of handedness."""


@dataclass(frozen=True)
class OtgmSettings:
    taps: int = 1  # how many of the backbone's layers the head reads, deepest first
    width: int = 64
    message_width: int = 24
    graph_layers: int = 2
    edge_channels: int = 3
    head_share: float = 0.4  # the learned embedding's part of each similarity; raw features give the rest
    node_share: float = 0.8  # the method's lambda, from which the learned step sizes start
    transport_steps: int = 6
    partial_steps: int = 12  # strays take longer to shake out
    sweeps: int = 3
    gromov: bool = True
    denoising: bool = True
    alignment: bool = True
    handedness: bool = False
    unmatched_bias: float = -0.35  # at inference; the higher, the fewer pairs partial matching keeps
    dropout: float = 0.2
    head_dropout: float = 0.5  # training pairs solved without the head, as if of a class it never saw
    matching_share: float = 0.9  # OTGM's beta; the rest of the loss is the gates' L0
    anchor_weight: float = 10.0  # holds the head's similarities near the backbone's


class Otgm(Trainable):
    Settings = OtgmSettings
    heeds_padding = is_quick = True

    def __init__(self, widths: tuple[int, ...], settings: OtgmSettings) -> None:
        super().__init__(widths, settings)
        self.raw_width = widths[-1]
        self.read_width = sum(widths[-settings.taps :])
        self.input = nn.Linear(self.read_width, settings.width)
        self.encoder = Encoder(settings.width, settings.message_width, settings.graph_layers)
        self.gates = Gates(settings.width)
        self.edges = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, settings.edge_channels))
        self.schedule = nn.Parameter(torch.zeros(settings.transport_steps, len(StepWeights._fields)))
        self.partial_schedule = nn.Parameter(torch.zeros(settings.partial_steps, len(StepWeights._fields)))
        self.log_precision = nn.Parameter(torch.zeros(len(FIRST_LOG_PRECISION)))
        self.handedness = handedness.Handedness() if settings.handedness else None

    def project(self, features: Tensor) -> tuple[Tensor, ...]:
        read = features[..., -self.read_width :]
        if self.training:  # whole channels of a view are dropped
            read = read * functional.dropout(torch.ones_like(read[:, :1]), self.settings.dropout)
        return features[..., -self.raw_width :], self.input(read) * PROJECTION_SCALE

    def forward_partial(self, a: Graph, b: Graph) -> Solution:
        return self(a, b, partial=True)

    def forward(self, a: Graph, b: Graph, partial: bool = False) -> Solution:
        settings = self.settings
        raw = cosines(a.features[0], b.features[0])
        (nodes_a, edges_a), (nodes_b, edges_b) = self._encode(a, raw[0]), self._encode(b, raw[1])
        blocks = (nodes_a, nodes_a), (nodes_b, nodes_b), (nodes_a, nodes_b)
        learned = [rows @ columns.mT for rows, columns in blocks]
        share = torch.full_like(raw[2][:, :1, :1], settings.head_share)
        if self.training:
            share = share * (torch.rand_like(share) >= settings.head_dropout)
        similarities = [first.lerp(second, share) for first, second in zip(raw, learned, strict=True)]
        terms = {"head_similarity": learned[2], "raw_similarity": raw[2]}
        sided = self._sided_cost(a, b, similarities, raw[2])
        if settings.denoising:
            sampled = [self.gates(*block, s) for block, s in zip(blocks, similarities, strict=True)]
            similarities = [s * gates for s, (gates, _) in zip(similarities, sampled, strict=True)]
            terms |= {"gates_a": sampled[0][0], "gates_b": sampled[1][0], "gates_across": sampled[2][0]}
            if self.training:
                terms["l0"] = torch.stack([expected_l0(logits) for _, logits in sampled]).mean()
        within_a, within_b, across = similarities
        structure = GromovCost(
            torch.cat([within_a[..., None], edges_a], dim=3),
            torch.cat([within_b[..., None], edges_b], dim=3),
            stride=anchor_stride(across.shape[1]),
        )
        log_plan = self._transport(a, b, 1 - across, structure, sided, partial)
        if self.training:
            plan = log_plan[:, : across.shape[1], : across.shape[2]].detach().exp()
            edge_cost = GromovCost(within_a[..., None], within_b[..., None])(plan) * settings.gromov
            cost = edge_cost.lerp(1 - across, settings.node_share)
            terms["transport_distance"] = (plan * cost).sum(dim=2).mean()
        return Solution(log_plan, terms)

    def loss(self, a: Graph, b: Graph, truth: Truth) -> tuple[Tensor, Solution]:
        """OTGM's Eq. 4, 8 and 11, with the plan's likelihood, which holds the useful gates open."""
        solution, settings = self(a, b, truth.partial), self.settings
        terms = solution.terms
        drift = (terms["head_similarity"] - terms["raw_similarity"]).square().mean()
        contrast_weight = SAME_SCENE_CONTRAST_WEIGHT if truth.same_scene else 1
        matching = (
            plan_loss(solution.log_plan, truth)
            + info_nce(terms["head_similarity"], truth.shared) * contrast_weight
            + TRANSPORT_DISTANCE_WEIGHT * terms["transport_distance"]
            + settings.anchor_weight * drift
        )
        denoising = terms.get("l0", 0)
        return settings.matching_share * matching + (1 - settings.matching_share) * denoising, solution

    def precision(self) -> Tensor:
        """The alignment's prior on each of its terms (6,). It copies no constant to the device."""
        logs = [self.log_precision[degree] * RATE + FIRST_LOG_PRECISION[degree] for degree in TERM_DEGREES]
        return torch.stack(logs).exp()

    def _encode(self, graph: Graph, raw_similarity: Tensor) -> tuple[Tensor, Tensor]:
        """Node embeddings (batch, n, width), and edge descriptors (batch, n, n, edge_channels).

        Edges see geometry and raw similarity but no embedding, so what they learn holds for any class:
        that two look-alike points keep their left-right order, for one.
        """
        dx, dy = relative_offsets(graph.points, graph.real)
        real = graph.real
        adjacency = None if real is None else real - real.diag()
        nodes = self.encoder(graph.features[1], dx, dy, self.settings.dropout * self.training, adjacency)
        length = (dx * dx + dy * dy + LENGTH_GUARD).sqrt()
        # Each is brought to about zero mean and unit spread.
        described = [dx / length, dy / length, dx, dy, length - 1, raw_similarity * 4 - 2]
        return nodes, self.edges(torch.stack(described, dim=3))

    def _sided_cost(self, a: Graph, b: Graph, similarities: list[Tensor], raw: Tensor) -> SidedCost | None:
        module, (within_a, within_b, across) = self.handedness, similarities
        if module is None or max(across.shape[1:]) > handedness.MOST_POINTS:
            return None
        of_a, of_b = (
            module.directions(a.points, within_a, a.real),
            module.directions(b.points, within_b, b.real),
        )
        alike = [across * 4 - 2, raw * 4 - 2]
        return lambda step, plan, costs: module(step, of_a, of_b, plan, [*alike, plan * 2, *costs])

    def _transport(
        self,
        a: Graph,
        b: Graph,
        node_cost: Tensor,
        structure: GromovCost,
        sided: SidedCost | None,
        partial: bool,
    ) -> Tensor:
        settings = self.settings
        layout = GromovCost(
            distances(a.points)[..., None], distances(b.points)[..., None], True, structure.stride
        )
        alignment = Alignment(a.points, b.points, self.precision(), a.real)
        fit, nothing = alignment.first_fit(), torch.zeros_like(node_cost)
        schedule = (self.partial_schedule if partial else self.schedule) * RATE

        def cost_at(step: int, plan: Tensor) -> Tensor:
            nonlocal fit
            weights = StepWeights(*schedule[step])
            cost = COST_SCALE * settings.node_share * weights.node.exp() * (node_cost - NEUTRAL_NODE_COST)
            unlike = stretched = astray = nothing
            if settings.gromov:
                unlike, stretched = structure(plan), layout(plan)
                edge_cost = weights.structure.exp() * unlike + weights.layout.exp() * stretched
                cost = cost + COST_SCALE * (1 - settings.node_share) * edge_cost
            if settings.alignment and step > 0:
                misfit, fit = alignment.refit(plan, fit)
                astray = misfit - NEUTRAL_MISFIT
                cost = cost + weights.alignment_weight(fit.log_spread) * astray
            if sided and step in handedness.STEPS:
                cost = cost + sided(step, plan, [unlike, stretched * 2, astray])
            if not partial:
                return cost
            return weights.priced(cost, plan) + (0 if self.training else settings.unmatched_bias)

        real = None if a.real is None or b.real is None else (a.real, b.real)
        return transport(cost_at, node_cost, len(schedule), settings.sweeps, partial, real)
