"""Why a job abstained, and which of its points the noise unsettles."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from certmatch.checks import CheckedSide
from certmatch.notices import Notice, notice
from certmatch_models.certify.smoothing import Evidence
from certmatch_worker.engine.radius_units import KeypointUnits, RadiusUnits

STEADY_SHARE = 0.9
CROWDED_SIGMAS = 3  # at this gap, noise swaps two look-alike points in about one sample of 15


def unstable_points(evidence: Evidence) -> list[int]:
    """Core pairs missing from over a tenth of the samples, worst first."""
    hits = evidence.counts.hits
    shaky = [point for point in evidence.matched if hits[point] < STEADY_SHARE * evidence.samples]
    return sorted(shaky, key=lambda point: hits[point])


def no_majority(evidence: Evidence, removable: list[int], target: float | None, may_be_right: bool) -> Notice:
    """`removable` are unstable points in the caller's indices. More samples help only if `may_be_right`."""
    count, samples, smoothing = evidence.headline().count, evidence.samples, evidence.smoothing
    holding = (row for row in evidence.rows if row < evidence.required and evidence.subspace(row).radius)
    is_ruled_out = evidence.stopped_because == "target_ruled_out"
    factors = (2**doublings for doublings in range(1, 11) if may_be_right and not is_ruled_out)
    enough = (samples * f for f in factors if smoothing.bound(count * f, samples * f, smoothing.alpha) > 0.5)
    return notice(
        "no_majority",
        count=count,
        samples=samples,
        required=evidence.required,
        pairs=len(evidence.matched),
        unstable_points=removable if len(evidence.core) - len(removable) >= 2 else None,
        similarity=next(map(evidence.similarity_of, holding), None),
        ruled_out=target if is_ruled_out else None,
        retry_with=next(({"samples": one} for one in enough), None),
    )


def crowding(sides: Sequence[CheckedSide], units: RadiusUnits | None) -> list[Notice]:
    """It names no sigma, since the clean points must never choose the noise. None would part duplicates."""
    if not isinstance(units, KeypointUnits):
        return []
    notices = []
    for name, side, noise in zip("ab", sides, units.noises, strict=True):
        gaps = KDTree(side.points).query(side.points, k=2)[0][:, 1]
        if len(crowded := np.array(side.indices)[(gaps > 0) & (gaps < CROWDED_SIGMAS * noise.sigma)]):
            notices.append(notice("crowded_points", f"{name}.keypoints", points=crowded, sigma=noise.sigma))
    return notices
