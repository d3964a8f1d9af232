"""Recomputes a result's claims from its counts. It shares no code with the engine, so it checks that too.

docs/method.md has the formulas.
"""

import hashlib
import json
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from itertools import pairwise
from math import ceil, cos, exp, fsum, isclose, lgamma, log, log1p, pi, sqrt
from statistics import NormalDist
from typing import Any

from scipy.special import betaincinv

from certmatch.images import displayed_size
from certmatch.request import JobRequest
from certmatch.result import Certificate, Match, NoiseUsed, Radius, Result, Subspace, Transferred

Faults = Iterator[str]
STOPS = {
    "clopper_pearson": ("all_samples", "empty_core"),
    "beta_mixture_sequence": ("all_samples", "empty_core", "target_certified", "target_ruled_out"),
}


def faults_of(result: Result) -> list[str]:
    """Whatever does not follow from the counts, the noise and the options that the result states."""
    faults = [*_pairs(result), *_trust(result), *_proved(result)]
    if result.certificate is None:
        has_claims = result.subspaces or any(
            one.certified or one.radius or one.p_lower for one in result.matches
        )
        return faults + ["it has bounds or radii, and no certificate"] * bool(has_claims)
    if result.provenance.matches_given:
        faults.append("it has a certificate, though its matches were given")
    if not (result.noise and _is_in_range(result.certificate, result.noise)):
        return [*faults, "its noise, alpha, similarity or bound is missing or out of range"]
    return faults + [*_Claims(result, result.certificate, result.noise).faults()]


def faults_of_inputs(result: Result, request: JobRequest) -> list[str]:
    faults = []
    for key, side in request.sides.items():
        record = getattr(result.provenance, key)
        if hashlib.sha256(side.image).hexdigest() != record.image_sha256:
            faults.append(f"image {key} is not the one that this result was made from")
        else:
            faults += _equal(f"provenance.{key}.size", record.size, displayed_size(side.image))
        points = (
            getattr(result.detected, key) if result.detected and side.keypoints is None else side.keypoints
        )
        if hashlib.sha256(json.dumps(points).encode()).hexdigest() != record.keypoints_sha256:
            faults.append(f"the keypoints of {key} are not those that this result was made from")
            continue
        present = {index: tuple(point) for index, point in enumerate(points or []) if point}
        faults += _equal(f"provenance.{key}.points", record.points, len(present))
        pairs: list[Match | Transferred] = [*result.matches, *(result.transferred if key == "a" else [])]
        for pair in pairs:
            index = getattr(pair, key)
            faults += _equal(f"point {index} of {key}", getattr(pair, f"point_{key}"), present.get(index))
    return faults


def _is_in_range(certificate: Certificate, noise: NoiseUsed) -> bool:
    is_in_its_unit = (noise.on, noise.unit.partition(" ")[0]) in (("keypoints", "px"), ("pixels", "RGB"))
    is_noise = is_in_its_unit and min(noise.sigma) > 0 and 0 <= noise.correlation < 0.5
    return (
        is_noise
        and certificate.bound in STOPS
        and 0 < certificate.alpha < 0.5
        and 0 < certificate.similarity <= 1
    )


def _pairs(result: Result) -> Faults:
    """The point counts enter the radii, so they must be those of the lists."""
    for key, unmatched in result.unmatched:
        matched = [getattr(one, key) for one in result.matches]
        listed = [*({*matched} if result.provenance.matches_given else matched), *unmatched]
        listed += [one.a for one in result.transferred if key == "a" and one.point_a]
        if len({*listed}) < len(listed):
            yield f"a point of {key} is listed twice"
        yield from _equal(f"provenance.{key}.points", getattr(result.provenance, key).points, len(listed))


