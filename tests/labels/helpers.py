"""Label files as a person's tools write and read them, with none of the code under test."""

import csv
import io
import json
import re
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from certmatch.base_client import BaseClient
from certmatch.images import displayed_size
from certmatch.result import Result, Transferred
from tests.helpers import encoded
from tests.specimens import NAMES, specimen

SPECIMENS = [specimen(seed) for seed in range(6)]
PHOTOS, TRUTH = [encoded(image) for image, _ in SPECIMENS], [points for _, points in SPECIMENS]
OUTPUTS = ["out.json", "out.csv", "out.tps", "CollectedData_me.csv"]


class Estimator(BaseClient):
    """Stands in for the model, where a test is about which points go where. Its answers change with the
    templates, and those for the even landmarks are trusted."""

    def __init__(self):
        self.requests, self.before_each = [], lambda: None

    @property
    def templates(self):
        """Of the latest job."""
        return [
            [at and [*at] for at in one.keypoints]
            for one in (self.requests[-1].a, *self.requests[-1].templates)
            if one.keypoints is not None
        ]

    def run(self, request, timeout=None):
        self.before_each()
        self.requests.append(request)
        size, (x, y, *_) = displayed_size(request.b.image), request.b.box or (0, 0)
        rng = np.random.default_rng(
            zlib.crc32(request.b.image + str(sorted(map(str, self.templates))).encode())
        )
        transferred = [
            Transferred(
                a=index,
                point_a=None,
                point_b=np.minimum(rng.uniform(-3, 3, 2) + next(filter(None, points)) + (x, y), size),
                label_a=None,
                confidence=(0.95, 0.5)[index % 2],
                trusted=index % 2 == 0,
                drift=None,
                error_radius=4,
            )
            for index, points in enumerate(zip(*self.templates, strict=True))
            if any(points)
        ]
        hashes = dict.fromkeys(("weights_sha256", "backbone_sha256", "transfer_sha256"))
        provenance = SimpleNamespace(model="otgm", b=SimpleNamespace(size=size), **hashes)
        return Result.model_construct(
            transferred=transferred, provenance=provenance, tolerance=9.0, warnings=[]
        )

    def _run_each(self, requests, concurrency, timeout):
        for index, one in enumerate(requests):
            yield index, one if isinstance(one, Exception) else self.run(one)

    def models(self):
        return []

    def close(self):
        pass


def write(path, objects, names=NAMES):
    """`objects` are (image's name, points) on images of 300 px; a number stands for that photo's truth."""
    path, stream = Path(path), io.StringIO()
    objects = [(f"{one}.png", TRUTH[one]) if isinstance(one, int) else one for one in objects]
    if path.suffix == ".json":
        ids = {name: number for number, name in enumerate(dict(objects), 1)}
        document = {
            "images": [{"id": ids[name], "file_name": name, "width": 300, "height": 300} for name in ids],
            "annotations": [
                {"id": number, "image_id": ids[name], "category_id": 1}
                | {"keypoints": [value for at in points for value in ((*at, 2) if at else (0, 0, 0))]}
                for number, (name, points) in enumerate(objects, 1)
            ],
            "categories": [{"id": 1, "name": "cat", "keypoints": names}],
        }
        json.dump(document, stream)
    elif path.suffix == ".tps":
        for number, (name, points) in enumerate(objects):
            lines = [f"{at[0]:.5f} {300 - at[1]:.5f}" if at else "-1 -1" for at in points]
            print(f"LM={len(points)}", *lines, f"IMAGE={name}", f"ID={number}", sep="\n", file=stream)
    elif path.name.startswith("CollectedData"):
        header = [
            ["scorer", *["me"] * 2 * len(names)],
            ["bodyparts", *np.repeat(names, 2)],
            ["coords", *"xy" * len(names)],
        ]
        rows = [[name, *(value for at in points for value in at or ("", ""))] for name, points in objects]
        csv.writer(stream).writerows(header + rows)
    else:
        header = ["image", "object", "label", "x", "y", "visibility", "confidence", "trusted", "needs_review"]
        rows = [
            [name, number, label, *(at or ("", "")), 2, 1, "true", "false"]
            for number, (name, points) in enumerate(objects)
            for label, at in zip(names, points, strict=True)
        ]
        csv.writer(stream).writerows([header, *rows])
    path.write_text(stream.getvalue(), encoding="utf-8", newline="")


def table(path):
    with Path(path).open(encoding="utf-8", newline="") as stream:
        return [*csv.reader(stream)]


def points_in(path):
    """(image's name, points) for each object."""
    path = Path(path)
    if path.suffix == ".json":
        document = json.loads(path.read_text())
        names = {one["id"]: one["file_name"] for one in document["images"]}
        return [
            (
                names[one["image_id"]],
                [[x, y] if seen else None for x, y, seen in np.reshape(one["keypoints"], (-1, 3)).tolist()],
            )
            for one in document["annotations"]
        ]
    if path.suffix == ".tps":
        found = []
        for count, lines, name in re.findall(r"(?s)LM=(\d+)\n(.*?)IMAGE=([^\n]*)", path.read_text()):
            pairs = [[*map(float, line.split())] for line in lines.splitlines()[: int(count)]]
            found.append((name, [[x, round(300 - y, 6)] if x >= 0 else None for x, y in pairs]))
        return found
    rows = table(path)
    if path.name.startswith("CollectedData"):
        start = [row[0] for row in rows].index("coords") + 1
        return [
            (row[0], [[float(x), float(y)] if x else None for x, y in zip(row[1::2], row[2::2], strict=True)])
            for row in rows[start:]
        ]
    found = {}
    for row in (dict(zip(rows[0], one, strict=True)) for one in rows[1:]):
        found.setdefault((row["image"], row["object"]), []).append(
            [float(row["x"]), float(row["y"])] if row["x"] else None
        )
    return [(name, points) for (name, _), points in found.items()]


def edit(path, change, to=None):
    """`change` gets a COCO file's annotations."""
    document = json.loads(Path(path).read_text())
    change(document["annotations"])
    Path(to or path).write_text(json.dumps(document))


def annotations(path="out.json"):
    return json.loads(Path(path).read_text())["annotations"]


def move(path, place, index, to):
    """Point `index` of the object at `place`, and nothing else in the file. None deletes it."""
    path, (x, y) = Path(path), to or ("", "")
    if path.suffix == ".json":
        triple = slice(3 * index, 3 * index + 3)
        return edit(
            path, lambda notes: notes[place]["keypoints"].__setitem__(triple, [x, y, 2] if to else [0, 0, 0])
        )
    if path.suffix == ".tps":
        lines = path.read_text().splitlines()
        start = [number for number, line in enumerate(lines) if line.startswith("LM=")][place]
        lines[start + 1 + index] = f"{x:.5f} {300 - y:.5f}" if to else "-1 -1"
        return path.write_text("\n".join(lines) + "\n")
    rows = table(path)
    if path.name.startswith("CollectedData"):
        rows[3 + place][1 + 2 * index : 3 + 2 * index] = x, y
    else:
        rows[1 + place * len(points_in(path)[0][1]) + index][3:5] = x, y
    with path.open("w", newline="") as stream:
        return csv.writer(stream).writerows(rows)
