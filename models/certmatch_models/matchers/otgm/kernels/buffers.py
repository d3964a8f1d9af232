"""What the kernels read and write. `n` and `m` count a's and b's points, and every last axis is padded.

A side's edges are stored by target and then by origin, so that a plan can multiply them as they lie.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from certmatch_models.devices.simd import WIDTH, Array, padded, padded_copy, zeros
from certmatch_models.matchers.otgm import gates, handedness
from certmatch_models.matchers.otgm.alignment import TERM_DEGREES
from certmatch_models.matchers.otgm.encoder import KNOTS
from certmatch_models.matchers.otgm.network import Otgm
from certmatch_models.matchers.otgm.schedule import RATE
from certmatch_models.matchers.transport import anchor_stride

EDGE_CHANNELS = 3
STRUCTURE_CHANNELS = 1 + EDGE_CHANNELS  # the gated similarity comes first
SPLINES, TERMS = KNOTS**2, len(TERM_DEGREES)
NEIGHBOURHOODS = len(handedness.FIRST_NEIGHBOURHOODS)
HINTS, ANSWERS = handedness.HINTS, 4 * NEIGHBOURHOODS


class NodeWeights(NamedTuple):
    """A linear layer is (inputs + 1, outputs), with its bias as the last row."""

    messages: Array  # a layer for each convolution
    kernels: Array  # likewise
    head: Array  # two layers
    gate: Array  # a layer


class PairWeights(NamedTuple):
    head_share: float
    gate: Array  # (3, hidden): the similarity's weights, the output's, and the bias
    edges_in: Array  # a linear layer
    edges_out: Array  # likewise
    neighbourhoods: Array  # (NEIGHBOURHOODS, 3)


class StepSettings(NamedTuple):
    schedule: Array  # (steps, the fields of StepWeights)
    node_share: float
    sweeps: int
    partial: bool
    unmatched_bias: float
    precision: Array  # (TERMS,)
    sided_hidden: Array  # (hidden, HINTS + ANSWERS + 1)
    sided_output: Array  # (hidden,)
    sided_direct: Array  # (the steps that pay for it, ANSWERS)


class Weights(NamedTuple):
    nodes: NodeWeights
    pairs: PairWeights
    steps: StepSettings


def can_fuse(network: nn.Module) -> bool:
    """An OTGM with a part left out or reshaped runs on torch."""
    if type(network) is not Otgm:
        return False
    settings = network.settings
    is_whole = settings.gromov and settings.denoising and settings.alignment and settings.graph_layers > 0
    return bool(is_whole and settings.edge_channels == EDGE_CHANNELS and settings.width % WIDTH == 0)


def weights_of(network: Otgm, partial: bool) -> Weights:
    def layer(linear: nn.Module) -> Tensor:
        assert isinstance(linear, nn.Linear)
        return torch.cat([linear.weight.T, linear.bias[None]])

    def layers(linears: list) -> Array:
        return padded_copy(torch.stack([layer(one) for one in linears]))

    def plain(values: Tensor) -> Array:
        return np.array(values.numpy(), np.float32, order="C")

    settings, encoder, gate = network.settings, network.encoder, network.gates
    sided = network.handedness or handedness.Handedness().requires_grad_(False)
    return Weights(
        NodeWeights(
            layers([one.message for one in encoder.convolutions]),
            layers([one.kernels for one in encoder.convolutions]),
            layers(list(encoder.head)[::2]),
            padded_copy(layer(gate.node)),
        ),
        PairWeights(
            float(settings.head_share),
            plain(torch.stack([gate.similarity, gate.output, gate.bias.expand(gates.HIDDEN)])),
            plain(layer(network.edges[0])),
            plain(layer(network.edges[2])),
            plain(sided.neighbourhoods * handedness.GAIN),
        ),
        StepSettings(
            plain((network.partial_schedule if partial else network.schedule) * RATE),
            float(settings.node_share),
            int(settings.sweeps),
            partial,
            float(settings.unmatched_bias),
            plain(network.precision()),
            plain(layer(sided.hidden).T),
            plain(sided.output * handedness.GAIN),
            plain(sided.direct * RATE),
        ),
    )


class Points(NamedTuple):
    """One side of one sample."""

    real: Array  # (n,): 1 for a point, 0 for padding
    unit: Array  # (2, n): x and y in the unit box
    scaled: Array  # (2, n): centred, in units of their spread
    cells: Array  # (n, 4) of uint32, with no padding: the feature map's cells around each
    shares: Array  # (n, 4) with no padding: those cells' weights
    lengths: Array  # (n,): one over the length of each raw feature
    nodes: Array  # (n, width): the embeddings
    columns: Array  # (width, n): the same, transposed
    gates: Array  # (hidden, n): each point's part of a gate's hidden layer


class Edges(NamedTuple):
    """From every point of a side to its targets, which for a are the anchors alone."""

    stride: int  # between targets
    structure: Array  # (targets, STRUCTURE_CHANNELS * n)
    structure_rows: Array  # the same memory as (targets * STRUCTURE_CHANNELS, n)
    layout: Array  # (targets, n): distances
    squares: Array  # (2, targets, n): the squared length of each of the two kinds
    directions: Array  # (n, NEIGHBOURHOODS * 2 * n), or no rows where there is no handedness


class Encoding(NamedTuple):
    """Scratch for the encoder."""

    basis: Array  # (n * SPLINES, n)
    messages: Array  # (n, message width)
    gathered: Array  # (n * SPLINES, message width)
    packed: Array  # (n, SPLINES * message width + a vector)
    hidden: Array  # (2, n, width)
    blend: Array  # (cells,): one point's raw feature against each cell of a map
    raw: Array  # (n, n): cosines of raw features
    similarity: Array  # (n, n)


class Steps(NamedTuple):
    """Scratch for the transport. Its tables have room for a dummy row and a dummy column."""

    log_plan: Array  # (n + 1, m)
    plan: Array  # (n + 1, m)
    cost: Array  # (n + 1, m)
    node_cost: Array  # (n, m)
    trust: Array  # (n, m)
    hints: Array  # (HINTS + ANSWERS + 1, n, m): the inputs of handedness, which include the other costs
    hint_rows: Array  # the same memory as (HINTS + ANSWERS + 1, n * m)
    sided_hidden: Array  # (hidden, n * m)
    transferred: Array  # (anchors, STRUCTURE_CHANNELS * m): the plan times b's edges
    transferred_rows: Array  # the same memory as (anchors * STRUCTURE_CHANNELS, m)
    turned: Array  # (n, NEIGHBOURHOODS * 2 * m): the plan times b's directions
    covariance: Array  # (2, n, 2 * m)
    vectors: Array  # (8, m): each step names those that it uses
    fit: Array  # (TERMS + 6, n): the alignment's basis, and what it finds for each of a's points
    normal: Array  # (TERMS, TERMS + 2) of float64


class Side(NamedTuple):
    points: Points
    edges: Edges
    encoding: Encoding


def buffers_for(network: Otgm, n: int, m: int, cells: int, partial: bool) -> tuple[Side, Side, Steps]:
    """For one thread, and n <= m."""
    # Long rows of a power of two would all fall on the same lines of the cache.
    settings, narrow_span, wide = network.settings, padded(n + (n > 64)), padded(m + (partial or m > 64))
    is_sided = network.handedness is not None and m <= handedness.MOST_POINTS
    stride, sided_rows = anchor_stride(n), n if is_sided else 0
    anchors = len(range(0, n, stride))

    def side(count: int, span: int, stride: int) -> Side:
        targets, width, narrow = len(range(0, count, stride)), settings.width, settings.message_width
        structure = zeros(targets, STRUCTURE_CHANNELS * span)
        return Side(
            Points(
                (np.arange(span) < count).astype(np.float32),
                zeros(2, span),
                zeros(2, span),
                np.zeros((count, 4), np.uint32),
                np.zeros((count, 4), np.float32),
                zeros(span),
                zeros(count, width),
                zeros(width, span),
                zeros(gates.HIDDEN, span),
            ),
            Edges(
                stride,
                structure,
                structure.reshape(-1, span),
                zeros(targets, span),
                zeros(2, targets, span),
                zeros(count if is_sided else 0, NEIGHBOURHOODS * 2 * span),
            ),
            Encoding(
                zeros(count * SPLINES, span),
                zeros(count, narrow),
                zeros(count * SPLINES, narrow),
                zeros(count, SPLINES * narrow + WIDTH),
                zeros(2, count, width),
                zeros(cells),
                zeros(count, span),
                zeros(count, span),
            ),
        )

    hints = zeros(HINTS + ANSWERS + 1 if is_sided else HINTS, n, wide)
    hints[HINTS + ANSWERS :] = 1  # for the bias
    transferred = zeros(anchors, STRUCTURE_CHANNELS * wide)
    steps = Steps(
        zeros(n + 1, wide),
        zeros(n + 1, wide),
        zeros(n + 1, wide),
        zeros(n, wide),
        zeros(n, wide),
        hints,
        hints.reshape(len(hints), -1),
        zeros(handedness.HIDDEN, sided_rows * wide),
        transferred,
        transferred.reshape(-1, wide),
        zeros(sided_rows, NEIGHBOURHOODS * 2 * wide),
        zeros(2, sided_rows, 2 * wide),
        zeros(8, max(wide, n + 1)),
        zeros(TERMS + 6, narrow_span),
        np.zeros((TERMS, TERMS + 2)),
    )
    return side(n, narrow_span, stride), side(m, wide, 1), steps
