"""Readers for the published layouts.

pygmtools' data set classes are not used: they write index files under the working directory, download
what they do not find there, and unpickle VOC's split.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.io import loadmat

from certmatch_models.training.datasets.instances import Instance

WILLOW_POINTS, WILLOW_TRAINING, WILLOW_VALIDATION = 10, 20, 5
VALIDATION_EVERY = 10


@dataclass(frozen=True)
class Dataset:
    """`val` is for choosing settings. Where the layout lists its pairs, they are in `listed_pairs`."""

    name: str
    splits: dict[str, list[Instance]]
    listed_pairs: dict[str, list[tuple[Instance, Instance]]] = field(default_factory=dict)

    def instances(self, split: str) -> list[Instance]:
        return self.splits["train"] + self.splits["val"] if split == "trainval" else self.splits[split]


def read_willow(root: Path) -> Dataset:
    splits: dict[str, list[Instance]] = {"train": [], "val": [], "test": []}
    for folder in sorted(path for path in root.iterdir() if path.is_dir()):
        found = [
            Instance(folder.name, path.with_suffix(".png"), loadmat(path)["pts_coord"].T.astype(float))
            for path in sorted(folder.glob("*.mat"))
        ]
        whole = [instance for instance in found if len(instance.keypoints) == WILLOW_POINTS]
        splits["train"] += whole[: WILLOW_TRAINING - WILLOW_VALIDATION]
        splits["val"] += whole[WILLOW_TRAINING - WILLOW_VALIDATION : WILLOW_TRAINING]
        splits["test"] += whole[WILLOW_TRAINING:]
    return Dataset("willow", splits)


def read_coco(path: Path) -> Dataset:
    """Every tenth photo is `val`. One file has no held-out test set, so `test` is all of it."""
    document = json.loads(path.read_bytes())
    photos = {image["id"]: path.parent / image["file_name"] for image in document["images"]}
    groups = {image["id"]: str(image["group"]) for image in document["images"] if "group" in image}
    held_out = set(list(photos)[VALIDATION_EVERY - 1 :: VALIDATION_EVERY])
    names = {category["id"]: category["name"] for category in document["categories"]}
    point_names = {one["id"]: tuple(one.get("keypoints") or ()) for one in document["categories"]}
    splits: dict[str, list[Instance]] = {"train": [], "val": [], "test": []}
    for annotation in document["annotations"]:
        triples = np.array(annotation.get("keypoints") or [], dtype=float).reshape(-1, 3)
        if annotation.get("iscrowd") or (triples[:, 2] > 0).sum() < 2:
            continue
        x, y, width, height = annotation.get("bbox") or (0, 0, 0, 0)
        instance = Instance(
            names[annotation["category_id"]],
            photos[annotation["image_id"]],
            np.where(triples[:, 2:] > 0, triples[:, :2], np.nan),
            (x, y, x + width, y + height) if width and height else None,
            groups.get(annotation["image_id"]),
            point_names[annotation["category_id"]],
        )
        splits["val" if annotation["image_id"] in held_out else "train"].append(instance)
        splits["test"].append(instance)
    return Dataset(path.resolve().parent.name, splits)


def read_spair(root: Path) -> Dataset:
    instances = {}
    for path in sorted(root.glob("ImageAnnotation/*/*.json")):
        record = json.loads(path.read_bytes())
        points = [record["kps"][key] or (np.nan, np.nan) for key in sorted(record["kps"], key=int)]
        category, photo = record["category"], root / "JPEGImages" / record["category"] / record["filename"]
        instances[category, path.stem] = Instance(
            category, photo, np.array(points, float), (*record["bndbox"],)
        )
    pairs = {}
    for split, stem in (("train", "trn"), ("val", "val"), ("test", "test")):
        lines = (line.split(":") for line in (root / f"Layout/large/{stem}.txt").read_text().split())
        listed = ((category, *name.split("-")[1:]) for name, category in lines)
        pairs[split] = [(instances[category, a], instances[category, b]) for category, a, b in listed]
    splits = {split: list(dict.fromkeys(one for pair in pairs[split] for one in pair)) for split in pairs}
    return Dataset("spair", splits, pairs)


def read_voc(root: Path) -> Dataset:
    """`root` holds Berkeley's `annotations/` and `TrainVal/`. VOC's own val list is the test split."""
    voc = root / "TrainVal/VOCdevkit/VOC2011"
    test_photos = set((voc / "ImageSets/Main/val.txt").read_text().split())
    records = [(path, ElementTree.parse(path)) for path in sorted(root.glob("annotations/*/*.xml"))]
    names: dict[str, set[str]] = defaultdict(set)
    for path, record in records:
        names[path.parent.name] |= {point.attrib["name"] for point in record.iterfind("keypoints/keypoint")}
    splits: dict[str, list[Instance]] = {"train": [], "val": [], "test": []}
    for index, (path, record) in enumerate(records, start=1):
        photo, number = path.stem.rsplit("_", 1)
        original = ElementTree.parse(voc / "Annotations" / f"{photo}.xml").findall("object")[int(number) - 1]
        if any(original.findtext(flag) == "1" for flag in ("difficult", "occluded", "truncated")):
            continue
        found = {
            point.attrib["name"]: (float(point.attrib["x"]), float(point.attrib["y"]))
            for point in record.iterfind("keypoints/keypoint")
        }
        points = np.array([found.get(name, (np.nan, np.nan)) for name in sorted(names[path.parent.name])])
        bounds = next(record.iterfind("visible_bounds")).attrib
        x, y, width, height = (float(bounds[key]) for key in ("xmin", "ymin", "width", "height"))
        split = "test" if photo in test_photos else "train" if index % VALIDATION_EVERY else "val"
        box = (x, y, x + width, y + height)
        splits[split].append(Instance(path.parent.name, voc / "JPEGImages" / f"{photo}.jpg", points, box))
    return Dataset("voc", splits)


READERS = {"coco": read_coco, "willow": read_willow, "spair": read_spair, "voc": read_voc}


def read_dataset(source: str) -> Dataset:
    """`source` is `layout:path`, as in `willow:WILLOW-ObjectClass`; a bare path is a COCO file."""
    layout, _, path = source.partition(":")
    if layout not in READERS:
        layout, path = "coco", source
    try:
        dataset = READERS[layout](Path(path))
    except (OSError, KeyError, IndexError, TypeError, ValueError, ElementTree.ParseError) as error:
        raise ValueError(f"{path} cannot be read in the {layout} layout: {error!r}") from error
    if not any(dataset.splits.values()):
        raise ValueError(f"{path} holds no labelled objects in the {layout} layout")
    return dataset
