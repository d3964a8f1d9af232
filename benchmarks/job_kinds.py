"""Every kind of job, small and large, as the files and flags that a caller would have."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks.bench import repainted
from benchmarks.cluster import EXAMPLE_FILES
from benchmarks.data import dataset, scene_pairs
from benchmarks.landmarks import SNAILS_FOR_SETTINGS
from certmatch.request import JobRequest
from certmatch.sides import build_request

LARGE = 4000  # pixels along the longer side

Side = tuple[Image.Image, np.ndarray | None]
Sides = tuple[Side, Side]
_names = count()


@dataclass(frozen=True)
class Job:
    files: list[Path]  # as `certmatch certify` takes them
    options: dict[str, Any]

    def request(self) -> JobRequest:
        options = dict(self.options)
        if error := options.pop("max_error", None):
            options |= {"a": {"max_error": error}, "b": {"max_error": error}}
        if noise := options.pop("noise", None):
            options["noise"] = {"on": noise}
        return build_request(*self.files, **options)

    def arguments(self) -> list[str]:
        return [*map(str, self.files), *(f"--{k.replace('_', '-')}={v}" for k, v in self.options.items())]


@dataclass(frozen=True)
class Kind:
    pairs: Callable[[], Sequence[Sides]]
    options: dict[str, Any] = field(default_factory=dict)
    longest: int | None = None  # to which the images are enlarged

    def jobs(self, folder: Path) -> Iterator[Job]:
        """The pairs in turn, for ever. No cache has seen their images."""
        for sides in cycle(self.pairs()):
            files = [path for side in sides for path in self._written(side, folder / str(next(_names)))]
            yield Job(files, self.options)

    def _written(self, side: Side, stem: Path) -> Iterator[Path]:
        image, points = side
        sent = ImageOps.contain(image, (self.longest,) * 2) if self.longest else image
        # A mark in the corner of a large image would be lost when it is shrunk.
        repainted(image).resize(sent.size).save(path := stem.with_suffix(".jpg"), quality=90)
        yield path
        if points is not None:
            scaled = (points * sent.size / image.size).clip(0, sent.size)
            (path := stem.with_suffix(".json")).write_text(json.dumps(scaled.tolist()))
            yield path


def the_example() -> list[Sides]:
    a, b = (
        (Image.open(image), np.array(json.loads(points.read_bytes())))
        for image, points in (EXAMPLE_FILES[:2], EXAMPLE_FILES[2:])
    )
    return [(a, b)]


def snails(tuning: bool, points: int = 10, on_b: bool = True) -> list[Sides]:
    """With their own landmarks, and random points beyond those."""
    shells = sorted(dataset("snails").instances("test"), key=lambda one: one.path.name)
    rng, sides = np.random.default_rng(0), []
    for one in shells[0 if tuning else SNAILS_FOR_SETTINGS :][:12]:
        more = rng.uniform(0, one.photo().size, (points, 2))
        sides.append((one.photo(), np.vstack([one.keypoints[one.labelled], more])[:points]))
    return [(a, b if on_b else (b[0], None)) for a, b in zip(sides[::2], sides[1::2], strict=True)]


def scenes(tuning: bool, folder: str, kind: str | None = None, points_on: str = "") -> list[Sides]:
    pairs, found = scene_pairs(folder, tuning, kind), []
    for pair in pairs[:: max(len(pairs) // 6, 1)]:
        a, b = (
            (image, landmarks[:10] if name in points_on else None)
            for name, image, landmarks in zip("ab", pair.images(), pair.landmarks, strict=True)
        )
        found.append((a, b))
    return found


def kinds(tuning: bool = False) -> dict[str, Kind]:
    shells, planes = partial(snails, tuning), partial(scenes, tuning, "views", "planar")
    proving, registering = {"max_error": 2, "samples": 0}, {"transform": "homography", "samples": 0}
    return {
        "default: the example": Kind(the_example),
        "default: two shells": Kind(shells),
        "default: 12 MP, 100 points": Kind(partial(shells, 100), longest=LARGE),
        "noise on pixels, 12 samples": Kind(
            shells, {"noise": "pixels", "samples": 10, "selection_samples": 2, "alpha": 0.1}
        ),
        "proof: two shells": Kind(shells, proving),
        "proof: `dense`, 512 points": Kind(partial(shells, 512), proving | {"model": "dense"}),
        "proof: a scene": Kind(partial(planes, "ab"), proving),
        "transfer: two shells": Kind(partial(shells, 15, False)),
        "transfer: 12 MP, 500 points": Kind(partial(shells, 500, False), longest=LARGE),
        "transfer: a scene": Kind(partial(planes, "a")),
        "no points: a scene": Kind(planes),
        "no points: two shells": Kind(lambda: [((a, None), (b, None)) for (a, _), (b, _) in shells()]),
        "registration: two views": Kind(planes, registering),
        "registration: across sensors": Kind(partial(scenes, tuning, "multimodal"), registering),
        "registration: 12 MP": Kind(planes, registering, LARGE),
        "registration: deformable": Kind(planes, registering | {"transform": "deformable"}),
    }
