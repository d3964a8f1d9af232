"""From seeds to a warp, and to maps of how far it can be relied on."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from certmatch_models.scene.canvas import Canvas, zoom_at
from certmatch_models.scene.depth import seeds_off_the_plane
from certmatch_models.scene.flow import Overlay, Overlayer
from certmatch_models.scene.masking import Masked
from certmatch_models.scene.mesh import STEP, Mesh
from certmatch_models.scene.repeats import Repeats, of_one_period
from certmatch_models.scene.rule import Rule
from certmatch_models.scene.search import BARELY_ENOUGH, PLENTY, Overlap
from certmatch_models.scene.seeds import NO_SEEDS, Seeds
from certmatch_models.scene.warp import Warp

LIMIT, REACH = 6.0, 3.0  # the rule's, in pixels of b's canvas
ON_PLANE = 3.0  # pixels, on a canvas of 800
FLAT_SHARE, MOSTLY_FLAT_SHARE = 0.8, 0.6  # of the seeds on one plane
ALIKE, GAIN = 0.6, 0.04  # the flow is believed where it reaches this correlation, and adds this much
WIDELY_ALIKE = 0.75
GROWN_ENOUGH, MOST_ROUNDS = 0.6, 3


@dataclass(frozen=True)
class Fit:
    warp: Warp
    signals: dict[str, np.ndarray]  # each (rows, columns) at the warp's nodes; lengths in b's canvas pixels
    overall: dict[str, float]
    is_rough: bool
    is_weak: bool
    is_ambiguous: bool  # other warps fit as well
    canvases: tuple[Canvas, Canvas]  # without their borders
    unit: float  # a pixel of b's canvas, in b's own: 1 unless b is very large

    @property
    def is_mirrored(self) -> bool:
        return self.canvases[1].is_mirrored

    @property
    def rule(self) -> Rule:
        return Rule(self.warp, LIMIT * self.unit, REACH * self.unit)


def fit_warp(masked: Masked, overlap: Overlap, is_settled: bool = False) -> Fit:
    """The warp is fitted without any overlay. It is judged with it, as with all that hides the scene."""
    (a, b), framed = masked.clean, masked.framed
    if overlap.is_mirrored:
        b, framed = b.mirrored(), (framed[0], framed[1].mirrored())
    mesh, seeds = Mesh(a.size), overlap.seeds
    tolerance = ON_PLANE * max(max(b.size) / 800, 1)
    average = np.vstack([np.linalg.lstsq(np.c_[seeds.a, np.ones(len(seeds))], seeds.b, None)[0].T, [0, 0, 1]])
    plane = seeds.homography(tolerance) if overlap.plane is None else overlap.plane
    plane = average if plane is None else plane
    off_plane = seeds.errors(plane)
    may_lack_depth = BARELY_ENOUGH <= len(overlap.sift) < PLENTY and not is_settled
    beyond = seeds_off_the_plane(a, b, seeds, plane) if may_lack_depth else NO_SEEDS
    share, anchors = float(np.mean(off_plane < tolerance)), seeds.a[off_plane <= np.median(off_plane)]
    flat = mesh.of_plane(plane, anchors.mean(axis=0))
    zoom = float(np.median(zoom_at(plane, anchors)).clip(1 / 8, 8))
    overlayer = Overlayer(mesh, a.grey, b.grey, zoom)

    smooth = flat if share > MOSTLY_FLAT_SHARE else mesh.of_plane(average, anchors[0])
    is_flat = share > FLAT_SHARE or overlap.plane is not None
    is_flat, seeds = is_flat and not len(beyond), seeds + beyond
    if overlap.plane is not None and not len(beyond) and np.median(off_plane) > 1:
        rest = start = mesh.bent_gently_to(flat, seeds[off_plane < 3 * tolerance])
    else:
        start = mesh.bent_to(smooth, seeds)
        rest = flat if is_flat else start
    for _ in range(MOST_ROUNDS):
        flowed = mesh.look_up(start, mesh.nodes + overlayer.along(start).flow())
        overlay = overlayer.along(flowed)
        likeness = overlay.likeness(1.5)
        grown = _believed(mesh, flowed, likeness, b)
        if is_flat or len(grown) * 9 > GROWN_ENOUGH * _lands_on(flowed, b).sum():
            break
        rest = start = mesh.bent_to(smooth, seeds + grown)
    gain = likeness - overlayer.along(rest).likeness(1.5)
    # Flow always finds some likeness nearby, so it takes much to overrule a plane.
    better = (
        (gain > GAIN) & (likeness > ALIKE) & (overlay.likeness(6) > WIDELY_ALIKE) if is_flat else gain > 0
    )
    weight = cv2.GaussianBlur(cv2.medianBlur(better.astype(np.float32), 3), (0, 0), 0.6)
    targets = rest + weight[..., None] * (flowed - rest)

    overlay = overlayer.along(targets)
    repeats = Repeats.of(overlay, _lands_on(targets, b), overlap.fits_a_period_away)
    may_mix_periods = repeats.are_many and not is_settled and len(overlap.sift) >= BARELY_ENOUGH
    if may_mix_periods and len(kept := of_one_period(seeds, overlayer, tolerance)) < len(seeds):
        return fit_warp(masked, replace(overlap, sift=kept, patches=NO_SEEDS, plane=None), True)
    if masked.clean[0] is not masked.framed[0]:
        overlay = Overlayer(mesh, framed[0].grey, framed[1].grey, zoom).along(targets)
    signals = _signals(overlay, targets, seeds)
    signals["off_plane"] = _log_length(targets - flat)
    signals["flow_doubt"] = _log_length(targets - flowed)
    shown = _lands_on(targets, b) & ~framed[0].hides(mesh.nodes) & ~framed[1].hides(targets)
    for name in ("likeness", "edges"):
        # Where the images agree well elsewhere, a place where they do not is hidden or wrong.
        usual = max(np.quantile(signals[name][shown], 0.8), 0) if shown.any() else 0
        signals[f"{name}_shortfall"] = usual * (usual - signals[name]).clip(min=0) * signals["texture"]
    x, y = np.moveaxis(mesh.nodes / a.size - 0.5, 2, 0)
    middle = np.exp(-(x * x + y * y) / (2 * 0.2**2)) * shown * signals["texture"]
    overall = {
        "agreeing": float(
            np.average(signals["likeness"] > WIDELY_ALIKE, weights=shown * signals["corner"] + 1e-9)
        ),
        "rough": float(overlap.is_rough),
        "flatness": share,
        "by_patches": float(overlap.plane is not None),
        "all_likeness": float((signals["likeness"] * shown).sum() / (shown.sum() + 1)),
        "middle_edges": float((signals["wide_edges"] * middle).sum() / (middle.sum() + 1e-6)),
    }
    origin = a.to_image(mesh.nodes[0, 0].astype(float))
    return Fit(
        Warp(origin, STEP * a.pixel, b.to_image(targets.astype(float))),
        signals,
        overall,
        overlap.is_rough,
        overlap.is_weak,
        (repeats.are_many or overlap.fits_a_period_away) and not repeats.are_told_apart,
        framed,
        max(float(b.pixel.max()), 1),
    )


def _lands_on(targets: np.ndarray, b: Canvas) -> np.ndarray:
    return cv2.inRange(targets, (0, 0), b.size) > 0


def _believed(mesh: Mesh, targets: np.ndarray, likeness: np.ndarray, b: Canvas) -> Seeds:
    """Every third node each way, where the images look alike along the warp."""
    sure = ((cv2.erode(likeness, np.ones((3, 3))) > ALIKE) & _lands_on(targets, b))[::3, ::3]
    return Seeds(mesh.nodes[::3, ::3][sure], targets[::3, ::3][sure])


def _signals(overlay: Overlay, targets: np.ndarray, seeds: Seeds) -> dict[str, np.ndarray]:
    mesh = overlay.mesh
    across, down = (np.gradient(targets, STEP, axis=axis) for axis in (1, 0))
    log_area = np.log((across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0]).clip(0.01, 100))
    coarse = mesh.nodes[::4, ::4]
    support = KDTree(seeds.a).query(coarse, min(3, len(seeds)))[0].reshape(*coarse.shape[:2], -1).mean(axis=2)
    return {
        "close_likeness": overlay.likeness(0.7),
        "likeness": overlay.likeness(1.5),
        "wide_likeness": overlay.likeness(5),
        **overlay.edge_signals(),
        "roughness": _log_length(cv2.dilate(np.abs(targets - cv2.blur(targets, (5, 5))), np.ones((3, 3)))),
        # Where a warp tears or folds, its area differs from that around.
        "stretch": np.abs(log_area - cv2.blur(log_area, (15, 15))),
        "support": np.log1p(cv2.resize(support.astype(np.float32), targets.shape[1::-1])),
    }


def _log_length(vectors: np.ndarray) -> np.ndarray:
    return np.log1p(np.hypot(vectors[..., 0], vectors[..., 1]).clip(max=50))
