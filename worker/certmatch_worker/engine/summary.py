"""A result in a sentence or two: first whether to act on it, and then how stable it is."""

from math import floor

from certmatch_worker.engine.findings import Findings


def summary_of(found: Findings, threshold: float, same_scene: float | None) -> str:
    trusted, total = sum(pair.trusted for pair in found.pairs), len(found.pairs)
    things = "transferred points" if found.transferred else "matches"
    if not trusted:
        return f"Nothing is trusted. {_why_untrusted(found, threshold, things).rstrip('.')}."
    lead = f"{trusted} of {total} {things} {'is' if trusted == 1 else 'are'} trusted"
    if any(doubt.is_mirror for doubt in found.doubts):
        lead += ", between an image and its mirror image"
    elif same_scene is not None and same_scene < 0.5 <= (found.related or 0):
        lead += ", between two things of one kind, not two views of one scene"
    elif found.is_scene and (same_scene or 0) > 0.5:
        lead += ", between two views of one scene"
    return f"{lead}. {_stability(found)}".strip()


def _why_untrusted(found: Findings, threshold: float, things: str) -> str:
    total, confidences = (
        len(found.pairs),
        [one.confidence for one in found.pairs if one.confidence is not None],
    )
    if found.doubts:
        return found.doubts[-1].warning.partition(". ")[0]
    if found.looks_unrelated:
        return "The images look unrelated."
    if not total:
        return "No points could be matched."
    if not confidences:
        return f"The model gives its {total} {things} no confidence. {_stability(found)}".strip()
    if max(confidences) >= threshold and found.certificate and max(confidences):
        return "The confident matches changed under noise, so none of them is certified."
    return f"None of the {total} {things} reaches a confidence of {threshold:g}."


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
