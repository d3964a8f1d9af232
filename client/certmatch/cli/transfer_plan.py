"""From `transfer`'s files to its work: the templates, the labels that stay, and the objects to label."""

import sys
from argparse import Namespace
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from certmatch.cli.coco_labels import annotations_in
from certmatch.cli.jobs import SIDE_FLAGS, printable
from certmatch.cli.labelled import Kind, Labelled, Landmark
from certmatch.cli.outputs import backups_of, check_writable
from certmatch.cli.own_labels import each_once
from certmatch.cli.targets import Target, find_targets, target_of
from certmatch.cli.template_images import ImageSearch
from certmatch.cli.templates import Given, LabelFile, corrections_in, kind_of, names_in, one_template
from certmatch.images import PICTURE_NAME
from certmatch.request import MOST_TEMPLATES, SideOptions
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

        search, shared = ImageSearch(folder, targets), options.model_copy(update={"box": None})
        files, are_named = _spelled_alike(given, files)
        theirs = ({own[0]: given} if own else {}) | _by_people(files, out, shared, search)
        every = [*chain(*theirs.values())] or [one for file in files for one in file.placed(shared, search)]
        kind = kind_of(every)

        labels = {path: [one.as_labelled(kind, are_named) for one in some] for path, some in theirs.items()}
        out = next((path for path in labels if path.resolve() == out.resolve()), out)
        if out not in labels:
            labels[out] = corrections_in(out, search, kind, are_named)
        in_output, labels = {one.target.path.resolve() for one in labels[out]}, each_once(labels, out)

        templates = [_without_doubtful_points(one) for path in theirs for one in labels[path]]
        templates = [one for one in templates if any(one.points)]
        templates = templates or [one.as_labelled(kind, are_named) for one in every]
        boxed = [*templates[: len(given)], *_boxed_like(templates[len(given) :], targets)]
        kept = _by_target([*chain(*labels.values())], in_output, targets)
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


def _spelled_alike(given: list[Given], files: list[LabelFile]) -> tuple[list[LabelFile], bool]:
    """As the first that names its points does, and whether any does."""
    groups = [one.found for one in given], *(one.objects for one in files)
    names = next(filter(None, map(names_in, groups)), [])
    return [one.spelled_as(names) for one in files], bool(names)


def _by_people(
    files: list[LabelFile], out: Path, options: SideOptions, search: ImageSearch
) -> dict[Path, list[Given]]:
    outputs = [*backups_of(out), out] if files else []
    written = {key: one for path in outputs for key, one in annotations_in(path).items()}
    listed = {one.path: [*one.by_people(written).placed(options, search)] for one in files}
    if passed_over := sum(len(one.objects) - len(listed[one.path]) for one in files):
        _say(f"{passed_over} of the objects in --templates are estimates that no one has corrected.")
    return listed


def _by_target(
    labels: list[Labelled], in_output: set[Path], targets: list[Target]
) -> dict[int, list[Labelled]]:
    """One that is on no target is kept if the output had its image, under a name that no other image has."""
    kept, paths = dict[int, list[Labelled]](), {one.name: one.path.resolve() for one in targets}
    for one in labels:
        if (index := _index_of(one, targets)) is not None:
            kept.setdefault(index, []).append(one)
        elif (path := one.target.path.resolve()) in in_output:
            names = [one.target.name, *("/".join(path.parts[-k:]) for k in range(2, len(path.parts) + 1))]
            name = next(name for name in names if paths.setdefault(name, path) == path)
            kept.setdefault(len(targets), []).append(replace(one, target=replace(one.target, name=name)))
    return kept


def _without_doubtful_points(one: Labelled) -> Labelled:
    return replace(one, landmarks=[Landmark() if point.needs_review else point for point in one.landmarks])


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
