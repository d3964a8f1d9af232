"""From matches to a transform, with a verdict on it."""

from dataclasses import dataclass

import numpy as np

from certmatch_models.confidence.errors import Errors
from certmatch_models.matchers.prepared import MaxErrors
from certmatch_models.registration.bound import bounded_fit
from certmatch_models.registration.estimators import Estimator, misses
from certmatch_models.registration.evidence import Evidence, overlap_of
from certmatch_models.registration.refinement import Patches
from certmatch_models.scene.matcher import PreparedScene, SceneViews
from certmatch_models.scene.signals import warp_signals

LIKELY = 0.5  # the confidence of a pair that a bound may suppose to be right
WARP_NODES = 30  # along each side, of those that start the fit
MOST_MISSED, LEAST_SPANNED, FEWEST_PLACES = 0.25, 0.15, 9  # the shares are of the overlap
MOST_REFINED = 3  # of the scene's usual tolerances, by which the images may move a caller's fit
MOST_IF_DOUBTED, LEAST_ERROR = 0.5, 0.01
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
    doubt: str | None = None  # why it cannot be trusted, whatever the tolerance


def register(kind: str, pairs: Pairs, scene: SceneViews, tolerance: float) -> Registration | None:
    """None if no transform of that kind can be fitted."""
    estimator = Estimator(
        kind, scene.fit.is_mirrored if isinstance(scene, PreparedScene) else _is_mirrored(pairs)
    )
    evidence = fit_to_the_images(estimator, scene) if isinstance(scene, PreparedScene) else None
    if (fitted := _fitted(estimator, pairs, evidence, scene)) is None:
        return None
    (matrix, inliers, bound), worst = fitted, float(np.hypot(*scene.views[1].image.size))
    if evidence is None:
        return Registration(matrix, inliers, bound, 0, worst, UNCONFIRMED)
    # The error model knows only the images' own fit. Any other is off by that and by its gap from it.
    errors, gap = _errors(evidence), evidence.gap_to(matrix)
    confidence = float(errors.within(tolerance - gap)) * scene.related if gap < tolerance else 0
    # Without a sure warp, by which it was judged, it may be anything.
    radius = min(float(errors.radius) + gap, worst) if scene.related >= 0.9 else worst
    support = np.vstack([pairs.starts[inliers], *[evidence.agreeing] * pairs.were_found])
    if doubt := _doubt(evidence, kind, support, tolerance, gap):
        confidence = min(confidence, MOST_IF_DOUBTED)
    return Registration(matrix, inliers, bound, confidence, radius, doubt)


def fit_to_the_images(estimator: Estimator, scene: PreparedScene) -> Evidence | None:
    """To the warp, and then to patches. None if there is no such fit, or if it leaves no overlap."""
    if (matrix := _on_the_warp(estimator, scene)) is None:
        return None
    patches = Patches.near(matrix, *scene.fit.canvases)
    matrix = matrix if scene.fit.is_rough else patches.refitted(matrix, estimator)
    overlap = overlap_of(matrix, scene)
    return Evidence(matrix, scene, patches, overlap) if len(overlap) >= FEWEST_PLACES else None


def _fitted(
    estimator: Estimator, pairs: Pairs, evidence: Evidence | None, scene: SceneViews
) -> tuple[np.ndarray, np.ndarray, float | None] | None:
    """The matrix, its inliers and any bound. With stated errors it is a fit to the caller's points alone.
    Otherwise the images' own fit, which is finer, takes its place where the two roughly agree."""
    threshold = scene.tolerance
    if pairs.errors:
        used = np.flatnonzero(pairs.is_proved & (pairs.confidence >= LIKELY))
        errors, box = (pairs.errors[0][used], pairs.errors[1][used]), scene.views[0].box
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
    if evidence is None or pairs.errors or evidence.scene.fit.is_rough:
        return matrix, inliers, None
    return evidence.matrix if evidence.gap_to(matrix) < MOST_REFINED * threshold else matrix, inliers, None


def _on_the_pairs(estimator: Estimator, pairs: Pairs, threshold: float) -> np.ndarray | None:
    """The likely ones, unless they are few."""
    chosen = np.argsort(-pairs.confidence, kind="stable")[: max(int((pairs.confidence >= LIKELY).sum()), 20)]
    if (matrix := estimator.robust(pairs.starts[chosen], pairs.ends[chosen], threshold)) is None:
        return None
    near = misses(matrix, pairs.starts, pairs.ends) < threshold
    return estimator.least_squares(pairs.starts[near], pairs.ends[near])


def _on_the_warp(estimator: Estimator, scene: PreparedScene) -> np.ndarray | None:
    """Found points only sample the warp, and across sensors few coincide. So its surest nodes serve."""
    (a, b), warp = scene.fit.canvases, scene.fit.warp
    rows, columns = warp.targets.shape[:2]
    nodes = warp.origin + np.mgrid[:columns, :rows].reshape(2, -1).T * warp.step
    nodes = nodes[a.shows(nodes) & b.shows(warp.targets.swapaxes(0, 1).reshape(-1, 2))]
    nodes = np.random.default_rng(0).permutation(nodes)[: WARP_NODES**2]
    if not len(nodes):
        return None
    confidence = scene.matcher.scorers.transfer(warp_signals(scene.fit, nodes))
    nodes = nodes[confidence >= min(np.median(confidence), LIKELY)]
    return estimator.robust(nodes, warp(nodes), scene.tolerance)


def _is_mirrored(pairs: Pairs) -> bool:
    if len(pairs.starts) < 3:
        return False
    ours, theirs = ((one - one.mean(axis=0)) @ [1, 1j] for one in (pairs.starts, pairs.ends))
    return bool(abs(ours @ theirs) > 1.01 * abs(ours.conj() @ theirs))


def _errors(evidence: Evidence) -> Errors:
    """In b's pixels."""
    errors = evidence.scene.matcher.scorers.transform(evidence.signals())
    return errors.at_least(LEAST_ERROR).times(evidence.scene.fit.unit)


def _doubt(evidence: Evidence, kind: str, support: np.ndarray, tolerance: float, gap: float) -> str | None:
    fit, name = evidence.scene.fit, "affine map" if kind == "affine" else kind
    if fit.is_rough:
        return "the images share only their outlines"
    if fit.is_ambiguous:
        return "the scene repeats or is symmetric, so other transforms fit as well"
    if fit.is_weak:
        return "so little agrees that it may be chance"
    if (missed := evidence.share_missed(1.5 * tolerance)) > MOST_MISSED:
        cause = (
            "has depth or bends" if kind == "homography" else "has depth, or needs a more general transform"
        )
        return f"no {name} describes the scene, which {cause}: {missed:.0%} of the overlap is missed"
    if evidence.share_spanned(support) < LEAST_SPANNED:
        return "its inliers lie in one corner of the overlap, or along a line"
    if gap >= tolerance:
        return f"the points put it {gap:.1f} px from where the images do"
    return None
