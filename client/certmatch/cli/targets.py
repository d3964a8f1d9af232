"""The images, or the boxes on them, to which `transfer` takes a template's points."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from certmatch.images import PICTURE_NAME
from certmatch.request import Box, Point, first_input_error


class CocoImage(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class CocoObject(BaseModel):
    id: int | str | None = None
    image_id: int | str
    category_id: int | str | None = None
    bbox: list[FiniteFloat] | None = None
    iscrowd: int | None = 0


class CocoCategory(BaseModel):
    id: int | str
    name: str = ""


class CocoFile(BaseModel):
    images: list[CocoImage]
    annotations: list[CocoObject] = []
    categories: list[CocoCategory] = []


@dataclass(frozen=True)
class Target:
    path: Path
    name: str  # in the output
    box: Box | None = None
    stated_size: tuple[int, int] | None = None
    image_id: int | str | None = None
    object_id: int | str | None = None
    category: CocoCategory | None = None
    sha256: str | None = None
    relative_path: str | None = None  # from the output's folder


def find_targets(
    sources: list[Path], folder: Path | None, category: str | None, kind: str | None
) -> list[Target]:
    """`category` was asked for, and `kind` is the template's own."""
    targets: list[Target] = []
    for source in dict.fromkeys(sources):
        if source.is_dir():
            found = [Target(path, path.relative_to(source).as_posix()) for path in _pictures_in(source)]
        elif source.suffix.lower() == ".json":
            found = _in_coco(source, folder or source.parent, category, kind)
        else:
            found = [Target(source, source.name)] if source.exists() else []
        if not found:
            raise ValueError(f"{source} holds no images" if source.exists() else f"{source} does not exist")
        targets += found
    if len(sources) > 1:  # whose ids may clash
        targets = [replace(one, image_id=None, object_id=None, category=None) for one in targets]
        targets = list({(one.path.resolve(), one.box): one for one in targets}.values())
    paths = {one.path.absolute() for one in targets}
    if len({one.name for one in targets}) < len(paths):
        top = os.path.commonpath([*paths])
        targets = [replace(one, name=one.path.absolute().relative_to(top).as_posix()) for one in targets]
    return targets


def target_of(labelled: Target, points: list[Point], targets: list[Target]) -> int | None:
    """Which of them is the object that has these points: on its image, the box that fits it best."""
    corners = np.reshape(labelled.box, (2, 2)) if labelled.box else np.quantile(points, [0, 1], axis=0)
    misfits, path = {}, labelled.path.resolve()
    for index, one in enumerate(targets):
        if one.path.name == labelled.path.name and one.path.resolve() == path:
            box = np.reshape(one.box or (-1e9, -1e9, 1e9, 1e9), (2, 2))
            if ((points >= box[0]) & (points <= box[1])).all(axis=1).mean() >= 0.5:
                misfits[index] = np.abs(box - corners).sum()
    return min(misfits, key=misfits.__getitem__, default=None)


def _pictures_in(folder: Path) -> list[Path]:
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


def _in_coco(path: Path, folder: Path, category: str | None, kind: str | None) -> list[Target]:
    try:
        coco = CocoFile.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        raise ValueError(f"{path} is not a COCO file: {first_input_error(error, 'JSON')}") from None
    images = {
        one.id: Target(
            folder / one.file_name.replace("\\", "/"),
            one.file_name,
            stated_size=(one.width, one.height) if one.width and one.height else None,
            image_id=one.id,
        )
        for one in coco.images
    }
    if not coco.annotations:
        return list(images.values())
    categories = {one.id: one for one in coco.categories}
    wanted = [one.id for one in coco.categories if one.name.casefold() == (category or kind or "").casefold()]
    used = {one.category_id for one in coco.annotations}
    if not wanted and (category or len(used) > 1):
        names = ", ".join(one.name for one in coco.categories[:30])
        raise ValueError(f"{path} has boxes of the categories {names}; choose one of them with --category")
    targets = []
    for one in coco.annotations:
        if one.iscrowd or (wanted and one.category_id not in wanted):
            continue
        if one.image_id not in images or len(one.bbox or []) not in (0, 4):
            raise ValueError(
                f"{path}: object {one.id} needs an image of the file's, and a bbox of four numbers"
            )
        x, y, width, height = one.bbox or (0, 0, 0, 0)
        box = (x, y, x + width, y + height) if width or height else None
        category_of_it = categories.get(one.category_id) if one.category_id is not None else None
        targets.append(replace(images[one.image_id], box=box, object_id=one.id, category=category_of_it))
    return targets
