"""From matches to a transform, with a verdict on it."""

from dataclasses import dataclass

import numpy as np

from certmatch.notices import Notice, notice
from certmatch_models.geometry import MaxErrors
from certmatch_models.pair.analysis import SURE, Analysis
from certmatch_models.pair.fit import Fit
from certmatch_models.pair.warp import Warp
from certmatch_models.registration.bound import bounded_fit
from certmatch_models.registration.estimators import FEWEST, Estimator, misses
from certmatch_models.registration.evidence import Evidence, overlap_of, sureness
from certmatch_models.registration.refinement import Patches

LIKELY = 0.5  # the confidence of a pair that a bound may suppose to be right
WARP_NODES = 30  # along each side, of those that start the fit
FEWEST_PLACES = 9  # in an overlap
MOST_REFINED = 3  # of the scene's usual tolerances, by which the images may move a caller's fit


@dataclass(frozen=True)
class Pairs:
    starts: np.ndarray  # (k, 2) in a's pixels
    ends: np.ndarray
    confidence: np.ndarray  # (k,)
    is_proved: np.ndarray  # (k,)
    errors: MaxErrors | None = None  # each (k,), if the caller has stated them
    were_found: bool = False  # by the service, so that the caller has no stake in them
    were_given: bool = False  # the caller paired them too


@dataclass(frozen=True)
class Registration:
    matrix: np.ndarray  # (3, 3) from a's pixels to b's
    inliers: np.ndarray  # indices among the pairs
    bound: float | None
    confidence: float  # that its median error over the overlap is within the tolerance
    error_radius: float
    doubt: Notice | None = None  # the likeliest reason, should the confidence be too low
    grid: tuple[Warp, np.ndarray] | None = None  # a deformable warp, and the error radius at its nodes


def register(kind: str, pairs: Pairs, analysis: Analysis, tolerance: float) -> Registration | Notice:
    """Or the reason why no transform of that kind can be fitted."""
    candidate = analysis.verdict.candidate
    estimator = Estimator(kind, candidate.is_mirrored if candidate else is_mirrored(pairs))
    evidence = fit_to_the_images(estimator, analysis, analysis.fit) if analysis.fit else None
    doubt = analysis.scene_doubt if analysis.same_scene < SURE else None
    if (fitted := _fitted(estimator, pairs, evidence, analysis)) is None:
        return doubt or left_open(kind, pairs, analysis) or notice("no_consensus", "transform")
    (matrix, inliers, bound), worst = fitted, float(np.hypot(*analysis.views[1].image.size))
    if evidence is None:
        return Registration(matrix, inliers, bound, 0, worst, doubt or notice("scene_unconfirmed"))
    # The error model knows only the images' own fit. Any other is off by that and by its gap from it.
    errors, gap = evidence.errors, evidence.gap_to(matrix)
    confidence = float(errors.within(tolerance - gap)) if gap < tolerance else 0
    radius = min(float(errors.radius) + gap, worst)
    return Registration(
        matrix, inliers, bound, confidence, radius, doubt or _misfit(kind, pairs, evidence, tolerance, gap)
    )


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
    threshold = analysis.tolerance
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
    """The likely ones, unless they are few. Of given pairs that the images do not bear out, all."""
    likely = int((pairs.confidence >= LIKELY).sum())
    chosen = np.argsort(-pairs.confidence, kind="stable")[
        : None if pairs.were_given and not likely else max(likely, 20)
    ]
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
    return estimator.robust(nodes, fit.warp(nodes), analysis.tolerance)


def is_mirrored(pairs: Pairs) -> bool:
    if len(pairs.starts) < 3:
        return False
    ours, theirs = ((one - one.mean(axis=0)) @ [1, 1j] for one in (pairs.starts, pairs.ends))
    return bool(abs(ours @ theirs) > 1.01 * abs(ours.conj() @ theirs))


def left_open(kind: str, pairs: Pairs, analysis: Analysis) -> Notice | None:
    """Why the caller's pairs cannot fix a transform of that kind, if so."""
    if pairs.were_found:
        return None
    if (count := len(pairs.starts)) < FEWEST[kind]:
        return notice("too_few_matches", "transform", matches=count, needed=FEWEST[kind])
    thickness = np.linalg.svd(pairs.ends - pairs.ends.mean(axis=0), compute_uv=False)[-1] / np.sqrt(count)
    if kind != "similarity" and thickness < analysis.tolerance:
        return notice("collinear_points", "transform", retry_with={"transform": "similarity"})
    return None


def _misfit(kind: str, pairs: Pairs, evidence: Evidence, tolerance: float, gap: float) -> Notice | None:
    """A tolerance under the usual one is no fault of the scene's, or of the points' layout."""
    analysis = evidence.analysis
    coarse = max(tolerance, analysis.tolerance)
    if (missed := float(np.mean(evidence.off_the_warp > coarse))) > 1 / 4:
        may_help = kind != "homography" and not left_open("homography", pairs, analysis)
        retry_with = {"transform": "homography"} if may_help else None
        retry_with = {"transform": "deformable"} if kind == "homography" else retry_with
        return notice("transform_misfit", "transform", missed=round(missed, 2), retry_with=retry_with)
    if gap > coarse / 2 and (cause := left_open(kind, pairs, analysis)):
        return cause
    return notice("points_disagree", "transform", gap=round(gap, 2)) if gap > tolerance / 2 else None
