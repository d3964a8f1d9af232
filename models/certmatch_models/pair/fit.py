"""From a hypothesis to a warp, and to maps of how far that can be relied on."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from certmatch_models.pair.canvas import Canvas, Canvases, zoom_at
from certmatch_models.pair.competition import Candidate, Competition
from certmatch_models.pair.depth import matches_off_the_plane
from certmatch_models.pair.flow import Aligned, Aligner
from certmatch_models.pair.matches import NO_MATCHES, Matches
from certmatch_models.pair.mesh import STEP, Mesh
from certmatch_models.pair.search import FEW, PLENTY, SIGNIFICANT, Hypothesis
from certmatch_models.pair.warp import Warp

FLAT_SHARE, MOSTLY_FLAT_SHARE = 0.8, 0.6  # of the matches on one plane
ALIKE, GAIN = 0.6, 0.04  # the flow is believed where it reaches this correlation, and adds this much
WIDELY_ALIKE = 0.75
GROWN_ENOUGH, MOST_ROUNDS = 0.6, 3
STILL = 0.008  # of the longer side


@dataclass(frozen=True)
class Fit:
    warp: Warp
    maps: dict[str, np.ndarray]  # each (rows, columns) at the warp's nodes; lengths in b's canvas pixels
    overall: dict[str, float]
    canvases: Canvases  # on which it was fitted
    is_fine: bool  # the images agree in their detail, and not only in their outlines

    def signals(self, points: np.ndarray) -> dict[str, np.ndarray | float]:
        """At points (k, 2) of a."""
        values = self.warp.look_up(np.dstack([*self.maps.values()]), points)
        return {**dict(zip(self.maps, values.T, strict=True)), **self.overall}


def fit_warp(candidate: Candidate, competition: Competition) -> Fit:
    """It is fitted without what stands still before a scene that moves. It is judged with that."""
    hypothesis, whole = candidate.hypothesis.polished(), competition.canvases
    plane, mesh = hypothesis.plane, Mesh(whole[0].size)
    zoom = float(np.median(zoom_at(plane, candidate.overlap)).clip(1 / 8, 8))
    flat, judge = (
        mesh.of_plane(plane, candidate.overlap.mean(axis=0)),
        Aligner(mesh, *whole, zoom),
    )
    on_plane = judge.along(flat).correlation(3)
    matches = _matches_for(hypothesis, mesh, on_plane, candidate.overlap)
    a, b = canvases = (
        whole if _moves_with_the_paint(matches, hypothesis, competition) else hypothesis.canvases
    )
    aligner = judge if canvases is whole else Aligner(mesh, a, b, zoom)
    if FEW <= len(hypothesis.sift) < PLENTY and not candidate.is_mirrored:
        beyond = matches_off_the_plane(a, b, matches, plane)
    else:
        beyond = NO_MATCHES
    targets, flowed, flatness = _followed(hypothesis, matches, beyond, flat, aligner, b)

    maps = _maps(judge.along(targets), targets, matches + beyond)
    maps |= {"off_plane": _log_length(targets - flat), "flow_doubt": _log_length(targets - flowed)}
    maps["rival"] = _best_rival(candidate, competition, mesh)
    painted = hypothesis.canvases[0].hides(mesh.nodes) | hypothesis.canvases[1].hides(targets)
    maps["painted"] = cv2.blur((painted & (canvases is not whole)).astype(np.float32), (3, 3))
    shown = _lands_on(targets, b) & ~whole[0].hides(mesh.nodes) & ~whole[1].hides(targets)
    for name in ("correlation", "edges"):
        # Where the images agree well elsewhere, a place where they do not is hidden or wrong.
        usual = max(np.quantile(maps[name][shown], 0.8), 0) if shown.any() else 0
        maps[f"{name}_shortfall"] = usual * (usual - maps[name]).clip(min=0) * maps["texture"]
    overall = {
        "agreeing": float(
            np.average(maps["correlation"] > WIDELY_ALIKE, weights=shown * maps["corner"] + 1e-9)
        ),
        "all_edges": float(np.average(maps["edges"], weights=shown * maps["texture"] + 1e-9)),
        "flatness": flatness,
        "by_patches": float(hypothesis.rests_on_patches),
        "significance": np.log1p(hypothesis.significance),
        "coarseness": np.log(max(max(b.size) / 800, zoom / 2, 0.3)),
    }
    overall |= {
        name: candidate.evidence.signals[name] for name in ("agreement_0", "agreement_2", "ridge_1", "blur_0")
    }
    warp = Warp(a.to_image(mesh.nodes[0, 0].astype(float)), STEP * a.pixel, b.to_image(targets.astype(float)))
    return Fit(
        warp, maps, overall, canvases, len(hypothesis.sift) >= FEW or hypothesis.significance >= SIGNIFICANT
    )


def _matches_for(hypothesis: Hypothesis, mesh: Mesh, on_plane: np.ndarray, overlap: np.ndarray) -> Matches:
    """A match may leave the plane only where the plane fails. Elsewhere it belongs to a rival, such as
    another period of a pattern. With hardly any matches, the plane's own points stand in."""
    if len(sift := hypothesis.sift):
        fails = mesh.look_up(np.dstack([on_plane] * 2), sift.a)[:, 0] < ALIKE
        sift = sift[fails | (sift.errors(hypothesis.plane) < 3 * hypothesis.tolerance)]
    matches = sift + hypothesis.patches
    return matches if len(matches) >= 4 else Matches.on(hypothesis.plane, overlap)


