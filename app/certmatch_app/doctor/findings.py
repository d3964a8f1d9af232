from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    text: str
    is_fault: bool = False


Findings = Iterator[Finding]


def fault(text: str) -> Finding:
    return Finding(text, is_fault=True)
