"""From `transfer`'s files to its work: the templates, the labels that stay, and the objects to label."""

import sys
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from certmatch.cli.jobs import SIDE_FLAGS, printable
from certmatch.cli.labelled import Kind, Labelled
from certmatch.cli.outputs import check_writable
from certmatch.cli.targets import Target, find_targets, target_of
from certmatch.cli.templates import LabelFile, corrections_in, kind_of, one_template
from certmatch.images import PICTURE_NAME
from certmatch.request import MOST_TEMPLATES
from certmatch.sides import checked_options


@dataclass(frozen=True)
class Plan:
    kind: Kind
    templates: list[Labelled]
    targets: list[Target]
    kept: dict[int, list[Labelled]]  # a person's labels, by their target; past the last, those without one

    @classmethod
    def of(cls, arguments: Namespace) -> "Plan":
        own, sources = _split(arguments)
        check_writable(arguments.out, arguments.inputs)
        out, folder = arguments.out, arguments.image_folder
        options = checked_options({"a": {name: getattr(arguments, name) for name in SIDE_FLAGS}}).a
        given = [one_template(own[0], own[1], options)] if own else []
        name = given[0].kind if given else None
        files = [
            LabelFile.read(path, options.format, arguments.category or name) for path in arguments.templates
        ]
        name = name or (files[0].kind if files else None)
        targets = find_targets(sources, folder, arguments.category, name)
        if name and not arguments.category:
            _warn_of_another_kind(name, targets[0])

        shared, theirs = options.model_copy(update={"box": None}), [one.by_people(out) for one in files]
        listed = [one for file in theirs for one in file.placed(shared, folder, targets)]
        if passed_over := sum(len(one.objects) for one in files) - len(listed):
            _say(f"{passed_over} of the objects in --templates are estimates that no one has corrected.")
        every = given + listed or [one for file in files for one in file.placed(shared, folder, targets)]
        kind = kind_of(every)
        templates = [one.as_labelled(kind, every[0]) for one in every]

        kept: dict[int, list[Labelled]] = {}
        for one in templates[: len(given) + len(listed)]:
            if (index := _index_of(one, targets)) is not None:
                kept.setdefault(index, []).append(one)
        newer = {*kept}
        for corrected in corrections_in(out, folder, targets):
            with suppress(ValueError):  # of other landmarks
                index = _index_of(one := corrected.as_labelled(kind, every[0]), targets)
                if index not in newer:
                    kept.setdefault(len(targets) if index is None else index, []).append(one)
        boxed = [*templates[: len(given)], *_boxed_like(templates[len(given) :], targets)]
        return cls(kind, _within_the_limit(boxed), targets, kept)

    @property
    def to_label(self) -> list[int]:
        return [index for index in range(len(self.targets)) if index not in self.kept]

    def with_kept(self, estimated: dict[int, Labelled]) -> list[Labelled]:
        """In the targets' order."""
        objects = []
        for index, target in enumerate(self.targets):
            kept = self.kept.get(index, [])
            objects += [
                replace(one, target=replace(target, box=target.box or one.target.box)) for one in kept
            ]
            objects += [estimated[index]] if index in estimated else []
        return objects + self.kept.get(len(self.targets), [])


def _split(arguments: Namespace) -> tuple[list[Path], list[Path]]:
    """Any template's image and points, and the rest."""
    first, *rest = arguments.inputs
    has_points = len(rest) > 1 and not rest[0].is_dir() and not PICTURE_NAME.search(rest[0].name)
    if arguments.templates and not (has_points and PICTURE_NAME.search(first.name)):
        return [], arguments.inputs
    if len(rest) < 2:
        arguments.usage_error(
            "give a template, its keypoint file and the images; or --templates and the images"
        )
    return arguments.inputs[:2], arguments.inputs[2:]


def _index_of(one: Labelled, targets: list[Target]) -> int | None:
    return target_of(one.target, [point for point in one.points if point], targets)


def _boxed_like(templates: list[Labelled], targets: list[Target]) -> list[Labelled]:
    """An object should fill its box as the new ones fill theirs. A labelling tool may have drawn the box
    around the points, or left it out."""
    has_boxes, boxed = any(one.box for one in targets), []
    for one in templates:
        index = _index_of(one, targets)
        box = targets[index].box if index is not None else one.target.box if has_boxes else None
        boxed.append(replace(one, target=replace(one.target, box=box)))
    return boxed


def _within_the_limit(templates: list[Labelled]) -> list[Labelled]:
    distinct = [*{(one.target.path.resolve(), *one.points): one for one in templates}.values()]
    if len(distinct) > MOST_TEMPLATES:
        _say(f"Of {len(distinct)} templates, the {MOST_TEMPLATES} with the most points are used.")
        return sorted(distinct, key=lambda one: one.points.count(None))[:MOST_TEMPLATES]
    return distinct


def _warn_of_another_kind(kind: str, target: Target) -> None:
    if (theirs := target.category) and theirs.name.casefold() != kind.casefold():
        _say(f"Warning: the template is a {kind!r}, and the boxes are each a {theirs.name!r}.")


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)
