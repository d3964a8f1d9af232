"""The data sets and their protocols. DATA names the folder; docs/benchmarks.md has its layout."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np

from certmatch.images import decode_image
from certmatch_models.training.datasets.instances import Instance, Pair, shuffled_pair, to_frame
from certmatch_models.training.datasets.layouts import Dataset, read_dataset
from certmatch_models.training.datasets.protocols import balanced_pairs, class_pairs, warp_pairs
from certmatch_models.training.datasets.scene_pairs import ScenePair, read_scene_pairs

DATA = Path(os.environ.get("DATA", Path(__file__).parents[2] / "shared" / "data"))
WILLOW = f"willow:{DATA / 'WILLOW-ObjectClass'}"


@cache
def dataset(name: str) -> Dataset:
    return read_dataset(WILLOW if name == "willow" else str(DATA / name / "keypoints.json"))


def willow_sample(count: int = 100, split: str = "test") -> list[Pair]:
    return balanced_pairs([dataset("willow")], split, count)


def animal_pairs() -> list[Pair]:
    return class_pairs(dataset("animals"), per_class=100, min_points=6, min_shared=4)


def unseen_sets() -> dict[str, list[Pair]]:
    """Classes that no shipped model trained or was calibrated on. Livestock rules out the other animals."""
    return {
        "cats and dogs": [pair for pair in animal_pairs() if pair.category in ("cat", "dog")],
        "bees": class_pairs(dataset("bees"), per_class=100),
        "mice": class_pairs(dataset("mice"), per_class=100),
        "house": class_pairs(dataset("house")),
    }


def scene_pairs(folder: str, tuning: bool, kind: str | None = None) -> list[ScenePair]:
    pairs = read_scene_pairs(DATA / f"pairs_{folder}" / "pairs.json")
    return [pair for pair in pairs if pair.is_for_tuning == tuning and kind in (None, pair.kind)]


def write_subset(name: str, instances: list[Instance], path: Path) -> Path:
    """A COCO file of those objects of a data set, in that order."""
    document = json.loads((DATA / name / "keypoints.json").read_bytes())
    images = {str(DATA / name / image["file_name"]): image for image in document["images"]}
    chosen = [images[str(one.path)] | {"file_name": str(one.path.resolve())} for one in instances]
    notes = [note for image in chosen for note in document["annotations"] if note["image_id"] == image["id"]]
    path.write_text(json.dumps(document | {"images": chosen, "annotations": notes}))
    return path


def animal_warps(corners: int | None = None) -> list[Pair]:
    return warp_pairs(dataset("animals").instances("test"), corners=corners)


def outlier_pairs(outliers: int, seed: int = 0) -> list[Pair]:
    """Cars and Motorbikes: the inliers, and that many of each side's own outliers."""
    rng, folder, pairs = np.random.default_rng(seed), DATA / "outliers", []
    for record in json.loads((folder / "pairs.json").read_bytes()):
        if record["in_willow_training"]:
            continue
        inliers, sides = record["inliers"], []
        for side in (record["a"], record["b"]):
            points = np.array(side["keypoints"], dtype=float)
            points = np.vstack([points[:inliers], rng.permutation(points[inliers:])[:outliers]])
            sides.append(to_frame(decode_image((folder / side["image"]).read_bytes()), points))
        pairs.append(shuffled_pair(record["category"], sides, inliers, rng))
    return pairs
