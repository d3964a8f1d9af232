"""The last step of every job, and the one place where a result is built."""

from collections.abc import Callable, Sequence

import numpy as np

from certmatch.result import Result
from certmatch_worker.engine.findings import Findings
from certmatch_worker.engine.rounding import rounded_down
from certmatch_worker.engine.summary import summary_of
from certmatch_worker.engine.trust import Trust

MoreWarnings = Callable[[str], Sequence[str]]
"""From the name of the model that ran to the warnings of whoever runs the job."""


def no_warnings(model: str) -> list[str]:
    return []


def report(found: Findings, trust: Trust, same_scene: float | None, more_warnings: MoreWarnings) -> Result:
    same_scene = None if same_scene is None else rounded_down(np.array([same_scene]))[0]
    guarantee, untested = trust.guarantee()
    return Result(
        summary=summary_of(found, trust.threshold, same_scene),
        proved=found.proved,
        matches=found.matches,
        unmatched=found.unmatched,
        certificate=found.certificate,
        subspaces=found.subspaces,
        noise=found.noise,
        provenance=found.provenance,
        warnings=[
            *found.warnings,
            *_about_the_images(found),
            *untested,
            *more_warnings(found.provenance.model),
        ],
        related=found.related,
        same_scene=same_scene,
        min_confidence=trust.threshold,
        tolerance=found.tolerance and round(found.tolerance, 4),
        precision_guarantee=guarantee,
        transferred=found.transferred,
        transform=found.registered.transform if found.registered else None,
        leave_one_out=found.leave_one_out,
        detected=found.detected,
    )


def _about_the_images(found: Findings) -> list[str]:
    if found.doubts or not found.looks_unrelated:
        return [doubt.warning for doubt in found.doubts]
    is_any_trusted = any(pair.trusted for pair in found.pairs)
    outcome = (
        "only the low min_confidence lets any match be trusted" if is_any_trusted else "nothing is trusted"
    )
    return [
        f"The images look unrelated (related is {found.related:.2f}), so {outcome}. "
        "If they do show one kind of object, put a box around each."
    ]
