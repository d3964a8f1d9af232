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
    certificate = result.certificate
    if result.proved is False:
        return "not proved"
    if not result.pairs or (not result.proved and certificate and not certificate.certified):
        return "abstained"
    if any(one.confidence is not None for one in result.pairs) and not any(
        one.trusted for one in result.pairs
    ):
        return "not trusted"  # nonsense can be stable too
    if result.proved or not certificate:
        return "proved" if result.proved else "matched"
    return "short of the target" if certificate.target_met is False else "certified"


def exit_code(result: Result) -> int:
    return EXIT_CODES[verdict(result)]
