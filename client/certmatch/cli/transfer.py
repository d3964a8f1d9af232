import time
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from certmatch.cli import ABSTAINED, CERTIFIED, ERROR
from certmatch.cli.jobs import Failures, check_model, open_client, options_from, outcomes_of, say
from certmatch.cli.same_model import SameModel
from certmatch.cli.self_training import unlabelled_templates
from certmatch.cli.transfer_inputs import Inputs, read_inputs
from certmatch.cli.transfer_report import about_the_estimates, about_the_templates, totals
from certmatch.errors import InputError
from certmatch.labels.estimating import Plan, plan_for, with_estimates
from certmatch.labels.model import LabelledObject
from certmatch.request import Template
from certmatch.result import LeaveOneOut, Result

SHOWN_WARNINGS = 3
WRITING_SHARE = 0.03  # of the time, so that a run that is killed loses little


class Progress:
    def __init__(self, inputs: Inputs, failures: Failures) -> None:
        self.inputs, self.failures, self.labels = inputs, failures, inputs.labels
        self.objects = {one.key: one for one in inputs.labels.objects}
        self.estimated, self.warnings = 0, Counter[str]()  # by code
        self.examples: dict[str, str] = {}
        self.leave_one_out: LeaveOneOut | None = None
        self._write_at = 0.0

    @property
    def targets(self) -> list[LabelledObject]:
        return [one for key, one in self.objects.items() if key in self.inputs.targets]

    def add(self, key: str, outcome: Result | Exception, plan: Plan) -> None:
        if isinstance(outcome, InputError) and not outcome.field.startswith(("b.", "body")):
            raise outcome  # it would be the same for every image
        if isinstance(outcome, Exception):
            self.failures.add(self.objects[key].image.name, outcome)
            return
        messages = {one.code: one.message for one in outcome.notices}
        self.warnings.update(messages.keys())
        self.examples = messages | self.examples
        self.leave_one_out, self.estimated = outcome.leave_one_out, self.estimated + 1
        self.objects[key] = with_estimates(self.objects[key], outcome, plan.wanted, plan.basis)
        if (start := time.monotonic()) >= self._write_at:
            self.write()
            self._write_at = start + (time.monotonic() - start) / WRITING_SHARE

    def write(self) -> None:
        objects = [one for key, one in self.objects.items() if not one.is_empty or key in self.inputs.listed]
        self.labels = self.inputs.output.write(replace(self.labels, objects=objects))
        self.objects |= {one.key: one for one in self.labels.objects}


def run(arguments: Namespace) -> int:
    inputs = read_inputs(arguments, failures := Failures())
    if not any(inputs.labels.labelled):
        raise ValueError("the templates hold only estimates; correct some, or give --accept for an image")
    options, progress = options_from(arguments), Progress(inputs, failures)
    with open_client(arguments.url) as client:
        check_model(arguments.model, models := client.models())
        plan = plan_for(inputs.labels, options, models, inputs.passed_over)
        same_model = SameModel(models, "run it again")
        say(*plan.left_out)
        todo = [progress.objects[key] for key in plan.to_estimate if key in inputs.targets]
        options |= _shared(plan, progress.targets if todo else [])
        image_a = options.pop("image_a")
        pairs = [{"image_a": image_a, "image_b": one.image.location, "b": {"box": one.box}} for one in todo]
        try:
            with outcomes_of(client, pairs, arguments, options) as outcomes:
                for number, outcome in outcomes:
                    if isinstance(outcome, Result):
                        same_model.check(outcome.provenance)
                    progress.add(todo[number].key, outcome, plan)
        finally:
            say(*same_model.which_ran())
            _finish(progress, plan, len(todo), arguments.out)
    if failures.count:
        return ERROR
    is_blank = (one.has_estimates and not any(point.at for point in one.points) for one in progress.targets)
    return ABSTAINED if any(is_blank) else CERTIFIED


def _shared(plan: Plan, targets: list[LabelledObject]) -> dict[str, Any]:
    """The arguments that every pair has."""
    if not plan.templates:
        raise ValueError("no template's image was found; give --image-folder")
    first, *others = (
        Template(
            image=Path(str(one.image.location)).read_bytes(),
            keypoints=one.keypoints,
            box=one.box,
            partial=one.partial,
        )
        for one in plan.templates
    )
    a = {"image_a": first.image, "keypoints_a": first.keypoints, "a": {"box": first.box}}
    return a | {"templates": others + unlabelled_templates(targets, plan), "model": plan.model}


def _finish(progress: Progress, plan: Plan, asked: int, out: Path) -> None:
    if (asked or not progress.targets) and not progress.estimated:
        say(f"Nothing was labelled, so {out} was not written.")
        return
    progress.write()
    targets = progress.targets
    labels = replace(progress.labels, objects=targets)
    for code, count in progress.warnings.most_common(SHOWN_WARNINGS):
        say(f"Warning, on {count} of them: {progress.examples[code]} [{code}]")
    if progress.leave_one_out:
        say(*about_the_templates(progress.leave_one_out, plan.templates, labels))
    say(*about_the_estimates(labels))
    planned = {*plan.to_estimate}
    if unchanged := sum(one.has_estimates for one in targets if one.key not in planned):
        say(f"The estimates on {unchanged} were up to date.")
    done = len(targets) - asked + progress.estimated
    say(f"{done} of {len(targets) + progress.inputs.unusable} labelled: {totals(targets)}; see {out}")
