"""Label files and their images on this machine's disk."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Self

from certmatch.errors import InputError
from certmatch.images import PICTURE_NAME, displayed_size
from certmatch.labels.files import RECORD, LabelFile, read_labels, written
from certmatch.labels.image_search import ImageSearch
from certmatch.labels.merging import as_copies, merged
from certmatch.labels.model import Image, LabelSet
from certmatch.labels.names import folded, legible
from certmatch.outputs import free_backup_of, replacing


def image_at(path: Path, name: str | None = None) -> Image:
    """Without a size if this client cannot read it. The service may."""
    content, size = path.read_bytes(), None
    with suppress(InputError):
        size = displayed_size(content)
    return Image(legible(name or path.name), size, hashlib.sha256(content).hexdigest(), str(_whole(path)))


def _whole(path: Path) -> Path:
    """A link to an image keeps its own name."""
    return Path(os.path.realpath(path.parent)) / path.name


def pictures_in(folder: Path) -> list[Path]:
    """Also in its folders, without hidden files, and with 2 before 10."""
    found = [
        path
        for path in folder.rglob("*")
        if PICTURE_NAME.search(path.name)
        and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
    return sorted(
        filter(Path.is_file, found),
        key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)),
    )


class DiskSearch(ImageSearch):
    """In the folder that the user named, beside the label file, and among and beside the images to label."""

    advice = "give --image-folder"

    def __init__(self, targets: list[Image], folder: Path | None) -> None:
        super().__init__(targets)
        self._folder, self._beside = folder, Path()
        self._tops = {Path(one.location).parent for one in targets if one.location}
        self._image_at, self._listing = cache(image_at), cache(_listing)
        self._targets = {Path(one.location): one for one in targets if one.location}

    def beside(self, file: Path) -> Self:
        search = copy(self)
        search._beside = file.parent
        return search

    def candidates(self, stated: Image) -> Iterator[list[Image]]:
        name = stated.name.replace("\\", "/")
        short = name.rpartition("/")[2]
        yield self._at([self._folder / name] if self._folder else [])
        yield self._at([self._beside / stated.relative_path] if stated.relative_path else [])
        yield self._at([self._beside / name])
        for top in self._beside.resolve().parents if name != short else ():  # such as DeepLabCut's project
            yield self._at([top / name])
        among_targets = super().candidates(stated)
        yield next(among_targets)
        yield self._at([(self._folder or self._beside) / short])
        yield from among_targets
        yield self._at([top / short for top in self._tops])

    def _at(self, paths: list[Path]) -> list[Image]:
        found = [each for one in paths for each in self._spellings(_whole(one)) if each.is_file()]
        return [self._targets.get(one) or self._image_at(one) for one in found]

    def _spellings(self, path: Path) -> list[Path]:
        if path == path.parent or os.path.exists(path):  # noqa: PTH110, which raises nothing for a wrong name
            return [path]
        return [
            one
            for top in self._spellings(path.parent)
            for one in self._listing(top).get(folded(path.name), [])
        ]


def _listing(folder: Path) -> dict[str, list[Path]]:
    listed = dict[str, list[Path]]()
    with suppress(OSError):
        for path in folder.iterdir():
            listed.setdefault(folded(path.name), []).append(path)
    return listed


def record_of(path: Path) -> Path:
    return path.with_name(path.name + RECORD)


def read_from(
    path: Path, file: LabelFile, search: DiskSearch, out: Path, frame: str | None = None
) -> LabelSet:
    """With the estimates that are on record beside it or beside `out`."""
    search = search.beside(path)
    labels = read_labels(file, search, *records_for(path, file, search, out), frame)
    # Estimates for a picture that another has replaced go, and the object stays.
    labelled = {one.image.key for one in labels.objects if one.has_labels}
    objects = [
        replace(one, image=replace(new, name=one.image.name, kept=one.image.kept), points=[])
        if not (one.image.location or one.image.key in labelled) and (new := search.namesake(one.image))
        else one
        for one in labels.objects
    ]
    return replace(labels, objects=objects)


def records_for(
    path: Path, file: LabelFile, search: DiskSearch, out: Path
) -> tuple[LabelSet | None, Iterator[LabelSet]]:
    """The file's own, and the others in its folder and in the output's, the newest first."""

    def read(record: Path) -> LabelSet:
        find = search.beside(record).find
        try:
            found = LabelFile(record.read_bytes(), record.name, None, file.category, is_required=True)
            return found.on_images(lambda one: find(one) if one.is_aside else one)
        except ValueError as error:
            raise ValueError(
                f"{record} should say which points are estimates, but cannot be read: {error}"
            ) from None

    def others() -> Iterator[LabelSet]:
        paths = {one.resolve() for top in (path.parent, out.parent) for one in top.glob(f"*{RECORD}")}
        yield from map(read, sorted(paths - {own.resolve()}, key=lambda one: -one.stat().st_mtime))
        if out.suffix.lower() == ".json" and out.exists() and not record_of(out).exists():
            with suppress(ValueError):  # which is told when the output itself is read
                yield read(out)  # the page's COCO file is its own record

    own = record_of(path)
    return read(own) if own.exists() else None, others()


class Output:
    """The file that a run writes again and again. What it held before is kept as a backup."""

    def __init__(self, path: Path, stated_format: str | None, search: DiskSearch) -> None:
        self.path, self._format, self._search = path, stated_format, search
        self._content = path.read_bytes() if path.exists() else None
        self._is_ours = False

    def write(self, labels: LabelSet) -> LabelSet:
        """With what a person has saved into the file meanwhile."""
        if self.path.exists() and (content := self.path.read_bytes()) != self._content:
            self._is_ours = False
            with suppress(ValueError):  # then only the backup has it
                file = LabelFile(content, str(self.path), category=labels.category)
                labels = merged(as_copies(labels), read_from(self.path, file, self._search, self.path)).labels
        text, record = written(labels.with_images(self._from_here), self.path.name, self._format)
        if record_of(self.path).exists() and not self.path.exists():  # which may live on under another name
            record_of(self.path).rename(free_backup_of(self.path, RECORD))
        # The record first: it knows the old file's estimates too.
        with replacing(record_of(self.path)) as stream:
            stream.write(record)
        with replacing(self.path, keeps_the_old=not self._is_ours) as stream:
            stream.write(text)
        self._content, self._is_ours = self.path.read_bytes(), True
        return labels

    def _from_here(self, image: Image) -> Image:
        if not image.location:
            return image
        path, folder = Path(image.location), self.path.parent.resolve()
        relative = Path(os.path.relpath(path, folder)) if path.anchor == folder.anchor else path
        return replace(image, relative_path=legible(relative.as_posix()))
