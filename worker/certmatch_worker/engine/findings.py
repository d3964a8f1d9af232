"""What a job of any kind has found: the parts from which its result is built."""

from dataclasses import dataclass, field

from certmatch.notices import Notice
from certmatch.result import (
    Certificate,
    Detected,
    LeaveOneOut,
    Match,
    NoiseUsed,
    Provenance,
    Subspace,
    Transferred,
    Unmatched,
)
from certmatch_worker.engine.transform import Registered


@dataclass(frozen=True)
class Findings:
    provenance: Provenance
    unmatched: Unmatched
    matches: list[Match] = field(default_factory=list)
    transferred: list[Transferred] = field(default_factory=list)
    registered: Registered | None = None
    leave_one_out: LeaveOneOut | None = None
    self_trained_on: int = 0
    detected: Detected | None = None
    certificate: Certificate | None = None
    subspaces: list[Subspace] = field(default_factory=list)
    noise: NoiseUsed | None = None
    related: float | None = None
    tolerance: float | None = None
    notices: list[Notice] = field(default_factory=list)

    @property
    def pairs(self) -> list[Match | Transferred]:
        return [*self.matches, *self.transferred]

    @property
    def proved(self) -> bool | None:
        if self.provenance.a.max_error is None and self.provenance.b.max_error is None:
            return None
        return bool(self.matches) and all(match.proved for match in self.matches)
