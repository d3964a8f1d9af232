import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image
from transformers import Dinov2Config, Dinov2Model

from certmatch_models.catalogue.backbones import BACKBONES, DINOV2_SMALL
from certmatch_models.devices.simd import FEATURES
from certmatch_models.features import cache, int8
from certmatch_models.features.backbone import IMAGENET_MEAN, IMAGENET_STD, load_backbone
from certmatch_models.features.view import View
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.training_free import TrainingFree
from tests.helpers import TRUTH


@pytest.fixture(scope="module")
def stock():
    return Dinov2Model.from_pretrained("facebook/dinov2-small", revision=DINOV2_SMALL.revision)


@pytest.fixture(autouse=True)
def _exact_products(request, monkeypatch):
    """Without VNNI, oneDNN's sums over 8-bit weights overflow, and such a CPU never chooses them."""
    if "avx512vnni" not in FEATURES and not ("int7" in request.node.name and "avx2" in FEATURES):
        monkeypatch.setattr(
            int8, "frozen_int8_product", lambda weight: lambda rows: rows.float() @ weight.float().T
        )


@pytest.fixture
def counted(monkeypatch):
    """A backbone with an empty cache, and the list of its passes."""
    backbone, passes = load_backbone(precision="float32"), []
    monkeypatch.setattr(
        backbone, "encode", lambda crops: passes.append(1) or torch.rand(len(crops), 16, 16, 1152)
    )
    return backbone, passes


@pytest.mark.parametrize(
    ("precision", "most_error"),
    [("float32", 1e-4), ("float16", 0.01), ("int8", 0.07), ("int8+bfloat16", 0.07), ("int7", 0.11)],
)
def test_features_are_the_stock_models_also_from_a_local_folder(
    stock, tmp_path, example, device, precision, most_error
):
    device = "cpu" if "int" in precision else device
    stock.save_pretrained(tmp_path / "dinov2-small")
    # The hash is of the weights, so nothing else in the folder may have a say.
    Dinov2Config(hidden_size=384, num_attention_heads=12, image_size=518).save_pretrained(
        tmp_path / "dinov2-small"
    )
    crop = example[0][0].crop(112)
    pixels = (crop - torch.tensor(IMAGENET_MEAN)[:, None, None]) / torch.tensor(IMAGENET_STD)[:, None, None]
    layers = stock(pixels[None], output_hidden_states=True).hidden_states
    expected = torch.cat(
        [stock.layernorm(layers[tap][0, 1:]) for tap in BACKBONES["dinov2-small"].taps], dim=1
    )
    backbone = load_backbone(
        device=device, weights_dir=tmp_path, expected_hash=DINOV2_SMALL.file_hash, precision=precision
    )
    ours = backbone.cached(crop[None])[0].flatten(0, 1).cpu()
    assert (ours - expected).norm() < most_error * expected.norm()


def test_the_weights_hash_is_that_of_the_stock_model(stock, loader):
    weights = b"".join(one.numpy().tobytes() for one in stock.state_dict().values())
    assert loader.backbone("dinov2-small").weights_hash == hashlib.sha256(weights).hexdigest()


def test_int7_products_are_exact_at_their_extremes():
    signs = torch.tensor([[1.0], [-1.0]]).repeat(16, 384)
    linear = int8.Int8Linear(signs, torch.zeros(32), int8.WEIGHT_LEVELS["int7"])
    products = linear.products(torch.full((8, 384), 255, dtype=torch.uint8).numpy())
    assert (products == 255 * signs.sum(dim=1).numpy() / linear.columns[0]).all()


def test_in_eight_bits_an_image_does_not_depend_on_its_batch(example):
    backbone, crops = load_backbone(precision="int8"), [one.crop(56) for one in example[0]]
    together = backbone.encode(torch.stack([crops[0], 100 * crops[1]]))
    assert torch.equal(together[0], backbone.encode(crops[0][None])[0])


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

    def encode(_):
        passes.append(time.sleep(0.05))
        return [torch.rand(1)]

    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda _: maps.get([torch.zeros(3, 2, 2)], encode)[0].item(), range(4)))
    assert (len(passes), len(set(got))) == (1, 1)


def test_flat_crops_of_different_shapes_have_different_maps(tmp_path):
    shapes = (4, 3, 112, 112), (1, 3, 224, 224)  # four thumbnails have the bytes of one crop
    for folder in (None, tmp_path):
        maps = cache.FeatureCache(torch.device("cpu"), folder)
        got = [
            maps.get([torch.zeros(shape)], lambda new: [torch.tensor(new[0].shape)])[0] for shape in shapes
        ]
        assert [tuple(one.tolist()) for one in got] == list(shapes)


def test_pixel_noise_goes_past_the_cache(counted):
    (backbone, passes), crops, points = counted, torch.zeros(1, 3, 224, 224), torch.rand(1, 3, 2)
    for _ in range(2):
        NetworkMatcher(backbone, TrainingFree(384)).match_crops(crops, crops, points, points, False)
    assert len(passes) == 4


def test_a_cnn_backbone_matches_the_example(example):
    backbone = load_backbone("resnet18")
    match = NetworkMatcher(backbone, TrainingFree(backbone.spec.widths[-1])).prepare(*example[0])
    assert match(*(side[None] for side in example[1]))[0].tolist() == TRUTH
