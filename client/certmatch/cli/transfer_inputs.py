"""From `transfer`'s files to one label set: the earlier output, the images to label, and the templates."""

import os
import re
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path

from certmatch.cli.jobs import SIDE_FLAGS, Failures, say
from certmatch.errors import invalid
from certmatch.frames import Frame
from certmatch.images import PICTURE_NAME
from certmatch.labels.files import LabelFile, format_for, read_boxes
from certmatch.labels.image_search import ImageSearch
from certmatch.labels.merging import Merged, for_targets, lacking, merged, with_copies_of
from certmatch.labels.model import Image, LabelledObject, LabelSet
from certmatch.labels.names import folded, legible
from certmatch.labels.on_disk import (
    DiskSearch,
    Output,
    image_at,
    pictures_in,
    read_from,
    records_for,
)
from certmatch.labels.recognising import recognised
from certmatch.outputs import check_writable
from certmatch.request import SideOptions
from certmatch.sides import RequestBuilder, checked_options, side_from_file


@dataclass(frozen=True)
class Inputs:
    labels: LabelSet
    targets: set[str]  # the keys of the objects to label
    listed: set[str]  # of those that a label file has, which are written even without points
    passed_over: set[str]  # of the output's copies of templates that are no longer given
    unusable: int  # how many of the images to label were not found, or are of another size
    output: Output


def read_inputs(arguments: Namespace, failures: Failures) -> Inputs:
    (own, sources), out = _split(arguments), arguments.out
    check_writable(out, arguments.inputs)
    options = checked_options({"a": {name: getattr(arguments, name, None) for name in SIDE_FLAGS}}).a
    given = {own[1]: _one_template(own[0], own[1], options, out)} if own else {}
    kind = arguments.category or (given[own[1]].category if own else None)
    files = {
        one: LabelFile(
            one.read_bytes(), str(one), options.format, kind, one == out and bool(arguments.category)
        )
        for one in arguments.templates
    }
    kind = kind or next((one.category for one in files.values()), None)
    targets = _targets(sources, arguments, kind, failures)
    search = DiskSearch(targets.images, arguments.image_folder)
    output = Output(out, arguments.out_format, search)
    given |= {one: _templates(one, file, search, out, options.frame) for one, file in files.items()}

    if same := next((one for one in files if one.resolve() == out.resolve()), None):
        _check_form(files[same], arguments, options.frame)
    earlier = given[same] if same else _earlier(arguments, search, kind)
    return _assembled(arguments, given, earlier, targets, failures.count, output)


def _assembled(
    arguments: Namespace,
    given: dict[Path, LabelSet],
    earlier: LabelSet,
    targets: LabelSet,
    unusable: int,
    output: Output,
) -> Inputs:
    """The landmarks are in the templates' order, and the objects in that of the earlier output."""
    out, landmarks, templates = arguments.out, LabelSet(), LabelSet()
    others = {path: some for path, some in given.items() if path.resolve() != out.resolve()}
    for path, some in given.items():
        landmarks = _merged(landmarks, replace(some, objects=[], kept={}), path, {}).labels
    for path, some in others.items():
        templates = _merged(
            templates, for_targets(_accepted(some, arguments.accept), targets.images), path, others
        ).labels
    landmarks = replace(landmarks, category=targets.category or landmarks.category)
    if len(others) == len(given):
        earlier = replace(earlier, objects=[one for one in earlier.objects if not one.image.is_aside])
        _check_nothing_is_lost(landmarks, earlier, out)

    with_targets = merged(merged(landmarks, earlier).labels, targets, are_targets=True)
    both = _merged(with_targets.labels, templates, next(iter(given)), others | {out: earlier})
    say(
        *(f"The labels on {one.image.name} follow their template, which has changed." for one in both.updated)
    )
    labels = _accepted(with_copies_of(both.labels, templates), arguments.accept, must_exist=True)
    chosen, lent = ({labels.objects[place].key for place in one.places} for one in (with_targets, both))
    boxed, images = {one.image.key for one in targets.objects if one.box}, {one.key for one in targets.images}
    # Estimates go with a box that is no longer given.
    objects = [
        one for one in labels.objects if one.key in chosen or one.has_labels or one.image.key not in boxed
    ]
    return Inputs(
        replace(labels, objects=objects),
        {one.key for one in objects if one.image.key in images},
        {one.key for one in earlier.objects} | lent,
        {one.key for one in objects if one.is_copy and len(others) == len(given)} - lent,
        unusable,
        output,
    )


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


def _targets(sources: list[Path], arguments: Namespace, kind: str | None, failures: Failures) -> LabelSet:
    targets, search = LabelSet(), DiskSearch([], arguments.image_folder)
    objects = dict[tuple, LabelledObject]()
    for source in dict.fromkeys(sources):
        if source.suffix.lower() == ".json" and source.is_file():
            found = _boxes(source, search, arguments.category, kind, failures)
        else:
            paths = pictures_in(source) if source.is_dir() else [source] if source.exists() else []
            if not paths:
                raise ValueError(
                    f"{source} holds no images" if source.exists() else f"{source} does not exist"
                )
            names = [one.relative_to(source).as_posix() if one != source else None for one in paths]
            found = LabelSet(
                objects=[LabelledObject(image_at(*one)) for one in zip(paths, names, strict=True)]
            )
        for one in found.objects:
            objects.setdefault((one.image.key, one.box), one)
        category, kept = targets.category or found.category, found.kept | targets.kept
        targets = LabelSet(objects=[*objects.values()], category=category, kept=kept)
    if len({one.name for one in targets.images}) == len(targets.images):
        return targets
    top = os.path.commonpath([str(one.location) for one in targets.images])
    return targets.with_images(
        lambda one: replace(one, name=legible(Path(str(one.location)).relative_to(top).as_posix()))
    )


