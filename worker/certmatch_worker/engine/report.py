"""The last step: from counts to the result that the caller reads, in the caller's own indices."""

import numpy as np

from certmatch.checks import CheckedSide
from certmatch.request import JobRequest
from certmatch.result import Certificate, Match, Provenance, Result, Subspace, Unmatched
from certmatch_models.certify.smoothing import Evidence
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_worker.engine.advice import (
    STEADY_SHARE,
    abstention_reason,
    crowding_warnings,
    failure_notice,
    unstable_points,
)
from certmatch_worker.engine.plan import Inputs, Plan
from certmatch_worker.engine.rulers import KeypointRuler, Ruler, guaranteed

Sides = tuple[CheckedSide, CheckedSide]
DECIMALS = 4  # beyond these, thread counts and processors differ


def report(
    request: JobRequest,
    sides: Sides,
    plan: Plan,
    evidence: Evidence,
    provenance: Provenance,
    are_found: bool = False,
) -> Result:
    """If the points `are_found` by the service, the caller cannot be advised to leave any out."""
    result = _matches_only(request, sides, evidence.core, provenance)
    if plan.ruler:
        _add_claims(result, sides, evidence, plan.ruler)
        result.certificate = _certificate(request, sides[0].indices, evidence, plan.ruler, are_found)
    return result


def add_exact_radii(result: Result, plan: Plan, inputs: Inputs, core: np.ndarray) -> None:
    assert plan.prepared
    if result.matches and (radii := plan.prepared.exact_radii(*inputs.points, core)) is not None:
        for match, radius in zip(result.matches, rounded_down(radii[core != UNMATCHED]), strict=True):
            match.exact_radius = radius


def explain_empty_core(result: Result, reason: str) -> None:
    """By a fault of the images, which explains it better than the noise does."""
    if result.certificate and not result.matches:
        result.certificate.reason = reason


def add_failures(result: Result, failed: int, drawn: int) -> None:
    """Where many samples failed, it is the matcher that needs mending, and not the noise."""
    result.warnings.append(notice := failure_notice(failed, drawn))
    if result.certificate and result.certificate.reason and failed > (1 - STEADY_SHARE) * drawn:
        result.certificate.reason = notice


def rounded_down(figures: np.ndarray) -> list[float]:
    return (np.floor(figures * 10**DECIMALS + 1e-9) / 10**DECIMALS).tolist()


def _matches_only(request: JobRequest, sides: Sides, partners: np.ndarray, provenance: Provenance) -> Result:
    """Partners (n,) among the present points, with no certificate."""
    a, b = sides
    pairs = [(a.indices[i], b.indices[j]) for i, j in enumerate(partners) if j != UNMATCHED]
    assert request.a.keypoints is not None and request.b.keypoints is not None
    matches = [
        Match(
            a=i,
            b=j,
            point_a=request.a.keypoints[i],
            point_b=request.b.keypoints[j],
            label_a=request.a.labels[i] if request.a.labels else None,
            label_b=request.b.labels[j] if request.b.labels else None,
        )
        for i, j in pairs
    ]
    unmatched = Unmatched(
        a=sorted({*a.indices} - {i for i, _ in pairs}), b=sorted({*b.indices} - {j for _, j in pairs})
    )
    return Result(
        matches=matches,
        unmatched=unmatched,
        certificate=None,
        subspaces=[],
        noise=None,
        provenance=provenance,
        warnings=a.warnings + b.warnings,
    )


def _add_claims(result: Result, sides: Sides, evidence: Evidence, ruler: Ruler) -> None:
    # Thousands of matches share a few counts, so each count is bounded once.
    hits = evidence.counts.hits.tolist()
    claims = {count: evidence.match(point) for count, point in {hits[i]: i for i in evidence.matched}.items()}
    radii = {count: guaranteed(ruler, claim.radius) for count, claim in claims.items()}
    for match, point in zip(result.matches, evidence.matched, strict=True):
        claim, radius = claims[hits[point]], radii[hits[point]]
        match.count, match.alpha, match.p_lower = claim.count, claim.alpha, claim.p_lower
        match.certified, match.radius = radius is not None, radius and radius.model_copy()
    result.subspaces = [_subspace(evidence, required, ruler) for required in evidence.rows]
    result.noise = ruler.noise()
    if isinstance(ruler, KeypointRuler):
        result.warnings += crowding_warnings(sides, ruler.noises)


def _subspace(evidence: Evidence, required: int, ruler: Ruler) -> Subspace:
    claim = evidence.subspace(required)
    return Subspace(
        similarity=evidence.similarity_of(required),
        required_matches=required,
        count=claim.count,
        alpha=claim.alpha,
        p_hat=claim.count / evidence.samples,
        p_lower=claim.p_lower,
        radius=guaranteed(ruler, claim.radius),
    )


def _certificate(
    request: JobRequest, indices: list[int], evidence: Evidence, ruler: Ruler, are_found: bool
) -> Certificate:
    claim = evidence.headline()
    unstable = [indices[point] for point in unstable_points(evidence)]
    return Certificate(
        certified=claim.radius is not None,
        reason=None if claim.radius else abstention_reason(evidence, [] if are_found else unstable),
        unstable_points=unstable,
        similarity=request.similarity,
        required_matches=evidence.required,
        count=claim.count,
        samples=evidence.samples,
        selection_samples=request.selection,
        alpha=claim.alpha,
        p_hat=claim.count / max(evidence.samples, 1),
        p_lower=claim.p_lower,
        mahalanobis_radius=claim.radius,
        alpha_total=3 * claim.alpha,
        bound="clopper_pearson" if request.target_radius is None else "beta_mixture_sequence",
        stopped_because=evidence.stopped_because,
        target_radius=request.target_radius,
        radii=ruler.radii(claim.radius) if claim.radius else None,
        sampled=ruler.sampled(claim.radius) if claim.radius else [],
        failed_samples=evidence.failed,
    )
