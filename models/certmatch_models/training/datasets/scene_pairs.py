"""Pairs of views with landmarks, from a `pairs.json`. docs/guides/training.md has its layout."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from certmatch.images import decode_image
from certmatch_models.features.view import View
from certmatch_models.geometry import FROM_PIXEL_CENTRES
from certmatch_models.matchers.protocol import UNMATCHED
from certmatch_models.training.datasets.detectors import detected
from certmatch_models.training.datasets.instances import Instance, Pair
from certmatch_models.training.datasets.layouts import read_dataset
from certmatch_models.training.datasets.protocols import NoPairs
from certmatch_models.training.datasets.warps import random_homography, warp_image

TUNING_EVERY = 3


@dataclass(frozen=True)
class ScenePair:
    name: str
    kind: str
    paths: tuple[Path, Path]
    landmarks: tuple[np.ndarray, np.ndarray]  # each (k, 2) in pixels; they correspond in order
    homography: np.ndarray | None  # (3, 3) from a's pixels to b's; it holds only on its plane
    is_for_tuning: bool  # every third pair may choose settings, and the others are scored

    def images(self) -> tuple[Image.Image, Image.Image]:
        return decode_image(self.paths[0].read_bytes()), decode_image(self.paths[1].read_bytes())


def read_scene_pairs(path: Path) -> list[ScenePair]:
    try:
        return [
            _pair(one, index, path.parent) for index, one in enumerate(json.loads(path.read_bytes())["pairs"])
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a list of pairs with landmarks: {error!r}") from error


def detected_views(sources: list[str], split: str, count: int, seed: int) -> list[Pair]:
    """Up to `count` pairs of views with SIFT's points, and no truth. A source is a `pairs.json`, or a data
    set whose photos each face a warped copy."""
    rng, candidates = np.random.default_rng(seed), list[ScenePair | Instance]()
    for source in sources:
        lists_pairs = Path(source).is_file() and "pairs" in json.loads(Path(source).read_bytes())
        candidates += read_scene_pairs(Path(source)) if lists_pairs else read_dataset(source).instances(split)
    pairs = []
    for one in (candidates[index] for index in rng.permutation(len(candidates))[:count]):
        if isinstance(one, ScenePair):
            a, b = one.images()
        else:
            b = warp_image(a := one.photo(), random_homography(a.size, rng))
        at_a, at_b = (torch.from_numpy(detected(image, "SIFT", 500)) for image in (a, b))
        pairs.append(
            Pair("views", View.whole(a), View.whole(b), at_a, at_b, torch.full((len(at_a),), UNMATCHED))
        )
    if not pairs:
        raise NoPairs(f"the {split} split has no photos")
    return pairs


def _pair(record: dict[str, Any], index: int, folder: Path) -> ScenePair:
    a, b = (np.array(record[key], dtype=float).reshape(-1, 2) + 0.5 for key in ("points_a", "points_b"))
    homography = record.get("homography")
    return ScenePair(
        record["name"],
        record["kind"],
        (folder / record["image_a"], folder / record["image_b"]),
        (a, b),
        FROM_PIXEL_CENTRES @ np.array(homography) @ np.linalg.inv(FROM_PIXEL_CENTRES) if homography else None,
        index % TUNING_EVERY == 0,
    )
