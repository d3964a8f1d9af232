import re
import sys
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from typing import Any

from certmatch.checks import check_side
from certmatch.cli import ABSTAINED, CERTIFIED, ERROR
from certmatch.cli.jobs import (
    SIDE_FLAGS,
    Failures,
    check_model,
    open_client,
    options_from,
    outcomes_of,
    printable,
)
from certmatch.cli.label_files import TRUSTED, Labelled, write_coco, write_csv
from certmatch.cli.outputs import check_writable, replacing
from certmatch.cli.same_model import SameModel
from certmatch.cli.targets import Target, find_targets
from certmatch.errors import InputError
from certmatch.images import displayed_size
from certmatch.keypoints.objects import Keypoints
from certmatch.request import SideOptions
from certmatch.result import ModelInfo
from certmatch.sides import RequestBuilder, checked_options, side_from_file

WRITERS = {".json": write_coco, ".csv": write_csv}
SHOWN_WARNINGS = 3


def run(arguments: Namespace) -> int:
    if arguments.out.suffix.lower() not in WRITERS:
        raise ValueError("--out must end in .json, for COCO keypoints, or in .csv")
    check_writable(arguments.out, [arguments.template, arguments.points, *arguments.images])
    options = options_from(arguments)
    own = {name: getattr(arguments, name) for name in SIDE_FLAGS}
    template, common = _template(arguments, checked_options(options | {"a": own}).a)
    kind = (template.category or {}).get("name")
    targets = find_targets(arguments.images, arguments.image_folder, arguments.category, kind and str(kind))
    if kind and not arguments.category:
        _warn_of_another_kind(kind, targets[0])
    pairs = [common | {"image_b": one.path, "b": {"box": one.box}} for one in targets]
    labelled: dict[int, Labelled] = {}
    failures, warnings = Failures(), Counter[str]()
    with open_client(arguments.url) as client:
        check_model(arguments.model, models := client.models())
        if not arguments.model and all(one.box for one in targets) and _auto_is_the_default(models):
            options["model"] = "otgm"  # boxes mark objects, so auto would only spend time looking for a scene
        same_model = SameModel(models, "run it again")
        try:
            with outcomes_of(client, pairs, arguments, options) as outcomes:
                for index, outcome in outcomes:
                    if isinstance(outcome, Exception):
                        if isinstance(outcome, InputError) and not outcome.field.startswith(("b.", "body")):
                            raise outcome  # it would be the same for every image
                        failures.add(targets[index].name, outcome)
                        continue
                    same_model.check(outcome.provenance)
                    warnings.update(re.sub(r" \(related is .*?\)", "", one) for one in outcome.warnings)
                    try:
                        labelled[index] = Labelled.of(targets[index], outcome, template)
                    except ValueError as error:
                        failures.add(targets[index].name, error)
        finally:
            _write(arguments, [labelled[index] for index in sorted(labelled)], template, targets, warnings)
    if failures.count:
        return ERROR
    each_has_points = all(any(point.visibility for point in one.points) for one in labelled.values())
    return CERTIFIED if each_has_points else ABSTAINED


def _warn_of_another_kind(kind: object, target: Target) -> None:
    if (theirs := target.category) and theirs.name.casefold() != str(kind).casefold():
        warning = f"Warning: the template is a {kind!r}, and the boxes are each a {theirs.name!r}."
        print(printable(warning), file=sys.stderr)


def _auto_is_the_default(models: list[ModelInfo]) -> bool:
    return {("auto", True), ("otgm", False)} <= {(model.name, model.default) for model in models}


def _template(arguments: Namespace, own: SideOptions) -> tuple[Keypoints, dict[str, Any]]:
    """Its points, and the arguments that every pair shares."""
    image = arguments.template.read_bytes()
    found = RequestBuilder().keypoints(arguments.points, arguments.template, own, "a")
    side, reading = side_from_file(image, found, own, "a")
    for remark in (*reading.notes, *reading.warnings) if reading else ():
        print(printable(f"{arguments.points.name}: {remark}"), file=sys.stderr)
    check_side(side, displayed_size(image, "a.image"), "a", fewest=1)
    common = {"image_a": image, "keypoints_a": side.keypoints, "a": {"box": side.box}}
    return replace(found, points=side.keypoints or []), common


def _write(
    arguments: Namespace,
    objects: list[Labelled],
    template: Keypoints,
    targets: list[Target],
    warnings: Counter[str],
) -> None:
    if not objects:
        print(f"Nothing was labelled, so {arguments.out} was not written.", file=sys.stderr)
        return
    with replacing(arguments.out, keeps_the_old=True) as file:  # which may have been reviewed since
        WRITERS[arguments.out.suffix.lower()](file, objects, template)
    for warning, count in warnings.most_common(SHOWN_WARNINGS):
        print(f"Warning, on {count} of them: {printable(warning)}", file=sys.stderr)
    points = [point for one in objects for point in one.points]
    trusted = sum(one.visibility == TRUSTED for one in points)
    doubtful = sum(one.needs_review for one in points)
    counts = f"{trusted} points trusted, {doubtful} to review"
    print(f"{len(objects)} of {len(targets)} labelled: {counts}; see {arguments.out}", file=sys.stderr)
