"""From a file's content to a label set, and back."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from certmatch.checks import check_side
from certmatch.errors import InputError
from certmatch.frames import PIXELS, Frame
from certmatch.keypoints import as_input_errors, objects_in_source
from certmatch.keypoints.cells import without_limits
from certmatch.keypoints.objects import Keypoints
from certmatch.keypoints.placing import placed
from certmatch.keypoints.readers.coco import as_data_set
from certmatch.keypoints.source import Source
from certmatch.labels.formats import Entry, as_edited, coco, deeplabcut, image_of, table, tps
from certmatch.labels.image_search import ImageSearch
from certmatch.labels.model import Image, LabelledObject, LabelSet, Landmark
from certmatch.labels.names import Names, distinct, folded, joined, reordered, without_strays
from certmatch.labels.recognising import recognised
from certmatch.request import Side, SideOptions

RECORD = ".estimates"
"""Ends the name of the COCO file beside an output, which records what that may have no place for."""
FORMATS = {"coco": coco, "certmatch": table, "tps": tps, "deeplabcut": deeplabcut}
SUFFIXES = {".json": "coco", ".csv": "certmatch", ".tps": "tps"}
DEEPLABCUT_NAME = "CollectedData_"
Finder = Callable[[Image], Image]


class LabelFile:
    """Read, and not yet placed on its images."""

    def __init__(
        self,
        content: bytes,
        name: str,
        stated_format: str | None = None,
        category: str | None = None,
        is_required: bool = False,
    ) -> None:
        """`category` chooses among a COCO file's. Unless it `is_required`, the file's only one will do."""
        self.name, self.category, self.kept = name, None, {}
        with as_input_errors(name), without_limits():
            source = Source(content, bool(stated_format))
            self.format, objects = objects_in_source(source, stated_format)
            if self.format == "coco":
                self.category = _chosen(*coco.categories_in(source, bool(objects)), category, is_required)
            if self.format in FORMATS:
                entries, self.kept[self.format] = FORMATS[self.format].read(source, self.category)
                self.entries = [replace(one, found=replace(one.found, format=self.format)) for one in entries]
            else:
                self.entries = [_entry(one, source) for one in objects.values()]

    @property
    def names_images(self) -> bool:
        return any(one.object.image.name for one in self.entries)

    def on_images(self, find: Finder, frame: str | None = None, order: Names | None = None) -> LabelSet:
        """An object whose image is not found is kept as the file has it. A table's rows may have been sorted,
        so its landmarks keep the `order` that they had."""
        images, names_of = dict[Image, Image](), dict[tuple, str]()
        for stated in dict.fromkeys(one.object.image for one in self.entries):
            found = images[stated] = find(stated)
            if folded(other := names_of.setdefault(found.key, stated.name)) != folded(stated.name):
                if not stated.sha256:
                    raise ValueError(f"{other!r} and {stated.name!r} both fit the image {found.name}")
                images[stated] = stated  # a copy of that image, which is gone
        listed = {name for one in self.entries for name in distinct(one.names)}
        is_sorted = order and self.format == "certmatch" and listed == {*distinct(order)}
        names, places = Names(order if order and is_sorted else []), dict[tuple, list[int]]()
        for own in dict.fromkeys(tuple(one.names) for one in self.entries):
            names, places[own] = joined(names, [*own], must_share=False)
        objects = [
            reordered(_placed(one, images[one.object.image], frame), places[tuple(one.names)], len(names))
            for one in self.entries
        ]
        return LabelSet(names, objects, len(names), self.category, self.kept)

    def on_one_image(self, found: Keypoints, image: Image, options: SideOptions) -> LabelSet:
        """`found` is the object that was chosen for it. Its box is used, as a job would use it."""
        entry = next(one for one in self.entries if one.found.points == found.points)
        one = _placed(entry, image, options.frame)
        one = replace(one, box=options.box or one.box or (one.stated_box if one.history is None else None))
        return LabelSet(entry.names, [one], len(entry.names), self.category, self.kept)


def _entry(found: Keypoints, source: Source) -> Entry:
    """Of a format that we only read. The page's file of one image's points says which are estimates."""
    points, marks = [*map(Landmark, found.points)], source.entries and source.entries[0].get("estimates")
    if found.format == "json" and isinstance(marks, list) and len(marks) == len(points):
        written = [
            Landmark(**one | {"at": one["at"] and tuple(one["at"])}) if one else Landmark() for one in marks
        ]
        points = [as_edited(one, now, one.needs_review) for one, now in zip(written, points, strict=True)]
    one = LabelledObject(image_of(found), points if any(found.points) else []).remembering(None)
    return Entry(found, one, found.labels or [None] * len(points))


def _placed(entry: Entry, image: Image, frame: str | None) -> LabelledObject:
    """In pixels. The points are checked as for a job, but none is moved onto the image's edge."""
    found, one = entry.found, replace(entry.object, image=image)
    own = Frame.named(frame or found.frame or PIXELS)
    if not np.isfinite([at for at in found.points if at]).all():
        raise ValueError(f"{found.name}: a coordinate is not a finite number")
    if not image.size:
        return replace(one, points=[]) if own.changes_points else one
    if not one.has_labels and entry.found.image_size not in (None, image.size):
        return replace(one, points=[])  # estimates for another picture
    try:
        checked = placed(found, image.size, frame, found.name)
        if one.has_labels and image.location:
            check_side(Side(keypoints=checked.points), image.size, found.name)
    except InputError as error:
        raise ValueError(f"{found.name}: {error.cause}") from None
    if own.changes_points and one.points:
        places = own.to_pixels(
            np.array([point.at or (np.nan, np.nan) for point in one.points]), image.size
        ).tolist()
        is_there = checked.points if own.unit == "normalised" else found.points
        points = [
            replace(p, at=(x, y) if there else None)
            for p, (x, y), there in zip(one.points, places, is_there, strict=True)
        ]
        one = replace(one, points=points)
    return replace(one, stated_box=None if checked.box == (0, 0, *image.size) else checked.box)


