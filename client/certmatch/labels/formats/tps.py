"""TPS, as tpsDig writes it: y runs up from the bottom, and a missing landmark is (-1, -1)."""

from typing import Any

from certmatch.keypoints.cells import lines_of
from certmatch.keypoints.readers.landmarks import SETTING, specimen_of, tps_blocks
from certmatch.keypoints.source import Source
from certmatch.labels.formats import Entry, id_in, image_of, numbers_for
from certmatch.labels.model import LabelledObject, LabelSet, Landmark


def read(source: Source, category: str | None) -> tuple[list[Entry], dict[str, Any]]:
    """A specimen keeps its curves, its scale and every other line."""
    lines, blocks, entries = [one.rstrip("\r\n") for one in lines_of(source.text)], tps_blocks(source), []
    for block, end in zip(blocks, [*(one.line for one in blocks[1:]), len(lines) + 1], strict=True):
        found, own = specimen_of(block), {block.line, *(row.line for row in block.rows)}
        head, tail = (
            [lines[i - 1] for i in range(block.line, end) if (i in own) == is_own] for is_own in (True, False)
        )
        points = [
            Landmark(at, kept={"tps": [line, at]}) for at, line in zip(found.points, head[1:], strict=True)
        ]
        one = LabelledObject(
            image_of(found),
            points if any(found.points) else [],
            id=id_in(block.settings.get("id", "")),
            kept={"tps": {"head": head, "tail": tail}},
        )
        entries.append(Entry(found, one, [None] * len(points)))
    return entries, {
        "above": lines[: blocks[0].line - 1],
        "newline": "\r\n" if "\r\n" in source.text else "\n",
    }


def write(labels: LabelSet) -> str:
    kept, objects = labels.kept.get("tps", {}), [one for one in labels.objects if not one.image.is_aside]
    lines = [*kept.get("above", [])]
    for one, number in zip(objects, numbers_for([one.id for one in objects]), strict=True):
        own, image = one.kept.get("tps", {}), f"IMAGE={' '.join(one.image.name.splitlines())}"
        if own and not one.image.size:  # it was never placed
            lines += own["head"]
        else:
            lines += [
                f"LM={len(labels.names)}",
                *(_line(point, one) for point in one.padded(len(labels.names))),
            ]
        tail = own.get("tail", [image, f"ID={one.id if isinstance(one.id, str) else number}"])
        settings = [(found := SETTING.match(line)) and found[1].lower() for line in tail]
        lines += [image if name == "image" else line for name, line in zip(settings, tail, strict=True)]
        lines += [] if "image" in settings else [image]
    return "".join(line + kept.get("newline", "\n") for line in lines)


def _line(point: Landmark, one: LabelledObject) -> str:
    if point.at and not one.image.size:
        raise ValueError(f"TPS counts y from the bottom, so it needs the image {one.image.name}")
    at = [point.at[0], round(one.image.size[1] - point.at[1], 9)] if point.at and one.image.size else None
    line, was = point.kept.get("tps", ("", None))
    if len(line.split()) == 2 and (was and [*was]) == at:
        return line
    return f"{at[0]} {at[1]}" if at else "-1 -1"
