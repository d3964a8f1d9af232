"""A result in a sentence or two: first whether to act on it, and then how stable it is."""

from math import floor

from certmatch.result import Result
from certmatch_models.confidence.vetoes import MIRRORED


def summary_of(result: Result, doubts: list[str], is_scene: bool) -> str:
    """`doubts` are the warnings that say what is amiss with the images, the most telling last."""
    trusted, total = len(result.trusted_points()[0]), len(result.matches) + len(result.transferred)
    things = "transferred points" if result.transferred else "matches"
    if not trusted:
        cause = doubts[-1].partition(". ")[0] if doubts else _why_untrusted(result, total, things)
        return f"Nothing is trusted. {cause.rstrip('.')}."
    lead = f"{trusted} of {total} {things} {'is' if trusted == 1 else 'are'} trusted"
    if MIRRORED in doubts:
        lead += ", between an image and its mirror image"
    elif result.same_scene is not None and result.same_scene < 0.5 <= (result.related or 0):
        lead += ", between two things of one kind, not two views of one scene"
    elif is_scene and (result.same_scene or 0) > 0.5:
        lead += ", between two views of one scene"
    return f"{lead}. {_stability(result)}".strip()


def _why_untrusted(result: Result, total: int, things: str) -> str:
    confidences = [one.confidence for one in result.matches if one.confidence is not None]
    confidences += [one.confidence for one in result.transferred]
    if result.related is not None and result.related < 0.5:
        return "The images look unrelated."
    if not total:
        return "No points could be matched."
    if not confidences:
        return f"The model gives its {total} {things} no confidence. {_stability(result)}".strip()
    if max(confidences) >= (result.min_confidence or 0) and result.certificate and max(confidences):
        return "The confident matches changed under noise, so none of them is certified."
    return f"None of the {total} {things} reaches a confidence of {result.min_confidence:g}."


def _stability(result: Result) -> str:
    if (certificate := result.certificate) is None:
        return ""
    if certificate.radii is None or result.noise is None:
        own = sum(match.certified for match in result.matches)
        return f"{own} {'is' if own == 1 else 'are'} certified singly, but the match as a whole is not."
    radius = f"{floor(certificate.radii.joint * 1000) / 1000:g} ({result.noise.unit})"
    short = (
        f", short of the target of {certificate.target_radius:g}" if certificate.target_met is False else ""
    )
    return f"The match as a whole is certified within a joint radius of {radius}{short}."
