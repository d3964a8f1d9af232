"""Labels as files that other tools open."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from certmatch.cli.coco_labels import ABSENT, OCCLUDED, VISIBLE, usable_ids, write_coco
from certmatch.cli.labelled import Kind, Labelled
from certmatch.cli.outputs import write_rows, write_table
from certmatch.cli.targets import Target
from certmatch.keypoints.readers import transferred

Writer = Callable[[TextIO, list[Labelled], Kind], None]
COLUMNS = [*transferred.COLUMNS, "error_radius", "tolerance"]
SUFFIXES = {".json": "coco", ".csv": "csv", ".tps": "tps"}
DEEPLABCUT_NAME, DEEPLABCUT_FOLDER = "CollectedData_", "labeled-data"


def writer_for(out: Path, stated: str | None) -> Writer:
    is_deeplabcuts = out.name.startswith(DEEPLABCUT_NAME) and out.suffix.lower() == ".csv"
    scorer = out.stem.removeprefix(DEEPLABCUT_NAME) if is_deeplabcuts else "certmatch"
    writers: dict[str, Writer] = {"coco": write_coco, "csv": write_csv, "tps": write_tps}
    writers["deeplabcut"] = partial(write_deeplabcut, scorer=scorer)
    if not (name := stated or ("deeplabcut" if is_deeplabcuts else SUFFIXES.get(out.suffix.lower()))):
        raise ValueError(
            "--out must end in .json, for COCO keypoints, or in .csv or .tps; or give --out-format"
        )
    return writers[name]


def write_csv(file: TextIO, objects: list[Labelled], kind: Kind) -> None:
    def rows() -> Iterator[dict[str, Any]]:
        for number, one in zip(usable_ids([one.target.object_id for one in objects]), objects, strict=True):
            for name, point in zip(kind.names, one.landmarks, strict=True):
                visibility = VISIBLE if point.is_trusted else OCCLUDED if point.at else ABSENT
                cells = (
                    one.target.name,
                    number,
                    name,
                    *(point.at or (None, None)),
                    visibility,
                    point.confidence,
                )
                rest = (point.is_trusted, point.needs_review, point.error_radius, one.tolerance)
                yield dict(zip(COLUMNS, (*cells, *rest), strict=True))

    write_table(file, COLUMNS, rows())


def write_tps(file: TextIO, objects: list[Labelled], kind: Kind) -> None:
    """y runs up from the bottom, and a missing landmark is (-1, -1), as in tpsDig."""
    for number, one in zip(usable_ids([one.target.object_id for one in objects]), objects, strict=True):
        marks = (f"{at[0]} {round(one.size[1] - at[1], 9)}" if at else "-1 -1" for at in one.points)
        name = " ".join(one.target.name.splitlines())
        file.write("\n".join([f"LM={len(kind.names)}", *marks, f"IMAGE={name}", f"ID={number}", ""]))


def write_deeplabcut(file: TextIO, objects: list[Labelled], kind: Kind, scorer: str) -> None:
    """A row for each image. Where one shows several objects, it is the layout for several animals."""
    by_image = defaultdict[str, list[float | None]](list)
    for one in objects:
        by_image[_in_a_project(one.target)] += [value for at in one.points for value in at or (None, None)]
    each = 2 * len(kind.names)
    animals = max(map(len, by_image.values())) // each
    header = [
        ["scorer", *[scorer] * each * animals],
        *[["individuals", *(f"individual{i // each + 1}" for i in range(each * animals))]] * (animals > 1),
        ["bodyparts", *[name for name in kind.names for _ in "xy"] * animals],
        ["coords", *"xy" * len(kind.names) * animals],
    ]
    rows = ([name, *values, *[None] * (each * animals - len(values))] for name, values in by_image.items())
    write_rows(file, [*header, *rows])


def _in_a_project(target: Target) -> str:
    """DeepLabCut names its frames from the project's folder."""
    parts = target.path.absolute().parts[-3:]
    return "/".join(parts) if len(parts) == 3 and parts[0] == DEEPLABCUT_FOLDER else target.name