def _trust(result: Result) -> Faults:
    if (found := result.transform) and found.trusted and not found.confidence >= (result.min_confidence or 0):
        yield "the transform is trusted, though its confidence does not reach min_confidence"
    for pair in (one for one in result.pairs if one.trusted):
        if pair.distrust:
            yield f"point {pair.a} of a is trusted, though it has a reason for distrust"
        if (
            pair.confidence is None
            or result.min_confidence is None
            or not pair.confidence >= result.min_confidence
        ):
            yield f"point {pair.a} of a is trusted, though its confidence does not reach min_confidence"
        if isinstance(pair, Match) and result.certificate and not pair.certified:
            yield f"point {pair.a} of a is trusted, though its match is not certified"


def _proved(result: Result) -> Faults:
    """The proof itself needs the model. Its flags must at least agree with each other."""
    is_asked = any(side.max_error is not None for side in (result.provenance.a, result.provenance.b))
    flags = [match.proved for match in result.matches]
    yield from _equal("proved", result.proved, bool(flags) and all(flags) if is_asked else None)
    for match in result.matches:
        if (match.proved is not None) != is_asked:
            yield f"point {match.a} of a must say whether it is proved if, and only if, there is a max_error"
        elif match.trusted and match.proved is False:
            yield f"point {match.a} of a is trusted, though its match is not proved"


class _Claims:
    def __init__(self, result: Result, certificate: Certificate, noise: NoiseUsed) -> None:
        self.result, self.certificate, self.noise = result, certificate, noise
        # As many as are listed, which `_pairs` compares with what is stated.
        self.points = [max(len(result.matches) + len(unmatched), 1) for _, unmatched in result.unmatched]
        self.scales = [
            [sigma * (1 + 2 * noise.correlation * cos(pi * k / (n + 1))) for k in range(1, n + 1)]
            for sigma, n in zip(noise.sigma, self.points, strict=True)
        ]
        self.least = [min(scales) for scales in self.scales]

    def faults(self) -> Faults:
        yield from self._headline()
        matches, rows = self.result.matches, self.result.subspaces
        for index, match in enumerate(matches):
            yield from self._claim(f"matches.{index}", match, len(matches))
            yield from _equal(f"matches.{index}.certified", match.certified, match.radius is not None)
        for index, row in enumerate(rows):
            yield from self._claim(f"subspaces.{index}", row, len(rows))
            yield from _equal(
                f"subspaces.{index}.p_hat", row.p_hat, row.count / max(self.certificate.samples, 1)
            )
            if not (
                0 < row.similarity <= 1 and row.required_matches == _required(row.similarity, len(matches))
            ):
                yield f"subspaces.{index}.similarity does not give its required_matches"
        yield from self._counts_agree()

    def _headline(self) -> Faults:
        one, size = self.certificate, len(self.result.matches)
        p_lower = _lower_bound(one.bound, one.count, one.samples, one.alpha)
        radius = _quantile(p_lower)
        joint = radius and radius * min(self.least)
        expected: dict[str, Any] = {
            "bound": "clopper_pearson" if one.target_radius is None else "beta_mixture_sequence",
            "required_matches": _required(one.similarity, size),
            "alpha_total": 3 * one.alpha,
            "p_hat": one.count / max(one.samples, 1),
            "p_lower": p_lower,
            "mahalanobis_radius": radius,
            "certified": radius is not None,
            "target_met": None if one.target_radius is None else (joint or 0) >= one.target_radius,
            "radii": radius and self._radii(radius),
        }
        yield from _equal("certificate", one.model_dump(include={*expected}), expected)
        if one.stopped_because not in STOPS[one.bound] or (one.stopped_because == "empty_core") != (
            size == 0
        ):
            yield f"certificate.stopped_because cannot be {one.stopped_because} here"
        if one.stopped_because == "target_certified" and not expected["target_met"]:
            yield "certificate.stopped_because says that the target was certified, and it is not"

    def _claim(self, name: str, claim: Match | Subspace, among: int) -> Faults:
        alpha = self.certificate.alpha / among
        p_lower = _lower_bound(self.certificate.bound, claim.count or 0, self.certificate.samples, alpha)
        radius = _quantile(p_lower)
        expected = {
            "alpha": alpha,
            "p_lower": p_lower,
            "radius": radius and self._guaranteed(radius).model_dump(),
        }
        yield from _equal(name, claim.model_dump(include={*expected}), expected)

    def _counts_agree(self) -> Faults:
        """They all come from the same samples, so an edit of one shows in the others."""
        one, hits = self.certificate, [match.count or 0 for match in self.result.matches]
        rows = self.result.subspaces
        claims = sorted(
            [(one.required_matches, one.count), *((row.required_matches, row.count) for row in rows)]
        )
        if any(fewer[1] < more[1] for fewer, more in pairwise(claims)):
            yield "the counts of the certificate and the subspaces contradict each other"
        if max([count for _, count in claims] + hits) > one.samples - one.failed_samples:
            yield "a count is larger than the number of samples that did not fail"
        if not hits:
            yield from _equal("certificate.count", one.count, 0)
        elif (
            any(required * count > sum(hits) for required, count in claims)
            or (len(rows) == len(hits) and sum(row.count for row in rows) != sum(hits))
            or any(required == len(hits) and count > min(hits) for required, count in claims)
        ):
            yield "the counts of the matches and the subspaces contradict each other"

    def _guaranteed(self, radius: float) -> Radius:
        spread = sqrt(sum(n / least**2 for n, least in zip(self.points, self.least, strict=True)))
        per_point = radius / spread if self.noise.on == "keypoints" else None
        a, b = (radius * least for least in self.least)
        return Radius(a=a, b=b, joint=min(a, b), per_point=per_point)

    def _radii(self, radius: float) -> dict[str, Any]:
        radii = self._guaranteed(radius).model_dump()
        for key, scales in zip("ab", self.scales, strict=True):
            n = len(scales)
            volume = radius * sqrt(pi) * exp(fsum(map(log, scales)) / n - lgamma(n + 1) / (2 * n))
            is_points = self.noise.on == "keypoints"
            radii[key] = {
                "lower": radii[key],
                "upper": radius * max(scales),
                "volume": volume if is_points else None,
            }
        return radii


