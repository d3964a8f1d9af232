"""Which of a file's objects a caller means."""

import filecmp
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from os.path import isfile
from pathlib import Path
from posixpath import splitext
from unicodedata import normalize

from certmatch.errors import InputError
from certmatch.images import PICTURE_NAME
from certmatch.keypoints.objects import Keypoints
from certmatch.notices import notice

LISTED_OBJECTS, LONGEST_NAME = 20, 1024
EXACT_NAMES = ("coco", "labelme")  # other formats often have a frame's or an upload's name for the image


def choose(
    objects: Mapping[int, Keypoints],
    choice: int | None,
    field: str,
    image_name: str | None = None,
    file_name: str | None = None,
) -> Keypoints:
    """`choice` is the number that the error lists. The names are the image's and the keypoint file's."""
    if not objects:
        raise InputError("unreadable_keypoints", field, cause="the file holds no keypoints")
    if choice is not None and choice not in objects:
        raise InputError("choose_object", field, count=len(objects), asked=choice, objects=_listed(objects))
    candidates = _on_image(objects, image_name, file_name)
    if not candidates and _takes_other_names(objects):
        return _of_another_name(choose(objects, choice, field), str(image_name))
    if choice in candidates or (choice is None and len(candidates) == 1):
        return candidates[next(iter(candidates)) if choice is None else choice]
    if choice is None and candidates:
        image = None if len(candidates) == len(objects) else Path(str(image_name)).name
        raise InputError(
            "choose_object", field, count=len(candidates), image=image, objects=_listed(candidates)
        )
    labelled_on = str(objects[next(iter(objects)) if choice is None else choice].image_name)[:200]
    others = (
        {"objects": _listed(candidates)} if candidates else {"hint": "if it was renamed, give `image_name`"}
    )
    raise InputError("other_image", field, labelled_on=labelled_on, image=image_name, **others)


def check_no_namesake(labelled_on: str, image: Path, file_name: str | None, field: str) -> None:
    """Folders get renamed, so `horse/1.jpg` may be `cat/1.jpg`. Not if both are on the disk and differ."""
    if _path_similarity(str(image), labelled_on)[1]:
        return
    folders = [*image.parents, *([Path(file_name).parent] if file_name else [])]
    paths = [*filter(isfile, (folder / labelled_on.replace("\\", "/") for folder in folders))]
    if paths and not any(filecmp.cmp(one, image, shallow=False) for one in paths):
        hint = "if that is a version of it, give `image_name`"
        raise InputError("other_image", field, labelled_on=str(paths[0]), image=str(image), hint=hint)


def on_offer(
    objects: Mapping[int, Keypoints], image_name: str | None, file_name: str | None
) -> Mapping[int, Keypoints]:
    """Those that `choose` would accept."""
    return _on_image(objects, image_name, file_name) or (objects if _takes_other_names(objects) else {})


def names_image(objects: Mapping[int, Keypoints], image_name: str) -> bool:
    return any(one.image_name and _path_similarity(image_name, one.image_name)[0] for one in objects.values())


def _takes_other_names(objects: Mapping[int, Keypoints]) -> bool:
    return all(one.format not in EXACT_NAMES for one in objects.values())


def _on_image(
    objects: Mapping[int, Keypoints], name: str | None, file_name: str | None
) -> Mapping[int, Keypoints]:
    """Those whose image's name is most like this one, and those that name no image."""
    if not name:
        return objects
    names = {one.image_name for one in objects.values() if one.image_name}
    is_sidecar = len(names) == 1 and all(one.format != "coco" for one in objects.values())
    if is_sidecar and file_name and _parts(file_name)[0][0] == _parts(name)[0][0]:
        return objects  # it and its image may have been renamed together
    similarity = {other: _path_similarity(name, other) for other in names}
    best = max(similarity.values(), default=(0,))
    return {
        key: one
        for key, one in objects.items()
        if not one.image_name or (best[0] and similarity[one.image_name] == best)
    }


def _of_another_name(found: Keypoints, name: str) -> Keypoints:
    if not PICTURE_NAME.search(theirs := str(found.image_name)):
        return found
    warning = notice("other_image_name", labelled_on=theirs[-100:], image=Path(name).name[-100:])
    return replace(found, warnings=(*found.warnings, warning))


def _path_similarity(name: str, other: str) -> tuple[int, bool, bool, bool]:
    """First, how many parts of the two paths agree from the end. A copy may have another extension."""
    (ours, extension), (theirs, other_extension) = _parts(name), _parts(other)
    shared = len([*takewhile(bool, map(str.__eq__, ours, theirs))])
    return shared, shared == len(theirs), extension == other_extension, name.endswith(other)


@lru_cache(4096)
def _parts(name: str) -> tuple[tuple[str, ...], str]:
    """From the stem back to the first folder, and the extension."""
    path, extension = splitext(normalize("NFC", name[-LONGEST_NAME:]).casefold().replace("\\", "/"))
    return tuple(part for part in path.split("/")[::-1] if part not in (".", "..")) or ("",), extension


def _listed(objects: Mapping[int, Keypoints]) -> str:
    return "; ".join(f"{key}: {one.description}" for key, one in list(objects.items())[:LISTED_OBJECTS])
