import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image
from transformers import Dinov2Config, Dinov2Model

from certmatch_models.catalogue.backbones import DINOV2_SMALL
from certmatch_models.features import cache
from certmatch_models.features.backbone import IMAGENET_MEAN, IMAGENET_STD, Backbone, load_backbone
from certmatch_models.features.view import View
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.training_free import TrainingFree
from tests.helpers import TRUTH


@pytest.fixture
def counted(loader, monkeypatch):
    """A backbone with an empty cache, and the list of its passes."""
    backbone, passes = Backbone("dinov2-small", loader.backbone("dinov2-small").network), []
    monkeypatch.setattr(
        backbone, "encode", lambda crops: passes.append(1) or torch.rand(len(crops), 16, 16, 1152)
    )
    return backbone, passes


def test_features_are_the_stock_models_also_from_a_local_folder(tmp_path, example, device):
    stock, crop = (
        Dinov2Model.from_pretrained("facebook/dinov2-small", revision=DINOV2_SMALL.revision),
        example[0][0].crop(224),
    )
    stock.save_pretrained(tmp_path / "dinov2-small")
    # The hash is of the weights, so nothing else in the folder may have a say.
    Dinov2Config(hidden_size=384, num_attention_heads=12, image_size=518).save_pretrained(
        tmp_path / "dinov2-small"
    )
    pixels = (crop - torch.tensor(IMAGENET_MEAN)[:, None, None]) / torch.tensor(IMAGENET_STD)[:, None, None]
    expected = stock(pixels[None]).last_hidden_state[0, 1:]
    backbone = load_backbone(device=device, weights_dir=tmp_path, expected_hash=DINOV2_SMALL.file_hash)
    ours = backbone.cached(crop[None])[0]
    assert torch.allclose(ours.flatten(0, 1)[:, -384:].cpu(), expected, atol=2e-3 if device == "cpu" else 0.1)


def test_an_empty_weights_folder_says_what_belongs_there(tmp_path):
    with pytest.raises(FileNotFoundError, match="should hold model.safetensors"):
        load_backbone(weights_dir=tmp_path)


def test_the_cache_is_keyed_by_content_and_box_and_is_bounded(counted, example, monkeypatch):
    monkeypatch.setattr(cache, "CACHED_MAPS", 2)
    (backbone, passes), view = counted, example[0][0]
    boxed, other = View(view.image, (0, 0, 99, 99)), View.whole(Image.new("RGB", view.image.size))
    seen = []
    for one in (view, View.whole(view.image.copy()), boxed, other, view):
        backbone.cached(one.crop(224)[None])
        seen.append(len(passes))
    assert seen == [1, 1, 2, 3, 4]


def test_threads_that_want_one_map_encode_it_once():
    maps, passes = cache.FeatureCache(torch.device("cpu")), []

    def encode():
        passes.append(time.sleep(0.05))
        return torch.rand(1)

    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda _: maps.get(torch.zeros(3, 2, 2), encode).item(), range(4)))
    assert (len(passes), len(set(got))) == (1, 1)


def test_pixel_noise_goes_past_the_cache(counted):
    (backbone, passes), crops, points = counted, torch.zeros(1, 3, 224, 224), torch.rand(1, 3, 2)
    for _ in range(2):
        NetworkMatcher(backbone, TrainingFree(384)).match_crops(crops, crops, points, points, False)
    assert len(passes) == 4


def test_a_cnn_backbone_matches_the_example(example):
    backbone = load_backbone("resnet18")
    match = NetworkMatcher(backbone, TrainingFree(backbone.spec.widths[-1])).prepare(*example[0])
    assert match(*(side[None] for side in example[1]))[0].tolist() == TRUTH
