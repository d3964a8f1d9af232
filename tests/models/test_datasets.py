import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.data import animal_pairs, dataset, outlier_pairs
from certmatch_models.training.datasets.layouts import read_dataset
from certmatch_models.training.datasets.protocols import class_pairs, with_points_dropped
from certmatch_models.training.datasets.warps import warp_pair


def test_willow_follows_its_protocol(data):
    willow = dataset("willow")
    training, test = ({one.path for one in willow.instances(split)} for split in ("trainval", "test"))
    assert (len(training), len(test), training & test) == (100, 204, set())
    assert "image_0160" not in {path.stem for path in training | test if path.parent.name == "Face"}


def test_pairs_are_shuffled_and_dropped_points_keep_their_truth(data):
    pairs = class_pairs(dataset("willow"), per_class=4)
    assert not any(torch.equal(pair.truth, torch.arange(10)) for pair in pairs)
    for whole, cut in zip(pairs, with_points_dropped(pairs, 4), strict=True):
        kept = (cut.truth >= 0).nonzero()[:, 0]
        assert len(kept) == min(len(cut.points_a), len(cut.points_b)) == 6
        assert torch.equal(cut.points_b[cut.truth[kept]], whole.points_b[whole.truth[kept]])


def test_the_other_protocols_give_their_stated_pairs(data):
    assert (len(animal_pairs()), len(class_pairs(dataset("house"))), len(outlier_pairs(10))) == (500, 66, 15)


def test_spair_reads_its_listed_pairs(data):
    spair = read_dataset(f"spair:{data / 'SPair-71k'}")
    pairs = [pair for split in spair.listed_pairs for pair in class_pairs(spair, split)]
    assert len(pairs) == 8
    assert all(-20 < pair.points_a.min() < pair.points_a.max() < 276 for pair in pairs)


def test_voc_on_a_miniature_of_its_layout(tmp_path):
    voc = tmp_path / "TrainVal/VOCdevkit/VOC2011"
    files = {voc / "ImageSets/Main/val.txt": "2008_2\n"}
    for number, points in enumerate(({"nose": 5, "ear": 7}, {"nose": 6}, {"nose": 9}), start=1):
        marks = "".join(f'<keypoint name="{name}" x="{x}" y="3"/>' for name, x in points.items())
        bounds = '<visible_bounds xmin="1" ymin="2" width="10" height="20"/>'
        files[tmp_path / f"annotations/cat/2008_{number}_1.xml"] = (
            f"<a><keypoints>{marks}</keypoints>{bounds}</a>"
        )
        files[voc / f"Annotations/2008_{number}.xml"] = (
            f"<a><object><difficult>{number // 3}</difficult></object></a>"
        )
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    splits = read_dataset(f"voc:{tmp_path}").splits
    (train,), (test,) = splits["train"], splits["test"]
    assert (train.keypoints.tolist(), train.box) == ([[7, 3], [5, 3]], (1, 2, 11, 22))
    assert test.labelled.tolist() == [False, True]


def test_a_wrong_layout_is_named(tmp_path):
    with pytest.raises(ValueError, match="in the willow layout"):
        read_dataset(f"willow:{tmp_path}")


def test_warped_points_land_on_the_same_colour():
    ramps = np.stack([*np.meshgrid(np.arange(240), np.arange(180)), np.zeros((180, 240))], axis=2)
    pair = warp_pair(Image.fromarray(ramps.astype(np.uint8)), np.random.default_rng(0))
    sides = (pair.a, pair.points_a), (pair.b, pair.points_b[pair.truth])
    a, b = (np.array([view.image.getpixel(tuple(map(int, at))) for at in points]) for view, points in sides)
    assert len(a) == 20
    assert np.median(np.abs(a - b).max(axis=1)) <= 1
