"""Signs that one list of points holds several frames or specimens."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby

import numpy as np

from certmatch.request import Point

FEWEST_PARTS = 3  # fewer names than that may alternate within one object, as left and right do
ALIKE = 0.9  # the correlation of two objects' centred coordinates


def restart_of(labels: Sequence[str | None]) -> int | None:
    """Where the names or numbers of the points begin a second round."""
    seen: set[str | None] = set()
    for index, label in enumerate(labels):
        if label and label in seen:
            following = set(labels[index : 2 * index])
            is_round = len(following) >= FEWEST_PARTS and following <= seen - {None}
            return index if is_round else None
        seen.add(label)
    return None


def check_one_round(labels: Sequence[str | None], advice: str) -> None:
    if (index := restart_of(labels)) is not None:
        cause = f"the names begin again at point {index}, {str(labels[index])[:40]!r}"
        raise ValueError(f"{cause}, so these may be several objects; {advice}")


def is_in_blocks(values: Sequence[Hashable]) -> bool:
    """Each value fills one run of several rows, or the values take turns."""
    runs = [len([*run]) for _, run in groupby(values)]
    kinds = len(set(values))
    if len(runs) == kinds:
        return kinds > 1 and min(runs) > 1 and max(runs) >= FEWEST_PARTS
    takes_turns = len(values) % kinds == 0 and values[kinds:] == values[:-kinds]
    return takes_turns and max(kinds, len(values) // kinds) >= FEWEST_PARTS


def tells_apart(values: Sequence[Hashable], labels: Sequence[str | None]) -> bool:
    """Whether each name comes once under each value, and most come under several."""
    counts = Counter(labels)
    is_repeated = len(counts) > 1 and 2 * sum(count > 1 for count in counts.values()) > len(counts)
    is_unique = len({*zip(values, labels, strict=True)}) == len(labels)
    return is_repeated and is_unique and 2 * len(set(values)) <= len(values)


def are_numbered_alike(names: Sequence[str | None]) -> bool:
    """As `fish1` and `fish2` are, and `jaw` and `brow` are not."""
    return len({re.sub(r"\d+", "", name or "") for name in names}) == 1


def look_alike(values: Sequence[Hashable], points: Sequence[Point | None]) -> bool:
    """Whether the points under each value form the same shape, as one thing does in successive frames."""
    groups: dict[Hashable, list[Point]] = {}
    for value, one in zip(values, points, strict=True):
        groups.setdefault(value, []).append(one or (np.nan, np.nan))
    sizes = {len(group) for group in groups.values()}
    if len(groups) < 2 or len(sizes) > 1 or min(sizes) < FEWEST_PARTS:
        return False
    shapes = np.array(list(groups.values()))
    shapes = shapes[:, np.isfinite(shapes).all(axis=(0, 2))]
    if shapes.shape[1] < FEWEST_PARTS:
        return False
    shapes = (shapes - shapes.mean(axis=1, keepdims=True)).reshape(len(groups), -1)
    lengths = np.linalg.norm(shapes, axis=1)
    return bool((shapes[1:] @ shapes[0] > ALIKE * lengths[1:] * lengths[0]).all())
