"""From matches to a transform, with a verdict on it."""

from dataclasses import dataclass

import numpy as np

from certmatch_models.matchers.prepared import MaxErrors
from certmatch_models.pair.analysis import SURE, Analysis
from certmatch_models.pair.fit import Fit
from certmatch_models.registration.bound import bounded_fit
from certmatch_models.registration.estimators import Estimator, misses
from certmatch_models.registration.evidence import Evidence, overlap_of, sureness
from certmatch_models.registration.refinement import Patches
from certmatch_models.scene.matcher import RIGHT_WITHIN

LIKELY = 0.5  # the confidence of a pair that a bound may suppose to be right
WARP_NODES = 30  # along each side, of those that start the fit
FEWEST_PLACES = 9  # in an overlap
MOST_REFINED = 3  # of the scene's usual tolerances, by which the images may move a caller's fit
UNCONFIRMED = "the images do not confirm that they show one scene"


@dataclass(frozen=True)
class Pairs:
    starts: np.ndarray  # (k, 2) in a's pixels
    ends: np.ndarray
    confidence: np.ndarray  # (k,)
    is_proved: np.ndarray  # (k,)
    errors: MaxErrors | None = None  # each (k,), if the caller has stated them
    were_found: bool = False  # by the service, so that the caller has no stake in them


@dataclass(frozen=True)
class Registration:
    matrix: np.ndarray  # (3, 3) from a's pixels to b's
    inliers: np.ndarray  # indices among the pairs
    bound: float | None
    confidence: float  # that its median error over the overlap is within the tolerance
    error_radius: float
    doubt: str | None = None  # the likeliest reason, should the confidence be too low


def register(kind: str, pairs: Pairs, analysis: Analysis, tolerance: float) -> Registration | None:
    """None if no transform of that kind can be fitted."""
    candidate = analysis.verdict.candidate
    estimator = Estimator(kind, candidate.is_mirrored if candidate else _is_mirrored(pairs))
    evidence = fit_to_the_images(estimator, analysis, analysis.fit) if analysis.fit else None
    if (fitted := _fitted(estimator, pairs, evidence, analysis)) is None:
        return None
    (matrix, inliers, bound), worst = fitted, float(np.hypot(*analysis.views[1].image.size))
    if evidence is None:
        return Registration(matrix, inliers, bound, 0, worst, UNCONFIRMED)
    # The error model knows only the images' own fit. Any other is off by that and by its gap from it.
    errors, gap = evidence.errors, evidence.gap_to(matrix)
    confidence = float(errors.within(tolerance - gap)) if gap < tolerance else 0
    radius = min(float(errors.radius) + gap, worst)
    return Registration(matrix, inliers, bound, confidence, radius, _doubt(evidence, kind, tolerance, gap))


def fit_to_the_images(estimator: Estimator, analysis: Analysis, fit: Fit) -> Evidence | None:
    """To the warp, and then to patches. None if there is no such fit, or if it leaves no overlap."""
    if (matrix := _on_the_warp(estimator, analysis, fit)) is None:
        return None
    patches = Patches.near(matrix, *fit.canvases)
    matrix = patches.refitted(matrix, estimator) if fit.is_fine else matrix
    overlap = overlap_of(matrix, analysis)
    return Evidence(matrix, analysis, fit, patches, overlap) if len(overlap) >= FEWEST_PLACES else None


def _fitted(
    estimator: Estimator, pairs: Pairs, evidence: Evidence | None, analysis: Analysis
) -> tuple[np.ndarray, np.ndarray, float | None] | None:
    """The matrix, its inliers and any bound. With stated errors it is a fit to the caller's points alone.
    Otherwise the images' own fit, which is finer, takes its place where the two roughly agree."""
    threshold = RIGHT_WITHIN * analysis.unit
    if pairs.errors:
        used = np.flatnonzero(pairs.is_proved & (pairs.confidence >= LIKELY))
        errors, box = (pairs.errors[0][used], pairs.errors[1][used]), analysis.views[0].box
        # No pair is dropped to make the rest fit, since that would hide what refutes the bound.
        if bounded := bounded_fit(estimator, pairs.starts[used], pairs.ends[used], errors, box):
            return bounded[0], used, bounded[1]
        threshold += 2 * float(np.max(np.add(*pairs.errors), initial=0))
    if pairs.were_found:
        matrix = evidence.matrix if evidence else None
    else:
        matrix = _on_the_pairs(estimator, pairs, threshold)
    if matrix is None:
        return None
    inliers = np.flatnonzero(misses(matrix, pairs.starts, pairs.ends) < threshold)
    if evidence is None or pairs.errors or not evidence.fit.is_fine:
        return matrix, inliers, None
    return evidence.matrix if evidence.gap_to(matrix) < MOST_REFINED * threshold else matrix, inliers, None


def _on_the_pairs(estimator: Estimator, pairs: Pairs, threshold: float) -> np.ndarray | None:
    """The likely ones, unless they are few."""
    chosen = np.argsort(-pairs.confidence, kind="stable")[: max(int((pairs.confidence >= LIKELY).sum()), 20)]
    if (matrix := estimator.robust(pairs.starts[chosen], pairs.ends[chosen], threshold)) is None:
        return None
    near = misses(matrix, pairs.starts, pairs.ends) < threshold
    return estimator.least_squares(pairs.starts[near], pairs.ends[near])


def _on_the_warp(estimator: Estimator, analysis: Analysis, fit: Fit) -> np.ndarray | None:
    """Found points only sample the warp, and across sensors few coincide. So its surest nodes serve."""
    rows, columns = fit.warp.targets.shape[:2]
    nodes = fit.warp.origin + np.mgrid[:columns, :rows].reshape(2, -1).T * fit.warp.step
    nodes = nodes[analysis.shows(nodes, fit.warp.targets.swapaxes(0, 1).reshape(-1, 2))]
    nodes = np.random.default_rng(0).permutation(nodes)[: WARP_NODES**2]
    if not len(nodes):
        return None
    weights = sureness(fit, nodes)
    nodes = nodes[weights >= np.quantile(weights, 0.3)]
    return estimator.robust(nodes, fit.warp(nodes), RIGHT_WITHIN * analysis.unit)


def _is_mirrored(pairs: Pairs) -> bool:
    if len(pairs.starts) < 3:
        return False
    ours, theirs = ((one - one.mean(axis=0)) @ [1, 1j] for one in (pairs.starts, pairs.ends))
    return bool(abs(ours @ theirs) > 1.01 * abs(ours.conj() @ theirs))


def _doubt(evidence: Evidence, kind: str, tolerance: float, gap: float) -> str | None:
    if evidence.analysis.same_scene < SURE and (doubt := evidence.analysis.scene_doubt):
        cause = doubt.warning.partition(". ")[0]
        return cause[0].lower() + cause[1:]
    if (missed := float(np.mean(evidence.off_the_warp > tolerance))) > 1 / 4:
        name = "affine map" if kind == "affine" else kind
        cause = (
            "has depth or bends" if kind == "homography" else "has depth, or needs a more general transform"
        )
        return f"no {name} describes the scene, which {cause}: {missed:.0%} of the overlap is missed"
    return f"the points put it {gap:.1f} px from where the images do" if gap > tolerance / 2 else None
