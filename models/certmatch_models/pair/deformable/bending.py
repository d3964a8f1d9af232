"""The search for a bend: from the fitted warp, through cost volumes, to a fraction of a pixel."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy.special import expit

from certmatch_models.geometry import warp_points
from certmatch_models.pair.canvas import Canvases, zoom_at
from certmatch_models.pair.deformable.lattice import Evidence, Lattice
from certmatch_models.pair.deformable.level import RADIUS, Level, Measurement
from certmatch_models.pair.filters import centred_grid
from certmatch_models.pair.fit import Fit
from certmatch_models.pair.warp import Warp

CELLS, MOST_CELLS, SMALLEST_CELL = 64, 128, 6  # along the overlap, and along a; and in pixels
LONGEST = 1280  # pixels, at the finest level
SIDE, WINDOW = 256, 1.5  # of a cost volume: its longer side in pixels, and its window in nodes
SMALLEST_FOR_FLOW = 48  # pixels
COUPLINGS = 0.001, 0.003, 0.01, 0.03, 0.1  # in turn: what a squared pixel from the plate costs a shift
FIRM, STEPS = 3, 3  # the plate's stiffness against moves of weight 1; and of Gauss and Newton
ROUGH, FAR = 300, 3  # a stiffness, and a usual bend in pixels
SLACK = 0.25  # of the plate's stiffness, in a rough scene
LEAST_DEPTH, LONGEST_BEND = 0.15, 30  # of any corner of a, beside the overlap's middle; and in cells


@dataclass(frozen=True)
class Bending:
    """One stage of the search. Each method gives the next."""

    canvases: Canvases
    lattice: Lattice
    middle: np.ndarray  # (2,) of the overlap, on a
    plane: np.ndarray  # (3, 3) from a's pixels to b's
    bend: np.ndarray
    stiffness: float = 30
    slack: float = 1
    measurement: Measurement | None = None  # the latest

    @classmethod
    def around(cls, overlap: np.ndarray, plane: np.ndarray, canvases: Canvases) -> "Bending":
        """With no bend yet. The overlap is (k, 2) on a."""
        (a, b), middle = canvases, overlap.mean(axis=0)
        margin = 0.1 * np.ptp(overlap, axis=0) + np.divide(a.view.extent, 24)
        low, high = np.clip(
            [overlap.min(axis=0) - margin, overlap.max(axis=0) + margin], *np.reshape(a.view.box, (2, 2))
        )
        pixel = max(a.pixel.max(), b.pixel.max() / zoom_at(plane, middle[None])[0])
        finest = min(SMALLEST_CELL * pixel, min(high - low) / 2)
        spacing = int(np.ceil(max(max(high - low) / CELLS, max(a.view.image.size) / MOST_CELLS, finest)))
        x, y = (low // spacing).astype(int).tolist()
        columns, rows = (np.ceil(high / spacing) - (x, y) + 1).clip(min=4).astype(int).tolist()
        lattice = Lattice(spacing, (x, y), (rows, columns))
        return cls(canvases, lattice, middle, plane, np.zeros((rows, columns, 2)))._on(plane)

    @cached_property
    def landed(self) -> np.ndarray:
        return self.lattice.landed(self.bend, self.plane)

    @property
    def zoom(self) -> float:
        return float(zoom_at(self.plane, self.middle[None])[0])

    @property
    def finest_cell(self) -> int:
        """In pixels of the coarser image."""
        a, b = self.canvases
        pixels = self.lattice.spacing / max(a.pixel.max(), b.pixel.max() / self.zoom)
        return max(round(min(pixels, LONGEST / max(self.lattice.shape))), 4)

    @property
    def is_rough(self) -> bool:
        """The scene's parts move on their own, as in sections, and by more than two sensors disagree."""
        return bool(self.stiffness < ROUGH and np.median(np.hypot(*self.bend.T)) * self.finest_cell > FAR)

    @property
    def whole(self) -> Lattice:
        """With the same nodes, and more to cover all of a."""
        lattice = self.lattice
        needed = np.ceil(np.divide(self.canvases[0].view.image.size, lattice.spacing)).astype(int) + 1
        columns, rows = np.maximum(needed, np.add(lattice.first, lattice.shape[::-1])).tolist()
        return Lattice(lattice.spacing, (0, 0), (rows, columns))

    def following(self, fit: Fit, sureness: np.ndarray) -> "Bending":
        """`sureness` (rows, columns) is the chance that the fitted warp is right at each node."""
        wanted = self.lattice.bend_to(fit.warp(self.lattice.nodes), self.plane).clip(
            -LONGEST_BEND, LONGEST_BEND
        )
        bend = self.bend
        for leeway in (np.inf, 0.5):
            bend = self.lattice.settled(bend, Evidence.of_moves(wanted - bend, sureness**2, leeway), FIRM)[0]
        return replace(self, bend=bend)

    def searched(self) -> "Bending":
        """Each node's best shift and the plate pull ever harder at each other (Heinrich et al., 2014)."""
        level, bend = self._level(max(round(SIDE / max(self.lattice.shape)), 2)), self.bend
        volume = level.cost_volume(self.landed, WINDOW)
        shifts = centred_grid(2 * RADIUS + 1, volume.device)
        for turn, coupling in enumerate(COUPLINGS):
            moved = volume.new_tensor((bend - self.bend) * level.cell)
            best = (volume - coupling * (shifts.square().sum(dim=1) - 2 * moved @ shifts.T)).argmax(dim=2)
            weights = volume.gather(2, best[..., None])[..., 0].clamp(min=0).square().cpu().numpy()
            moves = (shifts[best] - moved).cpu().numpy() / level.cell
            evidence = Evidence.of_moves(moves, weights, 0.7 if turn else np.inf)
            bend = self.lattice.settled(bend, evidence, FIRM * self.slack**2)[0]
        return replace(self, bend=bend)

    def refined(self, cell: int) -> "Bending":
        level, found = self._level(cell), self
        for _ in range(STEPS):
            measurement = level.measured(found.landed)
            evidence = measurement.evidence.times(1 / self.slack)
            bend, stiffness = self.lattice.settled(found.bend, evidence, found.stiffness)
            found = replace(found, bend=bend, stiffness=stiffness, measurement=measurement)
        return found

    def with_flow_from(self, start: "Bending", cell: int) -> "Bending":
        """Between its own bend and that of optical flow from the start, by which agrees better nearby."""
        level, lattice = self._level(cell), self.lattice
        if (min(lattice.shape) - 1) * cell < SMALLEST_FOR_FLOW:
            return self
        bent = Warp(lattice.nodes[0, 0], np.full(2, lattice.spacing), start.bend)
        moves = level.flow(start.landed)
        flowed = replace(self, bend=moves + bent(lattice.nodes + moves * lattice.spacing))
        ours, theirs = (level.measured(one.landed).agreement(2).clip(min=0) for one in (self, flowed))
        return replace(
            self, bend=self.bend + expit((theirs - ours) * 20 + 1)[..., None] * (flowed.bend - self.bend)
        )

    def slackened(self) -> "Bending":
        return replace(self, slack=SLACK, stiffness=self.stiffness * SLACK)

    def on_its_own_plane(self) -> "Bending":
        """The same warp with the least bend, which for a flat scene is none."""
        assert self.measurement
        known = np.linalg.det(self.measurement.evidence.precision)
        is_sure = known > np.median(known[self.measurement.shown > 0.5].tolist() or 0)
        starts, ends = self.lattice.nodes[is_sure], self.landed[is_sure]
        if len(starts) < 30 or (plane := cv2.findHomography(starts, ends, cv2.LMEDS)[0]) is None:
            return self
        moved = self._on(plane)
        bend = self.lattice.bend_to(self.landed, moved.plane)
        is_less = self.lattice.energy(bend).sum() < self.lattice.energy(self.bend).sum()
        return replace(moved, bend=bend) if is_less else self

    def _on(self, plane: np.ndarray) -> "Bending":
        """With less perspective, if its horizon comes near a."""
        plane = plane / (plane[2] @ [*self.middle, 1])
        depth = (self.whole.nodes @ plane[2, :2] + plane[2, 2]).min()
        excess = (plane[2] - [0, 0, 1]) * (1 - (1 - LEAST_DEPTH) / (1 - min(depth, LEAST_DEPTH)))
        return replace(self, plane=plane - np.outer([*warp_points(self.middle[None], plane)[0], 1], excess))

    def _level(self, cell: int) -> Level:
        return Level(self.lattice, self.canvases, cell, self.zoom, self.landed)


def stages_from(start: Bending) -> tuple[Bending, Bending, Bending]:
    """With a firm plate, with a slack one if the scene is rough, and that at the finest level."""
    half = max(round(start.finest_cell / 2), 4)
    firm = slack = start.searched().refined(half).on_its_own_plane()
    if firm.is_rough:
        slack = firm.slackened().searched().refined(half).with_flow_from(firm, half)
    return firm, slack, slack.refined(start.finest_cell)
