"""What the speed benchmarks run on: the example, and `otgm` with no server, store or queue."""

import json
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import Dinov2Model

from benchmarks.cluster import EXAMPLE_FILES
from certmatch.request import JobRequest, Options
from certmatch.sides import build_request
from certmatch_app.training.certifiers import evidence_of
from certmatch_models.catalogue.backbones import DEFAULT_BACKBONE, backbone_folder
from certmatch_models.catalogue.entries import OBJECT_MODEL
from certmatch_models.features.view import View
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_worker.engine.registry import ModelRegistry
from certmatch_worker.engine.resolve import Inputs, Plan, resolve
from certmatch_worker.settings import Settings

shades = count()


def repainted(image: Image.Image) -> Image.Image:
    """A copy with a corner in a new colour, so that no cache knows it."""
    image, shade = image.copy(), next(shades)
    image.paste((shade % 16 * 16, shade // 16 % 16 * 16, shade // 256 * 16), (0, 0, 8, 8))
    return image


def with_new_images(sides: int = 2, **options: Any) -> JobRequest:
    """The example, with so many of its images repainted."""
    files: list = list(EXAMPLE_FILES)
    for index in (2, 0)[:sides]:
        files[index] = repainted(Image.open(files[index]))
    options = {"model": OBJECT_MODEL, "seed": 1, **options}
    return build_request(*files, **options)


def each_in_turn(run: Callable[[JobRequest], object], rounds: int, sides: int = 2) -> Callable[[], object]:
    """An action for `median_seconds`, which runs another request each time."""
    requests = iter([with_new_images(sides) for _ in range(rounds + 1)])
    return lambda: run(next(requests))


class Bench:
    """Its plans match the example's left image with itself."""

    def __init__(self, device: str) -> None:
        self.registry = ModelRegistry(Settings(device=device), warms_up=True)
        self.loaded = self.registry.load(OBJECT_MODEL)
        assert isinstance(self.loaded.matcher, NetworkMatcher)
        self.matcher = self.loaded.matcher
        self.view = View.whole(Image.open(EXAMPLE_FILES[0]))

    def points(self, count: int) -> list[list[float]]:
        scattered = np.random.default_rng(0).uniform(0, self.view.image.size, (count, 2))
        return json.loads(EXAMPLE_FILES[1].read_bytes()) if count == 10 else scattered.tolist()

    def plan(self, count: int = 10, matcher: NetworkMatcher | None = None, **options: Any) -> Plan:
        points = torch.tensor(self.points(count), dtype=torch.float64, device=self.loaded.device)
        chosen = Options(**{"selection_samples": 100, "seed": 0} | options)
        inputs = Inputs((self.view, self.view), (points, points.flip(0)))
        return resolve(chosen, inputs, matcher or self.matcher, self.loaded.model.description.noise)

    def sampling(self, count: int = 10, **options: Any) -> Callable[[], object]:
        return partial(evidence_of, self.plan(count, **options))

    def crops(self) -> torch.Tensor:
        return self.view.crop(self.matcher.crop_size).expand(2, -1, -1, -1).contiguous()

    def stock_forward_pass(self) -> Callable[[], object]:
        """Of transformers' own DINOv2, on two crops of the size that `otgm` sees."""
        folder = backbone_folder(DEFAULT_BACKBONE, self.registry.settings.weights_dir)
        return partial(Dinov2Model.from_pretrained(folder).requires_grad_(False), self.crops())
