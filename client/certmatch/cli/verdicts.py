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
    "short of the target": ABSTAINED,
}


def was_transferred(result: Result) -> bool:
    return not result.provenance.b.points and not result.detected


def verdict(result: Result) -> str:
    if result.provenance.transform:
        return "registered" if result.transform and result.transform.trusted else "not registered"
    if result.proved is not None:
        return "proved" if result.proved else "not proved"
    if (certificate := result.certificate) is None:
        return "abstained" if was_transferred(result) and not result.transferred else "matched"
    if not certificate.certified:
        return "abstained"
    return "short of the target" if certificate.target_met is False else "certified"


def exit_code(result: Result) -> int:
    return EXIT_CODES[verdict(result)]
