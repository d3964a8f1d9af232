"""The JSON that OpenPose and MMPose write."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from certmatch.keypoints.objects import (
    Keypoints,
    Objects,
    box_of,
    in_threes,
    marked,
    numbered,
    shortened,
    size_of,
)
from certmatch.keypoints.source import Source

Entry = dict[str, Any]
OPENPOSE_PARTS = ("pose", "face", "hand_left", "hand_right")


def read_openpose(source: Source) -> Objects | None:
    if not (source.entries and isinstance(source.entries[0].get("people"), list)):
        return None
    if (people := source.entries[0]["people"]) and not any(map(_parts_of, people)):
        return None
    return numbered(
        _person(person, frame, f"person {number}" + f" in frame {index}" * (len(source.entries) > 1))
        for index, frame in enumerate(source.entries)
        for number, person in enumerate(frame["people"])
    )


def _parts_of(person: Entry) -> dict[str, list[Any]]:
    parts = {
        part: person.get(f"{part}_keypoints_2d") or person.get(f"{part}_keypoints") for part in OPENPOSE_PARTS
    }
    return {part: in_threes(flat, f"the {part} keypoints") for part, flat in parts.items() if flat}


def _person(person: Entry, frame: Entry, name: str) -> Keypoints:
    parts = _parts_of(person)
    found = marked([mark for marks in parts.values() for mark in marks], name=name, is_predicted=True)
    if len(parts) > 1:
        labels: list[str | None] = [f"{part} {i}" for part, marks in parts.items() for i in range(len(marks))]
        found = replace(found, labels=labels).noting(f"{', '.join(parts)} were joined, in that order")
    # ControlNet's variant names its canvas, and may be normalised.
    size = size_of(frame.get("canvas_width"), frame.get("canvas_height"))
    if size and all(max(one) <= 2 for one in found.points if one):
        return replace(found, frame="normalised")
    return replace(found, image_size=size, frame="pixels")


def read_mmpose(source: Source) -> Objects | None:
    if not source.is_json or '"keypoint_scores"' not in source.text:
        return None
    # Only its demos save the data set's names.
    meta = source.document.get("meta_info", {}) if isinstance(source.document, dict) else {}
    names = meta.get("keypoint_id2name", {})
    instances = [*_instances(source.document, "")]
    return numbered(_instance(one, where, names) for one, where in instances) if instances else None


def _instances(node: Any, where: str) -> Iterator[tuple[Entry, str]]:
    if isinstance(node, list):
        for one in node:
            yield from _instances(one, where)
    elif isinstance(node, dict) and {"keypoints", "keypoint_scores"} <= node.keys():
        yield node, where
    elif isinstance(node, dict):
        where = f" in frame {shortened(node['frame_id'])}" if "frame_id" in node else where
        for name in ("instance_info", "instances", "predictions"):
            yield from _instances(node.get(name), where)


def _instance(instance: Entry, where: str, names: dict[str, str]) -> Keypoints:
    points, scores, box = instance["keypoints"], instance["keypoint_scores"], instance.get("bbox")
    if len(points) != len(scores) or any(len(one) != 2 for one in points):
        raise ValueError("an instance needs x, y and a score for each point; 3D poses are not in pixels")
    return marked(
        [(*one, score) for one, score in zip(points, scores, strict=True)],
        labels=[names.get(str(index)) for index in range(len(points))] if names else None,
        box=box_of((box[0] if isinstance(box[0], list) else box)[:4]) if box else None,
        name=f"instance{where}",
        frame="pixels",
        is_predicted=True,
    )
