"""The labelled objects from which `transfer` works, and those that it must leave as a person made them."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from certmatch.checks import check_side
from certmatch.cli.coco_labels import OCCLUDED, Annotation, annotations_in, is_untouched, key_of
from certmatch.cli.jobs import printable
from certmatch.cli.labelled import Kind, Labelled, Landmark
from certmatch.cli.targets import Target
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

    def as_labelled(self, kind: Kind, reference: "Given") -> Labelled:
        """In the order of the kind's landmarks, which are `reference`'s."""
        own, order = self.found, list[int | None](range(len(kind.names)))
        if _are_named(own) and _are_named(reference.found) and {*(own.labels or [])} <= {*kind.names}:
            order = [*map({name: index for index, name in enumerate(own.labels or [])}.get, kind.names)]
        elif len(own.points) != len(order) or (_are_named(own) and _are_named(reference.found)):
            cause = f"its {len(own.points)} points are not the first template's {len(order)}"
            raise ValueError(f"{self.target.name}: {cause}; name them, or mark those that are missing")
        landmarks = [
            Landmark() if i is None else Landmark(own.points[i], is_occluded=i in self.occluded)
            for i in order
        ]
        return Labelled(self.target, self.size, landmarks)


def kind_of(given: list[Given]) -> Kind:
    """Names are gathered from all the objects, since some tools write only the points that were placed."""
    first = given[0].found
    if _are_named(first):
        names = [str(name) for one in given if _are_named(one.found) for name in one.found.labels or []]
        return Kind([*dict.fromkeys(names)], first.category or {})
    return Kind.named(first.labels or [None] * len(first.points), first.category or {})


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

    def by_people(self, out: Path) -> "LabelFile":
        """Without our own estimates that no one has touched. A labelling tool drops their mark, so they are
        also looked for in the earlier output."""
        known = annotations_in(out) | {
            key: one for key, one in annotations_in(self.path).items() if "needs_review" in one
        }
        return replace(
            self, objects=[one for one in self.objects if not is_untouched(known.get(key_of(one.points), {}))]
        )

    def placed(self, options: SideOptions, folder: Path | None, targets: list[Target]) -> Iterator[Given]:
        annotations = annotations_in(self.path)
        for one in self.objects:
            path = self._image_of(one, folder, targets)
            try:
                given = Given.on(Target(path, str(one.image_name)), one, options)
            except InputError as error:
                raise ValueError(f"{self.path}, {one.name}: {error.cause}") from None
            yield replace(given, occluded=_occluded(annotations.get(key_of(one.points), {})))

    def _image_of(self, found: Keypoints, folder: Path | None, targets: list[Target]) -> Path:
        if not (name := (found.image_name or "").replace("\\", "/")):
            raise ValueError(f"{self.path} names no image; give it after its image, as the first two files")
        short = PureWindowsPath(name).name
        for paths in (
            {top / name for top in (folder,) if top},
            {self.path.parent / name},
            {one.path for one in targets if one.name == name},
            {self.path.parent / short},
            {one.path for one in targets if one.path.name == short},
            {path for top in {one.path.parent for one in targets} if (path := top / short).is_file()},
        ):
            if len(paths) > 1:
                raise ValueError(
                    f"{self.path} names {name!r}, which fits several images; give --image-folder"
                )
            if paths and (path := paths.pop()).is_file():
                return path
        raise ValueError(f"{self.path} names the image {name!r}, which was not found; give --image-folder")


def corrections_in(out: Path, folder: Path | None, targets: list[Target]) -> list[Given]:
    """A person's labels in an earlier COCO output. Any other file is only kept as a backup."""
    theirs = {
        key
        for key, one in annotations_in(out).items()
        if not (is_untouched(one) if "estimate" in one else "confidence" in one)
    }
    found: list[Given] = []
    with suppress(ValueError, OSError):
        earlier = LabelFile.read(out, None, None)
        corrected = [one for one in earlier.objects if key_of(one.points) in theirs]
        found += replace(earlier, objects=corrected).placed(SideOptions(), folder, targets)
    return found


def _kind(found: Keypoints) -> str:
    return str((found.category or {}).get("name") or "")


def _occluded(annotation: Annotation) -> frozenset[int]:
    return frozenset(i for i, flag in enumerate(annotation.get("keypoints", [])[2::3]) if flag == OCCLUDED)
