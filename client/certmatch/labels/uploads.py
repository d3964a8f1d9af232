"""Images, label files and edited points that come to a label set with no disk behind them: the page's."""

from dataclasses import dataclass, field, replace

from certmatch.labels.files import RECORD, LabelFile, read_labels
from certmatch.labels.image_search import ImageSearch
from certmatch.labels.merging import aligned, as_copies, for_targets, merged
from certmatch.labels.model import Image, LabelledObject, LabelSet
from certmatch.labels.names import Names, folded, without_strays
from certmatch.labels.recognising import recognised
from certmatch.request import ImageBytes, Label

SHOWN = 3


@dataclass(frozen=True)
class Upload:
    name: Label
    content: ImageBytes
    image: Image | None = None  # that it was loaded for
    format: str | None = None
    frame: str | None = None
    category: Label | None = None


@dataclass(frozen=True)
class Side:
    names: Names
    object: LabelledObject
    added: int = 0  # how many of its last points were clicked on top of its file's


@dataclass(frozen=True)
class Additions:
    labels: LabelSet = field(default_factory=LabelSet)
    images: list[Image] = field(default_factory=list)  # to label
    files: list[Upload] = field(default_factory=list)
    sides: list[Side] = field(default_factory=list)


@dataclass
class Outcome:
    labels: LabelSet
    keys: list[str | None] = field(default_factory=list)  # of each image's object, and then of each side's
    unused: list[str] = field(default_factory=list)  # the files that name none of the images
    unread: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def take(self, theirs: LabelSet, source: str, are_targets: bool = False) -> list[str | None]:
        both = merged(self.labels, theirs, are_targets)
        for objects, outcome in (
            (both.conflicts, "the earlier labels stay; clear them to take these"),
            (both.updated, "takes the place of an earlier file"),
        ):
            if names := _listed([one.image for one in objects]):
                self.notes.append(f"{source} labels {names} differently, and {outcome}.")
        self.labels = both.labels
        return [both.labels.objects[place].key for place in both.places]


def add(asked: Additions) -> Outcome:
    """The files go first, so that their order and their names for the images stay."""
    folder = [*(one for one in asked.labels.images if one.location and not one.is_aside), *asked.images]
    at_hand = [
        *(one.object.image for one in asked.sides),
        *(one for one in asked.labels.images if one.location),
    ]
    labels = _with_late_images(asked.labels, ImageSearch(at_hand + asked.images))
    if not labels.names and asked.sides:
        first = asked.sides[0]
        labels = replace(
            labels,
            names=first.names[: len(first.names) - first.added],
            declared=len(first.names) - first.added,
        )

    read, records = Outcome(LabelSet(labels.names, declared=labels.declared)), dict[str, LabelSet]()
    for one in sorted(asked.files, key=lambda one: not one.name.endswith(RECORD)):
        try:
            file = LabelFile(one.content, one.name, one.format, one.category or labels.category)
            search = _search(one, folder, at_hand)
            if one.name.endswith(RECORD):
                records[one.name] = file.on_images(search.find)
                continue
            if not (file.names_images or one.image) and (image := _image_beside(one.name, folder)):
                file.entries = [
                    replace(each, object=replace(each.object, image=image)) for each in file.entries
                ]
            some = read_labels(
                file, search, records.get(one.name + RECORD), [labels, *records.values()], one.frame
            )
            some = for_targets(some, folder)
            if any(image.location for image in some.images):
                read.take(aligned(labels, some)[1], one.name)
            else:
                read.unused.append(one.name)
        except ValueError as error:
            read.unread.append(one.name)
            read.notes.append(f"{one.name} was not read: {str(error).removeprefix(f'{one.name}: ')}.")
    if absent := _listed([one for one in read.labels.images if not one.location]):
        read.notes.append(f"Not loaded, but kept in the labels: {absent}.")

    outcome = replace(read, labels=recognised(labels, None, records.values()) if records else labels)
    if read.labels.objects:
        outcome.take(as_copies(read.labels), "The file")
    outcome.keys += outcome.take(LabelSet(objects=[*map(LabelledObject, asked.images)]), "", are_targets=True)
    for side in asked.sides:
        own = LabelSet(side.names, [side.object.remembering(None)], len(side.names) - side.added)
        if side.added and len(outcome.labels.names) == own.declared:
            outcome.labels = replace(outcome.labels, names=outcome.labels.names + side.names[own.declared :])
        try:
            outcome.keys += outcome.take(recognised(own, None, [labels, *records.values()]), "The picture")
        except ValueError as error:
            outcome.keys.append(None)
            outcome.notes.append(f"The points of {side.object.image.name} stay out of the labels: {error}.")
    inside = {one.location for one in folder}
    outcome.labels = without_strays(outcome.labels, keeps_numbers=True).with_images(
        lambda one: replace(one, is_aside=one.location not in inside) if one.location else one
    )
    return outcome


def for_download(labels: LabelSet) -> LabelSet:
    """It may become the only file, so nothing in it is a copy, and templates are written like the rest."""
    objects = [
        replace(one, is_copy=False)
        for one in sorted(labels.objects, key=lambda one: not one.image.is_aside)
        if not (one.image.is_aside and one.is_empty)
    ]
    return replace(labels, objects=objects).with_images(
        lambda one: replace(one, is_aside=one.is_aside and not one.location)
    )


def _with_late_images(labels: LabelSet, search: ImageSearch) -> LabelSet:
    """An image may come after the file that labels it."""

    def known(image: Image) -> Image:
        found = None if image.location or image.sha256 else search.only(image)
        return replace(image, sha256=found.sha256) if found and image.size in (None, found.size) else image

    return labels.with_images(known)


def _search(upload: Upload, folder: list[Image], at_hand: list[Image]) -> ImageSearch:
    """A file whose own image has a namesake in the folder is of other photos."""
    own = upload.image
    if own and any(folded(one.name) == folded(own.name) and one.sha256 != own.sha256 for one in folder):
        return ImageSearch([own])
    names = {folded(one.name) for one in folder}
    return ImageSearch([*(one for one in at_hand if folded(one.name) not in names), *folder], at_hand)


def _image_beside(name: str, folder: list[Image]) -> Image | None:
    """`1.json` and `1.points.json` are of `1.png`."""
    stem = folded(name).rpartition(".")[0].removesuffix(".points")
    found = [one for one in folder if folded(one.name).rpartition(".")[0] == stem]
    return Image(found[0].name) if len(found) == 1 else None


def _listed(images: list[Image]) -> str:
    return ", ".join(one.name for one in images[:SHOWN]) + f" and {len(images) - SHOWN} more" * (
        len(images) > SHOWN
    )
