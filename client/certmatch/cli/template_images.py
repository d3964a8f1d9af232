"""Which image a keypoint file means by a name. Two folders often hold different photos of one name."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PureWindowsPath

from certmatch.cli.coco_labels import ImageMarks
from certmatch.cli.labelled import Labelled
from certmatch.cli.targets import Target


class ImageNotFound(ValueError):
    pass


@dataclass(frozen=True)
class ImageSearch:
    folder: Path | None  # that the user named
    targets: list[Target]

    def path_of(self, name: str, file: Path, stated: ImageMarks) -> Path:
        """`stated` is what our own COCO output says of the image, and empty for any other file."""
        if not (name := name.replace("\\", "/")):
            raise ValueError(f"{file} names no image; give it after its image, as the first two files")
        short, others = PureWindowsPath(name).name, []
        for places in (
            {self.folder / name} if self.folder else (),
            {file.parent / stated["relative_path"]} if "relative_path" in stated else (),
            {file.parent / name},
            {one.path for one in self.targets if one.name == name},
            {file.parent / short},
            {one.path for one in self.targets if one.path.name == short},
            {top / short for top in {one.path.parent for one in self.targets}},
        ):
            paths = sorted(filter(Path.is_file, places))
            if "sha256" in stated:
                others += paths
                paths = [one for one in paths if _sha256(one) == stated["sha256"]][:1]
            if len(paths) > 1:
                raise ValueError(f"{file} names {name!r}, which fits several images; give --image-folder")
            if paths:
                return paths[0]
        if others:
            cause = f"{others[0]} is not the image that was labelled"
            raise ValueError(f"{file} names {name!r}, but {cause}; give that one's --image-folder")
        raise ImageNotFound(f"{file} names the image {name!r}, which was not found; give --image-folder")


def with_image_marks(objects: list[Labelled], out: Path) -> list[Labelled]:
    """With what a later run needs to tell each one's image from another photo of its name."""
    folder, hash_of = out.parent.absolute(), cache(_sha256)  # an image may show many objects

    def marked(target: Target) -> Target:
        path = target.path.absolute()
        relative = Path(os.path.relpath(path, folder)) if path.anchor == folder.anchor else path
        sha256 = hash_of(path) if path.is_file() else target.sha256
        return replace(target, relative_path=relative.as_posix(), sha256=sha256)

    return [replace(one, target=marked(one.target)) for one in objects]


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
