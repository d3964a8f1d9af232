"""A result in a sentence or two: first whether to act on it, and then how stable it is."""

from math import ceil, floor

from certmatch.notices import Notice, listing
from certmatch_worker.engine.findings import Findings
from certmatch_worker.engine.transform import Registered

NAMES = {"affine": "affine map", "deformable": "deformable warp"}
LONGEST_LABEL = 40


def summary_of(
    found: Findings, cause: Notice | None, threshold: float, same_scene: float | None, is_scene: bool
) -> str:
    if found.registered:
        return f"{_transform(found, found.registered, cause)} {_proof(found)}".strip()
    trusted, total = sum(pair.trusted for pair in found.pairs), len(found.pairs)
    things = "transferred points" if found.transferred else "matches"
    if not trusted:
        why = _why_untrusted(found, cause, threshold, things)
        return f"Nothing is trusted. {why} {_proof(found)}".strip()
    lead = f"{trusted} of {total} {things} {'is' if trusted == 1 else 'are'} trusted{_within(found)}"
    if any(one.code == "mirror_image" for one in found.notices):
        lead += ", between an image and its mirror image"
    elif same_scene is not None and same_scene < 0.5 <= (found.related or 0):
        lead += ", between two things of one kind, not two views of one scene"
    elif is_scene and (same_scene or 0) > 0.5:
        lead += ", between two views of one scene"
    return f"{lead}. {_proof(found) or _stability(found)}".strip()


def _transform(found: Findings, registered: Registered, cause: Notice | None) -> str:
    name = NAMES.get(kind := str(found.provenance.transform), kind)
    if (transform := registered.transform) is None:
        return f"No {name} could be fitted. {cause.without_advice() if cause else ''}"
    error = f"its median error is probably under {ceil(transform.error_radius * 100) / 100:g} px"
    within = f"to within {round(registered.tolerance, 2):g} px"
    if not transform.trusted:
        return f"The {name} is not trusted" + (
            f". {cause.without_advice()}" if cause else f" {within}: {error}."
        )
    verdict = f"The {name} is trusted {within}: {error}."
    if transform.bound is None:
        return verdict
    bound = ceil(transform.bound * 100) / 100
    return f"{verdict} If its inliers are right and obey one {name}, it is nowhere off by over {bound:g} px."


def _why_untrusted(found: Findings, cause: Notice | None, threshold: float, things: str) -> str:
    total, reasons = len(found.pairs), {one.distrust for one in found.pairs}
    if reasons == {"no_confidence"}:
        return f"The model gives its {total} {things} no confidence. {_stability(found)}".strip()
    if "not_proved" in reasons:
        return "The confident matches could change within `max_error`."
    if "not_certified" in reasons:
        return "The confident matches changed under noise, so none of them is certified."
    if cause:
        return cause.without_advice()
    if not total:
        return "No points could be matched."
    return f"None of the {total} {things} reaches a confidence of {threshold:g}{_within(found)}."


def _within(found: Findings) -> str:
    return (
        f" to within {round(found.tolerance, 1) or found.tolerance:g} px"
        if found.transferred and found.tolerance
        else ""
    )


def _proof(found: Findings) -> str:
    if found.proved is None or not found.matches:
        return ""
    weakest_first = sorted(found.matches, key=lambda match: match.exact_radius or 0)
    radius = floor((weakest_first[0].exact_radius or 0) * 100) / 100
    if found.proved:
        return "Every match is proved: no move within `max_error` can change it."
    unproved = [match for match in weakest_first if not match.proved]
    a = listing([_point(match.a, match.label_a) for match in unproved])
    b = listing([_point(match.b, match.label_b) for match in unproved])
    points, is_are = ("Point", "is") if len(unproved) == 1 else ("Points", "are")
    whole = f"is proved for errors under {radius:g} px" if radius else "is not proved for any error"
    return (
        f"{len(unproved)} of {len(found.matches)} {is_are} not proved. {points} {a} of a, with {b} of b, "
        f"could swap or lose partners. The whole match {whole}."
    )


def _point(index: int, label: str | None) -> str:
    """A label is a caller's text, and backticks would mark it as one of our fields."""
    return repr(label[:LONGEST_LABEL].replace("`", "'")) if label else str(index)


def _stability(found: Findings) -> str:
    if (certificate := found.certificate) is None:
        return ""
    if certificate.radii is None or found.noise is None:
        own = sum(match.certified for match in found.matches)
        return f"{own} {'is' if own == 1 else 'are'} certified singly, but the match as a whole is not."
    radius = f"{floor(certificate.radii.joint * 1000) / 1000:g} ({found.noise.unit})"
    short = (
        f", short of the target of {certificate.target_radius:g}" if certificate.target_met is False else ""
    )
    return f"The match as a whole is certified within a joint radius of {radius}{short}."
