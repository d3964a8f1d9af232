"""A person's labels from several files, of which none may be lost or written twice."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from certmatch.cli.labelled import Labelled

NEAR = 0.1  # of an object's size
ROUNDING = 0.01  # pixels, as a labelling tool may round


def each_once(files: dict[Path, list[Labelled]], out: Path) -> dict[Path, list[Labelled]]:
    """An object that is in two files stays in the first. They must agree, unless the second only holds our
    copy of an earlier version."""
    earlier, merged = defaultdict[Path, list[tuple[Path, Labelled]]](list), dict[Path, list[Labelled]]()
    for file, objects in files.items():
        counts, merged[file] = Counter(one.target.path.resolve() for one in objects), []
        for one in objects:
            others = earlier[image := one.target.path.resolve()]
            twins = [(path, other) for path, other in others if _is_same(one, other)]
            if one.is_copy and (twins or len(others) >= counts[image]):
                continue
            if not twins:
                merged[file].append(one if file == out else replace(one, is_copy=True))
            elif not any(_agree(one, other) for _, other in twins):
                cause = f"{twins[0][0]} and {file} label an object of {one.target.name} differently"
                advice = "give only the right one as --templates, and as --out that one or a new file"
                raise ValueError(f"{cause}; {advice}")
        for one in merged[file]:
            earlier[one.target.path.resolve()].append((file, one))
    return merged


def _is_same(one: Labelled, other: Labelled) -> bool:
    ours, theirs = _array(one), _array(other)
    apart = np.linalg.norm(ours - theirs, axis=1)
    size = np.linalg.norm(np.nanmax(ours, axis=0) - np.nanmin(ours, axis=0))
    return bool(np.isfinite(apart).any() and np.nanmedian(apart) <= NEAR * size + ROUNDING)


def _agree(one: Labelled, other: Labelled) -> bool:
    return np.allclose(_array(one), _array(other), rtol=0, atol=ROUNDING, equal_nan=True)


def _array(one: Labelled) -> np.ndarray:
    return np.array([at or (np.nan, np.nan) for at in one.points])