def _chosen(
    names: list[str], latest: str | None, wanted: str | None, is_required: bool = False
) -> str | None:
    chosen = [one for one in names if folded(one) == folded(wanted or latest or "")]
    if is_required and wanted and names and not chosen:
        return wanted
    if len(names) > 1 and not chosen:
        raise ValueError(
            f"it has the categories {', '.join(names[:30])}; choose one of them with `--category`"
        )
    return next(iter(chosen or names), None)


def read_boxes(content: bytes, name: str, category: str | None, find: Finder) -> LabelSet:
    """A COCO file's boxes of one category, without any points; or its images, if it has no annotations."""
    with as_input_errors(name), without_limits():
        if not (document := as_data_set(source := Source(content))) or "images" not in document:
            raise ValueError("this is no COCO file with images")
        category = _chosen(*coco.categories_in(source, False), category)
        entries, kept = coco.read(source, category)
    objects = [
        LabelledObject(
            find(replace(one.image, kept={"coco": {"entry": one.image.kept["coco"]["entry"]}})),
            box=one.stated_box,
            id=one.id,
            kept=one.kept,
        )
        for one in (entry.object for entry in entries)
        if ("coco" in one.kept or not document["annotations"]) and not one.image.is_aside
    ]
    return LabelSet([], objects, category=category, kept={"coco": kept})


def read_labels(
    file: LabelFile,
    search: ImageSearch,
    record: LabelSet | None,
    others: Iterable[LabelSet],
    frame: str | None = None,
) -> LabelSet:
    """`record` is the one that was written beside it. It may also stem from any of the `others`."""
    recorded = ImageSearch(record.images if record else ())

    def find(stated: Image) -> Image:
        if not stated.sha256 and (twin := recorded.only(stated)):
            stated = replace(stated, size=twin.size, sha256=twin.sha256, relative_path=twin.relative_path)
        return search.find(stated)

    try:
        labels = file.on_images(find, frame, record.names if record else None)
    except ValueError as error:
        raise ValueError(f"{file.name}: {error}") from None
    return recognised(labels, record, others)


def format_for(name: str, stated: str | None = None) -> str:
    path = PurePath(name)
    if stated:
        return "certmatch" if stated == "csv" else stated
    if path.name.startswith(DEEPLABCUT_NAME) and path.suffix.lower() == ".csv":
        return "deeplabcut"
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(
            "--out must end in .json, for COCO keypoints, or in .csv or .tps; or give --out-format"
        )
    return SUFFIXES[path.suffix.lower()]


def written(labels: LabelSet, name: str, stated: str | None = None) -> tuple[str, str]:
    """The file of that name, and its record."""
    labels = _with_distinct_names(without_strays(labels))
    kind, stem = format_for(name, stated), PurePath(name).stem
    record = coco.write(labels)
    if kind == "deeplabcut":
        scorer = stem.removeprefix(DEEPLABCUT_NAME)
        return deeplabcut.write(labels, None if scorer in (stem, deeplabcut.OUR_SCORER) else scorer), record
    return record if kind == "coco" else FORMATS[kind].write(labels), record


def _with_distinct_names(labels: LabelSet) -> LabelSet:
    """Of two images with one name, the later keeps it, and the other gets its folder in front."""
    taken, names = Counter[tuple[bool, str]](), {}
    for image in reversed(labels.images):
        parts = (image.relative_path or "").split("/")
        longer = ["/".join(parts[-count:]) for count in range(2, len(parts) + 1)]
        choices = (image.name, *longer, *("template/" * count + image.name for count in range(1, 100)))
        names[image.key] = next(one for one in choices if not taken[image.is_aside, one])
        taken[image.is_aside, names[image.key]] += 1
    return labels.with_images(lambda one: replace(one, name=names[one.key]))
