"""The last step of every job, and the one place where a result is built."""

from collections.abc import Callable, Sequence

import numpy as np

from certmatch.notices import Notice
from certmatch.result import Result
from certmatch_worker.engine.advice import Adviser
from certmatch_worker.engine.causes import cause_in
from certmatch_worker.engine.choice import Choice
from certmatch_worker.engine.findings import Findings
from certmatch_worker.engine.rounding import rounded_down
from certmatch_worker.engine.summary import summary_of
from certmatch_worker.engine.transform import Registered
from certmatch_worker.engine.trust import Trust

MoreNotices = Callable[[str], Sequence[Notice]]
"""From the name of the model that ran to the notices of whoever runs the job."""


def no_notices(model: str) -> list[Notice]:
    return []


def report(
    found: Findings, trust: Trust, choice: Choice, adviser: Adviser, more_notices: MoreNotices
) -> Result:
    same_scene = None if choice.same_scene is None else rounded_down(np.array([choice.same_scene]))[0]
    guarantee, untested = trust.guarantee()
    notices = [*found.notices, *untested, *more_notices(found.provenance.model)]
    cause = cause_in(notices)
    if cause:
        # A judge that failed gave no confidence. Any other cause explains a low one.
        explained = "no_confidence" if cause.code == "judge_failed" else "low_confidence"
        for pair in found.pairs:
            pair.distrust = cause.code if pair.distrust == explained else pair.distrust
    if found.registered:
        cause = _of_the_transform(found.registered, cause)
        if cause and cause not in notices:
            notices.insert(0, cause)
        if cause and found.registered.transform:
            found.registered.transform.distrust = cause.code
    return Result(
        summary=summary_of(found, cause, trust.threshold, same_scene, bool(choice.scene)),
        proved=found.proved,
        matches=found.matches,
        unmatched=found.unmatched,
        certificate=found.certificate,
        subspaces=found.subspaces,
        noise=found.noise,
        provenance=found.provenance,
        notices=[*map(adviser.advised, notices)],
        related=found.related,
        same_scene=same_scene,
        min_confidence=trust.threshold,
        tolerance=found.tolerance and round(found.tolerance, 4),
        precision_guarantee=guarantee,
        transferred=found.transferred,
        transform=found.registered.transform if found.registered else None,
        leave_one_out=found.leave_one_out,
        self_trained_on=found.self_trained_on,
        detected=found.detected,
    )


def _of_the_transform(registered: Registered, of_the_matches: Notice | None) -> Notice | None:
    """Only a blank image says more of it than its own fit does."""
    is_blank = of_the_matches and of_the_matches.code == "blank_image"
    return of_the_matches if is_blank and registered.cause else registered.cause