def _boxes(
    path: Path, search: DiskSearch, category: str | None, kind: str | None, failures: Failures
) -> LabelSet:
    def find(stated: Image) -> Image:
        found = search.beside(path).find(stated)
        if not found.location:
            failures.add(stated.name, ValueError("the image was not found; give --image-folder"))
        elif stated.size not in (None, found.size):
            cause = "its box was drawn on a {} x {} image, and this one is {} x {} as displayed"
            failures.add(stated.name, ValueError(cause.format(*stated.size or (), *found.size or ())))
            return stated
        return found

    boxes = read_boxes(path.read_bytes(), str(path), category or kind, find)
    if not boxes.objects:
        raise ValueError(f"{path} holds no images")
    if kind and boxes.category and folded(boxes.category) != folded(kind):
        if category:
            raise ValueError(f"{path} has boxes of the category {boxes.category}, and none of {category}")
        say(f"Warning: the template is a {kind!r}, and the boxes are each a {boxes.category!r}.")
    return replace(boxes, objects=[one for one in boxes.objects if one.image.location])


def _one_template(image: Path, points: Path, options: SideOptions, out: Path) -> LabelSet:
    found = RequestBuilder().keypoints(points, image, options, "a")
    _, reading = side_from_file(image.read_bytes(), found, options, "a")
    for remark in (*reading.notes, *reading.warnings) if reading else ():
        say(f"{points.name}: {remark}")
    file = LabelFile(points.read_bytes(), str(points), options.format, (found.category or {}).get("name"))
    labels = file.on_one_image(found, replace(image_at(image), is_aside=True), options)
    labels = recognised(labels, *records_for(points, file, DiskSearch([], None), out))
    return replace(labels, objects=labels.objects[:1])


def _templates(path: Path, file: LabelFile, search: DiskSearch, out: Path, frame: str | None) -> LabelSet:
    if not any(any(one.found.points) for one in file.entries):
        raise ValueError(f"{path} holds no labelled objects")
    if not file.names_images:
        raise ValueError(f"{path} names no image; give it after its image, as the first two files")
    labels = read_from(path, file, search, out, frame)
    for image in (one.image for one in labels.objects if one.has_labels and not one.image.location):
        if other := search.beside(path).namesake(image):
            cause = f"{other.location} is not the image that was labelled; give that one's --image-folder"
            raise ValueError(f"{path} names {image.name!r}, but {cause}")
        if path.resolve() != out.resolve() and not image.is_aside:
            raise ValueError(
                f"{path} names the image {image.name!r}, which was not found; give --image-folder"
            )
    return labels


def _earlier(arguments: Namespace, search: DiskSearch, kind: str | None) -> LabelSet:
    out = arguments.out
    if not (out.exists() and re.search(rb"\d", content := out.read_bytes())):  # so it holds no labels
        return LabelSet()
    try:
        file = LabelFile(content, str(out), None, kind, is_required=bool(arguments.category))
        _check_form(file, arguments, None)
        return read_from(out, file, search, out)
    except ValueError as error:
        raise ValueError(f"{out} holds labels that would be lost; choose another --out. {error}") from None


def _check_form(file: LabelFile, arguments: Namespace, frame: str | None) -> None:
    """Of the file that will be written over."""
    if file.format != format_for(arguments.out.name, arguments.out_format) or (
        file.entries and not file.names_images
    ):
        raise ValueError(f"{file.name} is a {file.format} file, which --out would not keep as it is")
    if frame and any(Frame.named(frame) != Frame.named(one.found.frame or "") for one in file.entries):
        raise ValueError(f"{file.name} would be written in another frame than --frame; choose another --out")


def _check_nothing_is_lost(templates: LabelSet, earlier: LabelSet, out: Path) -> None:
    kinds = {folded(one.category or "object") for one in (templates, earlier)} - {"object"}
    try:
        if len(kinds) > 1 and any(earlier.labelled):
            raise ValueError(
                f"its objects are each a {earlier.category!r}, and these a {templates.category!r}"
            )
        if names := lacking(templates, earlier):
            raise ValueError(f"no template has its point {names[0]!r}")
    except ValueError as error:
        raise ValueError(f"{out} holds labels that would be lost, so choose another --out: {error}") from None


def _merged(ours: LabelSet, theirs: LabelSet, path: Path, files: dict[Path, LabelSet]) -> Merged:
    """`files` are searched for those that disagree."""
    try:
        both = merged(ours, theirs)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    for image in (one.image for one in both.conflicts):
        named = [
            str(name)
            for name, labels in files.items()
            if any(one.has_labels and one.image.sha256 == image.sha256 for one in labels.objects)
        ]
        advice = "give only the right one as --templates, and as --out that one or a new file"
        raise ValueError(f"{' and '.join(named)} label an object of {image.name} differently; {advice}")
    return both


def _accepted(labels: LabelSet, names: list[str], must_exist: bool = False) -> LabelSet:
    search = ImageSearch(labels.images)
    found = {name: search.only(Image(legible(name))) for name in names}
    if must_exist and (unknown := [name for name, one in found.items() if not one]):
        raise invalid("--accept", f"{unknown[0]!r} is not the name of one image")
    keys = {one.key for one in found.values() if one}
    return replace(
        labels, objects=[one.accepted() if one.image.key in keys else one for one in labels.objects]
    )
