"""The labelled objects from which `transfer` works, and those that it must leave as a person made them."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from certmatch.checks import check_side
from certmatch.cli.coco_labels import (
    OCCLUDED,
    Annotation,
    annotations_in,
    images_in,
    is_untouched,
    key_of,
    still_doubtful,
)
from certmatch.cli.jobs import printable
from certmatch.cli.labelled import Kind, Labelled, Landmark
from certmatch.cli.targets import Target
from certmatch.cli.template_images import ImageNotFound, ImageSearch
from certmatch.errors import InputError
from certmatch.images import displayed_size
from certmatch.keypoints import read_objects
from certmatch.keypoints.objects import Keypoints
from certmatch.request import SideOptions
from certmatch.sides import RequestBuilder, side_from_file


@dataclass(frozen=True)
class Given:
    """An object of a keypoint file, in the pixels of its image."""

    target: Target
    size: tuple[int, int]
    found: Keypoints
    occluded: frozenset[int] = frozenset()
    doubtful: frozenset[int] = frozenset()  # estimates that a person's corrections on the page left unchecked
    is_copy: bool = False  # as we wrote it into an earlier output

    @classmethod
    def on(cls, target: Target, found: Keypoints, options: SideOptions) -> "Given":
        image = target.path.read_bytes()
        side, reading = side_from_file(image, found, options, "a")
        size = displayed_size(image, "a.image")
        check_side(side, size, "a", fewest=1)
        warnings = (*reading.notes, *reading.warnings) if reading else ()
        placed = replace(found, points=side.keypoints or [], labels=side.labels, warnings=warnings)
        return cls(replace(target, box=side.box), size, placed)

    @property
    def kind(self) -> str | None:
        return _kind(self.found) or None

    def as_labelled(self, kind: Kind, are_named: bool) -> Labelled:
        """In the order of the kind's landmarks: by name, if those `are_named` and its own are too."""
        own, order = self.found, list[int | None](range(len(kind.names)))
        if are_named and _are_named(own):
            if unknown := [name for name in own.labels or [] if name not in kind.names]:
                raise ValueError(f"{self.target.name}: no template has its point {unknown[0]!r}")
            order = [*map({name: index for index, name in enumerate(own.labels or [])}.get, kind.names)]
        elif len(own.points) != len(order):
            cause = f"its {len(own.points)} points are not the other templates' {len(order)}"
            raise ValueError(f"{self.target.name}: {cause}; name them, or mark those that are missing")
        landmarks = [
            Landmark()
            if i is None
            else Landmark(own.points[i], needs_review=i in self.doubtful, is_occluded=i in self.occluded)
            for i in order
        ]
        return Labelled(self.target, self.size, landmarks, is_copy=self.is_copy)


def kind_of(given: list[Given]) -> Kind:
    first = given[0].found
    if names := names_in(one.found for one in given):
        return Kind(names, first.category or {})
    return Kind.named(first.labels or [None] * len(first.points), first.category or {})


def names_in(objects: Iterable[Keypoints]) -> list[str]:
    """They are gathered from all the objects, since some tools write only the points that were placed."""
    return [*dict.fromkeys(str(name) for one in objects if _are_named(one) for name in one.labels or [])]


def _are_named(found: Keypoints) -> bool:
    return bool(found.labels and all(found.labels) and len({*found.labels}) == len(found.labels))


def one_template(image: Path, points: Path, options: SideOptions) -> Given:
    found = RequestBuilder().keypoints(points, image, options, "a")
    given = Given.on(Target(image, image.name), found, options)
    for remark in given.found.warnings:
        print(printable(f"{points.name}: {remark}"), file=sys.stderr)
    return given