def _required(similarity: float, size: int) -> int:
    return max(ceil(Fraction(str(similarity)) * size), 1)


def _quantile(p_lower: float) -> float | None:
    return NormalDist().inv_cdf(p_lower) if 0.5 < p_lower < 1 else None


@cache
def _lower_bound(bound: str, count: int, samples: int, alpha: float) -> float:
    if count == 0:
        return 0.0
    if bound == "clopper_pearson":
        return float(betaincinv(count, samples - count + 1, alpha))
    # The p at which the Beta(1/2, 1/2) mixture's likelihood ratio reaches 1 / alpha, by bisection.
    mixture = lgamma(count + 0.5) + lgamma(samples - count + 0.5) - lgamma(samples + 1) - log(pi)
    low, high = 0.0, count / samples
    for _ in range(50):
        p = (low + high) / 2
        is_ruled_out = mixture - count * log(p) - (samples - count) * log1p(-p) >= -log(alpha)
        low, high = (p, high) if is_ruled_out else (low, p)
    return low


def _equal(name: str, stated: Any, expected: Any) -> Faults:
    if isinstance(stated, dict) and isinstance(expected, dict):
        for key in expected:
            yield from _equal(f"{name}.{key}", stated[key], expected[key])
    elif isinstance(stated, float) and isinstance(expected, float | int):
        # The engine rounds a bound down by up to 2e-13, which matters only near zero.
        if not isclose(stated, expected, rel_tol=1e-6, abs_tol=0 if "alpha" in name else 1e-9):
            yield f"{name} is {stated}, and should be {expected}"
    elif stated != expected:
        yield f"{name} is {stated}, and should be {expected}"
