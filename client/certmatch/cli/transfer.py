import re
import sys
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from certmatch.cli import ABSTAINED, CERTIFIED, ERROR
from certmatch.cli.jobs import Failures, check_model, open_client, options_from, outcomes_of, printable
from certmatch.cli.label_files import Writer, writer_for
from certmatch.cli.labelled import Labelled
from certmatch.cli.outputs import replacing
from certmatch.cli.same_model import SameModel
from certmatch.cli.template_images import with_image_marks
from certmatch.cli.transfer_plan import Plan
from certmatch.cli.transfer_report import about_the_estimates, about_the_templates, totals
from certmatch.errors import InputError
from certmatch.request import Template
from certmatch.result import LeaveOneOut, ModelInfo, Result

SHOWN_WARNINGS = 3


@dataclass
class Progress:
    plan: Plan
    estimated: dict[int, Labelled] = field(default_factory=dict)
    failures: Failures = field(default_factory=Failures)
    warnings: Counter[str] = field(default_factory=Counter)
    leave_one_out: LeaveOneOut | None = None

    def add(self, index: int, outcome: Result | Exception) -> None:
        target = self.plan.targets[index]
        if isinstance(outcome, InputError) and not outcome.field.startswith(("b.", "body")):
            raise outcome  # it would be the same for every image
        if isinstance(outcome, Exception):
            return self.failures.add(target.name, outcome)
        self.warnings.update(re.sub(r" \(related is .*?\)", "", one) for one in outcome.warnings)
        self.leave_one_out = outcome.leave_one_out
        wanted = [any(points) for points in zip(*(one.points for one in self.plan.templates), strict=True)]
        try:
            self.estimated[index] = Labelled.estimated(target, outcome, wanted)
        except ValueError as error:
            self.failures.add(target.name, error)


def run(arguments: Namespace) -> int:
    writer, plan = writer_for(arguments.out, arguments.out_format), Plan.of(arguments)
    options, progress, todo = options_from(arguments) | _from(plan.templates), Progress(plan), plan.to_label
    pairs = [{"image_b": plan.targets[index].path, "b": {"box": plan.targets[index].box}} for index in todo]
    with open_client(arguments.url) as client:
        check_model(arguments.model, models := client.models())
        if not arguments.model and all(one.box for one in plan.targets) and _auto_is_the_default(models):
            options["model"] = "otgm"  # boxes mark objects, so auto would only spend time looking for a scene
        same_model, image_a = SameModel(models, "run it again"), options.pop("image_a")
        try:
            with outcomes_of(
                client, [one | {"image_a": image_a} for one in pairs], arguments, options
            ) as outcomes:
                for number, outcome in outcomes:
                    if isinstance(outcome, Result):
                        same_model.check(outcome.provenance)
                    progress.add(todo[number], outcome)
        finally:
            _write(arguments, writer, progress)
    if progress.failures.count:
        return ERROR
    return CERTIFIED if all(any(one.points) for one in progress.estimated.values()) else ABSTAINED


def _auto_is_the_default(models: list[ModelInfo]) -> bool:
    return {("auto", True), ("otgm", False)} <= {(model.name, model.default) for model in models}


def _from(templates: list[Labelled]) -> dict[str, Any]:
    """The arguments that every pair shares."""
    first, *others = (
        Template(image=one.target.path.read_bytes(), keypoints=one.points, box=one.target.box)
        for one in templates
    )
    return {
        "image_a": first.image,
        "keypoints_a": first.keypoints,
        "a": {"box": first.box},
        "templates": others,
    }


def _write(arguments: Namespace, writer: Writer, progress: Progress) -> None:
    plan = progress.plan
    if plan.to_label and not progress.estimated:
        print(f"Nothing was labelled, so {arguments.out} was not written.", file=sys.stderr)
        return
    objects = with_image_marks(plan.with_kept(progress.estimated), arguments.out)
    with replacing(arguments.out, keeps_the_old=True) as file:  # which may have been reviewed since
        writer(file, objects, plan.kind)
    lines = [
        f"Warning, on {count} of them: {one}" for one, count in progress.warnings.most_common(SHOWN_WARNINGS)
    ]
    if progress.leave_one_out:
        lines += about_the_templates(progress.leave_one_out, plan.templates, plan.kind)
    done = len(plan.targets) - len(plan.to_label) + len(progress.estimated)
    lines += [
        *about_the_estimates(objects),
        f"{done} of {len(plan.targets)} labelled: {totals(objects)}; see {arguments.out}",
    ]
    print("\n".join(map(printable, lines)), file=sys.stderr)