@dataclass(frozen=True)
class LabelFile:
    """A keypoint file whose objects name their images."""

    path: Path
    objects: list[Keypoints]

    @classmethod
    def read(cls, path: Path, stated_format: str | None, category: str | None) -> "LabelFile":
        objects = [
            one
            for one in read_objects(path.read_bytes(), str(path), stated_format).values()
            if any(one.points)
        ]
        kinds = {_kind(one).casefold(): _kind(one) for one in objects if _kind(one)}
        if len(kinds) > 1:
            if (category or "").casefold() not in kinds:
                names = ", ".join([*kinds.values()][:30])
                raise ValueError(f"{path} has the categories {names}; choose one of them with --category")
            objects = [one for one in objects if _kind(one).casefold() == (category or "").casefold()]
        if not objects:
            raise ValueError(f"{path} holds no labelled objects")
        return cls(path, objects)

    @property
    def kind(self) -> str | None:
        return _kind(self.objects[0]) or None

    def by_people(self, written: dict[tuple, Annotation]) -> "LabelFile":
        """Without our own estimates that no one has touched. A labelling tool drops their mark, so they are
        also looked for among those that earlier runs have `written`."""
        known = written | {
            key: one for key, one in annotations_in(self.path).items() if "needs_review" in one
        }
        return replace(
            self, objects=[one for one in self.objects if not is_untouched(known.get(key_of(one.points), {}))]
        )

    def spelled_as(self, names: list[str]) -> "LabelFile":
        """Letter case is ignored, unless it tells two of the names apart."""
        own = names_in(self.objects)
        spelling, folded = ({one.casefold(): one for one in some} for some in (names, own))
        if names and own and not spelling.keys() & folded.keys():
            cause = f"it has {own[0]!r}, and they have {names[0]!r}"
            raise ValueError(f"{self.path} shares no point's name with the first templates: {cause}")
        if len(spelling) < len(names) or len(folded) < len(own):
            return self
        objects = [
            replace(one, labels=[name and spelling.get(name.casefold(), name) for name in one.labels])
            if one.labels
            else one
            for one in self.objects
        ]
        return replace(self, objects=objects)

    def placed(
        self, options: SideOptions, search: ImageSearch, allow_missing_images: bool = False
    ) -> Iterator[Given]:
        """With `allow_missing_images`, an object of ours whose image is gone stays as the file has it."""
        annotations, images, named = annotations_in(self.path), images_in(self.path), dict[Path, str]()
        for one in self.objects:
            name, annotation = one.image_name or "", annotations.get(key_of(one.points), {})
            stated = images.get(name, {})
            try:
                given = Given.on(Target(search.path_of(name, self.path, stated), name), one, options)
            except ImageNotFound:
                if not (allow_missing_images and one.image_size):
                    raise
                path = self.path.parent / stated.get("relative_path", name)
                given = Given(Target(path, name, one.box, sha256=stated.get("sha256")), one.image_size, one)
            except InputError as error:
                raise ValueError(f"{self.path}, {one.name}: {error.cause}") from None
            if (other := named.setdefault(given.target.path.resolve(), name)) != name and not stated:
                cause = f"{other!r} and {name!r} both fit {given.target.path}"
                raise ValueError(f"{self.path}: {cause}; give --image-folder")
            names = [] if "confidence" in annotation else still_doubtful(annotation)
            doubtful = frozenset(
                i for i, label in enumerate((one.category or {}).get("keypoints") or []) if label in names
            )
            yield replace(
                given,
                occluded=_occluded(annotation),
                doubtful=doubtful,
                is_copy=is_untouched(annotation, "copy"),
            )


def corrections_in(out: Path, search: ImageSearch, kind: Kind, are_named: bool) -> list[Labelled]:
    """A person's labels in an earlier COCO output. Any other file is only kept as a backup."""
    theirs = {
        key
        for key, one in annotations_in(out).items()
        if key and not (is_untouched(one) if "estimate" in one else "confidence" in one)
    }
    if not theirs:
        return []
    try:
        earlier = LabelFile.read(out, None, None).spelled_as(kind.names if are_named else [])
        corrected = replace(earlier, objects=[one for one in earlier.objects if key_of(one.points) in theirs])
        placed = corrected.placed(SideOptions(), search, allow_missing_images=True)
        return [one.as_labelled(kind, are_named) for one in placed]
    except ValueError as error:
        raise ValueError(f"{out} holds labels that would be lost; choose another --out. {error}") from None


def _kind(found: Keypoints) -> str:
    return str((found.category or {}).get("name") or "")


def _occluded(annotation: Annotation) -> frozenset[int]:
    return frozenset(i for i, flag in enumerate(annotation.get("keypoints", [])[2::3]) if flag == OCCLUDED)
