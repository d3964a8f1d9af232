"""MediaPipe's normalised landmarks, as JSON or as printed protocol buffers."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from certmatch.keypoints.objects import Keypoints, Objects, marked, numbered, shortened, text_of
from certmatch.keypoints.source import Source

FIELDS = {"x", "y", "z", "visibility", "presence", "name"}
BLOCK = re.compile(r"\blandmark\s*\{([^{}]*)\}")
Landmarks = list[dict[str, Any]]


def read_mediapipe(source: Source) -> Objects | None:
    if re.match(r"\s*\[?landmark\s*\{", source.text):
        # A printed list of hands has a comma between them.
        lists = [("landmarks", _printed(part)) for part in re.split(r"(?<=\})\s*,", source.text)]
    else:
        lists = [*_lists(source.document, "landmarks", source.is_stated)]
    if not lists or not (source.is_stated or all(_is_normalised(one) for _, one in lists)):
        return None
    return numbered(_object(name, landmarks) for name, landmarks in lists)


def _printed(text: str) -> Landmarks:
    blocks = (re.findall(r"\b(\w+):\s*(\S+)", block) for block in BLOCK.findall(text))
    return [{name: float(value) for name, value in block if name != "name"} for block in blocks]


def _lists(node: Any, name: str, is_stated: bool) -> Iterator[tuple[str, Landmarks]]:
    if isinstance(node, list) and node and all(_is_landmark(one, is_stated) for one in node):
        yield name, node
    elif isinstance(node, list):
        for one in node:
            yield from _lists(one, name, is_stated)
    elif isinstance(node, dict):
        for key, value in node.items():
            if "landmark" in key.lower() and "world" not in key.lower():
                yield from _lists(value, shortened(key), is_stated)


def _is_landmark(entry: Any, is_stated: bool) -> bool:
    if not (isinstance(entry, dict) and {"x", "y"} <= entry.keys()):
        return False
    return is_stated or ("z" in entry and entry.keys() <= FIELDS)


def _is_normalised(landmarks: Landmarks) -> bool:
    """People also save these fields once they have scaled them to pixels."""
    return all(abs(float(one["x"] or 0)) < 10 and abs(float(one["y"] or 0)) < 10 for one in landmarks)


def _object(name: str, landmarks: Landmarks) -> Keypoints:
    points = np.array([(one["x"], one["y"]) for one in landmarks], dtype=float).reshape(-1, 2)
    if len(points) and ((points < 0).mean(axis=0) > 0.15).all():
        raise ValueError("these seem to be world landmarks, in metres; save the normalised landmarks")
    # The models of hands and faces leave every visibility at 0.
    has_visibility = any(one.get("visibility") for one in landmarks)
    marks = [(one["x"], one["y"], one.get("visibility") if has_visibility else None) for one in landmarks]
    labels = [text_of(one.get("name")) for one in landmarks]
    found = marked(
        marks, labels=labels if any(labels) else None, name=name, frame="normalised", is_predicted=True
    )
    return found.noting("z was not used")
