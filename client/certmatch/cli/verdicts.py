"""A result in one word, and as an exit code."""

from certmatch.cli import ABSTAINED, CERTIFIED
from certmatch.result import Result

EXIT_CODES = {
    "registered": CERTIFIED,
    "not registered": ABSTAINED,
    "proved": CERTIFIED,
    "not proved": ABSTAINED,
    "certified": CERTIFIED,
    "matched": CERTIFIED,
    "abstained": ABSTAINED,
    "not trusted": ABSTAINED,
    "short of the target": ABSTAINED,
}


def was_transferred(result: Result) -> bool:
    return not result.provenance.b.points and not result.detected


def verdict(result: Result) -> str:
    if result.provenance.transform:
        return "registered" if result.transform and result.transform.trusted else "not registered"
    if result.proved is False:
        return "not proved"
    certificate = None if result.proved else result.certificate  # a proof takes its place
    if not result.pairs or (certificate and not certificate.certified):
        return "abstained"
    reasons = {one.distrust for one in result.pairs}
    if None not in reasons and reasons != {"no_confidence"}:
        return "not trusted"  # nonsense can be stable too
    if certificate:
        return "short of the target" if certificate.target_met is False else "certified"
    return "proved" if result.proved else "matched"


def exit_code(result: Result) -> int:
    return EXIT_CODES[verdict(result)]
