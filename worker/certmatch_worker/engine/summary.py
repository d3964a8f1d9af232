"""A result in a sentence or two: first whether to act on it, and then how stable it is."""

from math import floor

from certmatch.result import Result


def summary_of(result: Result, doubt: str | None, is_scene: bool, is_mirrored: bool) -> str:
    """`doubt` is the warning that says what is amiss with the images, if one does."""
    trusted, total = len(result.trusted_points()[0]), len(result.matches) + len(result.transferred)
    things = "transferred points" if result.transferred else "matches"
    if not trusted:
        cause = doubt.partition(". ")[0].rstrip(".") + "." if doubt else _why_untrusted(result, total, things)
        return f"Nothing is trusted. {cause}"
    between = "two views of one scene" if is_scene else "two objects of one kind"
    if result.related is None or result.related < 0.5:
        between = ""
    elif not is_scene and (result.same_scene is None or result.same_scene >= 0.5):
        between = ""  # they may well be one scene too
    elif not is_scene:
        between += ", not two views of one scene"
    lead = f"{trusted} of {total} {things} {'is' if trusted == 1 else 'are'} trusted"
    lead += f", between {between}" * bool(between) + ", of which b is mirrored" * is_mirrored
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
        return f"{own} are certified one by one, but the match as a whole is not."
    radius = f"{floor(certificate.radii.joint * 1000) / 1000:g} ({result.noise.unit})"
    short = (
        f", short of the target of {certificate.target_radius:g}" if certificate.target_met is False else ""
    )
    return f"The match as a whole is certified within a joint radius of {radius}{short}."