def _moves_with_the_paint(matches: Matches, hypothesis: Hypothesis, competition: Competition) -> bool:
    """Then what stands still is part of the scene, as the far background of a stereo pair is."""
    (a, b), painted = competition.canvases, hypothesis.canvases[0].hidden
    places = np.argwhere((painted & ~a.hidden)[::8, ::8])[:, ::-1] * 8
    if not len(places):
        return True
    moves = matches.errors(competition.identity)[KDTree(matches.a).query(places)[1]]
    return bool(np.quantile(moves, 0.75) < STILL * max(b.size))


def _followed(
    hypothesis: Hypothesis, matches: Matches, beyond: Matches, flat: np.ndarray, aligner: Aligner, b: Canvas
) -> tuple[np.ndarray, np.ndarray, float]:
    """The warp's targets, those of optical flow alone, and the share of the matches that lie on the plane."""
    mesh, off_plane, by_patches = aligner.mesh, matches.errors(hypothesis.plane), hypothesis.rests_on_patches
    share = float(np.mean(off_plane < hypothesis.tolerance))
    average = np.linalg.lstsq(np.c_[matches.a, np.ones(len(matches))], matches.b, None)[0].T
    smooth = flat if share > MOSTLY_FLAT_SHARE or by_patches else cv2.transform(mesh.nodes, average)
    is_flat = (share > FLAT_SHARE or by_patches) and not len(beyond)
    if by_patches and is_flat and np.median(off_plane) > 1:
        rest = start = mesh.bent_gently_to(flat, matches[off_plane < 3 * hypothesis.tolerance])
    else:
        start = mesh.bent_to(smooth, matches + beyond)
        rest = flat if is_flat else start
    for _ in range(MOST_ROUNDS):
        flowed = mesh.look_up(start, mesh.nodes + aligner.along(start).flow())
        aligned = aligner.along(flowed)
        correlation = aligned.correlation(1.5)
        grown = _believed(mesh, flowed, correlation, b)
        if is_flat or len(grown) * 9 > GROWN_ENOUGH * _lands_on(flowed, b).sum():
            break
        rest = start = mesh.bent_to(smooth, matches + beyond + grown)
    gain = correlation - aligner.along(rest).correlation(1.5)
    # Flow always finds some agreement nearby, so it takes much to overrule a plane.
    better = (
        (gain > GAIN) & (correlation > ALIKE) & (aligned.correlation(6) > WIDELY_ALIKE)
        if is_flat
        else gain > 0
    )
    weight = cv2.GaussianBlur(cv2.medianBlur(better.astype(np.float32), 3), (0, 0), 0.6)
    return rest + weight[..., None] * (flowed - rest), flowed, share


def _lands_on(targets: np.ndarray, b: Canvas) -> np.ndarray:
    return cv2.inRange(targets, (0, 0), b.size) > 0


def _believed(mesh: Mesh, targets: np.ndarray, correlation: np.ndarray, b: Canvas) -> Matches:
    """Every third node each way, where the images look alike along the warp."""
    sure = ((cv2.erode(correlation, np.ones((3, 3))) > ALIKE) & _lands_on(targets, b))[::3, ::3]
    return Matches(mesh.nodes[::3, ::3][sure], targets[::3, ::3][sure])


def _best_rival(candidate: Candidate, competition: Competition, mesh: Mesh) -> np.ndarray:
    """(rows, columns): how well the images agree there under any other hypothesis."""
    theirs = [one.evidence.scales[1].local.cpu().numpy() for one in competition.rivals_of(candidate)]
    if not theirs:
        return np.zeros(mesh.nodes.shape[:2], np.float32)
    return cv2.resize(np.max(theirs, axis=0).clip(min=0), mesh.nodes.shape[1::-1])


def _maps(aligned: Aligned, targets: np.ndarray, matches: Matches) -> dict[str, np.ndarray]:
    across, down = (np.gradient(targets, STEP, axis=axis) for axis in (1, 0))
    log_area = np.log(np.abs(across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0]).clip(0.01, 100))
    coarse = aligned.mesh.nodes[::4, ::4]
    support = KDTree(matches.a).query(coarse, 3)[0].mean(axis=2)
    return {
        "close_correlation": aligned.correlation(0.7),
        "correlation": aligned.correlation(1.5),
        "wide_correlation": aligned.correlation(5),
        **aligned.edge_signals(),
        "roughness": _log_length(cv2.dilate(np.abs(targets - cv2.blur(targets, (5, 5))), np.ones((3, 3)))),
        # Where a warp tears or folds, its area differs from that around.
        "stretch": np.abs(log_area - cv2.blur(log_area, (15, 15))),
        "support": np.log1p(cv2.resize(support.astype(np.float32), targets.shape[1::-1])),
    }


def _log_length(vectors: np.ndarray) -> np.ndarray:
    return np.log1p(np.hypot(vectors[..., 0], vectors[..., 1]).clip(max=50))
