"""Why a job abstained, and what would help."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from certmatch.checks import CheckedSide, listing
from certmatch_models.certify.smoothing import Evidence, Smoothing
from certmatch_worker.engine.radius_units import KeypointUnits, RadiusUnits

STEADY_SHARE = 0.9
CROWDED_SIGMAS = 3  # at this gap, noise swaps two look-alike points in about one sample of 15


def unstable_points(evidence: Evidence) -> list[int]:
    """Core pairs missing from over a tenth of the samples, worst first."""
    hits = evidence.counts.hits
    shaky = [point for point in evidence.matched if hits[point] < STEADY_SHARE * evidence.samples]
    return sorted(shaky, key=lambda point: hits[point])


def abstention_reason(evidence: Evidence, unstable: list[int]) -> str:
    """`unstable` is in the caller's indices."""
    if not evidence.matched:
        return (
            "No pair won a majority of the selection samples, so nothing is matched. If the images do share "
            "points, try a smaller sigma, a box around each object, or allow_unmatched: false."
        )
    count, samples, core = evidence.headline().count, evidence.samples, len(evidence.matched)
    reason = [
        f"Only {count} of {samples} noisy matches kept {evidence.required} of the {core} pairs, "
        "which does not prove a majority."
    ]
    if unstable:
        reason.append(f"Points {listing(unstable)} of a kept changing partner; leaving them out would help.")
    reason.append("A smaller sigma would steady the match.")
    for required in evidence.rows:
        if required < evidence.required and evidence.subspace(required).radius:
            reason.append(
                f"Similarity {evidence.similarity_of(required):g} ({required} pairs) holds; see subspaces."
            )
            break
    if evidence.stopped_because == "target_ruled_out":
        reason.append(
            "It stopped early because target_radius is out of reach; a smaller radius may still hold."
        )
    elif enough := _samples_to_certify(count, samples, evidence.smoothing):
        reason.append(f"At this rate, about {enough} samples would certify it.")
    return " ".join(reason)


def failure_notice(failed: int, drawn: int) -> str:
    return (
        f"The matcher gave no valid answer in {failed} of {drawn} samples. An answer lists, for each "
        "point of a, a different index in b, or -1; a numerical error counts as none."
    )


def _samples_to_certify(count: int, samples: int, smoothing: Smoothing) -> int | None:
    factors = (2**doublings for doublings in range(1, 11))
    return next(
        (samples * f for f in factors if smoothing.bound(count * f, samples * f, smoothing.alpha) > 0.5), None
    )


def crowding_warnings(sides: Sequence[CheckedSide], units: RadiusUnits | None) -> list[str]:
    """Advice only: the clean points must never choose the noise."""
    if not isinstance(units, KeypointUnits):
        return []
    warnings = []
    for name, side, noise in zip("ab", sides, units.noises, strict=True):
        gaps = KDTree(side.points).query(side.points, k=2)[0][:, 1]
        if crowded := np.array(side.indices, dtype=int)[gaps < CROWDED_SIGMAS * noise.sigma].tolist():
            warnings.append(
                f"{name}: points {listing(crowded)} lie too close together for sigma {noise.sigma:.3g} px "
                f"(within {CROWDED_SIGMAS} sigma of another), so noise can swap them. "
                "A smaller sigma would help."
            )
    return warnings
