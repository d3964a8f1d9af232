import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from benchmarks.data import dataset, scene_pairs
from certmatch_models.catalogue import checkpoint
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.catalogue.entries import SHIPPED, Model, catalogue
from certmatch_models.training.held_out import CALIBRATED_ON, TRAINED_ON, digests

TRAINING_SETS = {"willow", "birds", "people", "livestock", "coco_people", "salmon20"}


@pytest.mark.parametrize("name", ["otgm", "otgm-willow"])
def test_shipped_models_are_small_searched_and_never_saw_the_unseen_sets(name):
    model = catalogue()[name].read()
    assert model.checkpoint.stat().st_size < 5e6
    assert model.description.noise.counts
    assert set(model.description.training["data"]) <= TRAINING_SETS


def test_no_built_in_model_trained_or_was_calibrated_on_a_test_photo(data):
    unseen = [dataset(name).instances("test") for name in ("animals", "bees", "mice", "house", "willow")]
    copies = digests(dataset("willow").instances("trainval")) & digests(unseen[-1])
    assert len(copies) == 1  # Willow itself has Cars_013a again as Cars_025a
    for path in SHIPPED.iterdir():
        record = checkpoint.read_description(path).training
        used = {*record.get(TRAINED_ON, []), *record.get(CALIBRATED_ON, [])}
        assert used & digests(dataset("birds").instances("test"))
        assert used & digests([instance for one in unseen for instance in one]) <= copies


def test_scene_was_fitted_on_no_scored_pair(data):
    tuning = [
        pair.name
        for name in ("views", "stereo", "multimodal", "sections")
        for pair in scene_pairs(name, tuning=True)
    ]
    assert catalogue()["scene"].read().description.training["pairs"] == tuning and len(tuning) == 55


def test_a_header_with_an_unknown_field_is_refused(tmp_path):
    header = {"format_version": 2, "backbone": None, "architecture": "sm", "sight": {"infrared": True}}
    save_file({}, tmp_path / "model", {"certmatch": json.dumps(header)})
    with pytest.raises(ValueError, match="from a later certmatch: sight.infrared"):
        checkpoint.read_description(tmp_path / "model")


def test_a_pickle_is_refused(tmp_path):
    torch.save({"weights": torch.zeros(1)}, tmp_path / "model.pt")
    with pytest.raises(ValueError, match="not a certmatch checkpoint"):
        Model.from_checkpoint("mine", tmp_path / "model.pt")


def test_a_later_format_asks_for_an_upgrade(monkeypatch):
    monkeypatch.setattr(checkpoint, "FORMAT_VERSION", 0)
    with pytest.raises(ValueError, match="upgrade"):
        checkpoint.read_description(SHIPPED / "otgm.safetensors")


def test_a_file_that_changes_between_reading_and_loading_is_refused(tmp_path, loader):
    path = tmp_path / "mine.safetensors"
    shutil.copy(SHIPPED / "otgm.safetensors", path)
    model = Model.from_checkpoint("mine", path)
    weights = {name: np.zeros_like(values) for name, values in checkpoint.read_weights(path).items()}
    checkpoint.save_checkpoint(path, model.description, weights)
    with pytest.raises(ValueError, match="changed while"):
        loader.load(model)


def test_default_sigma_follows_the_count_and_the_box():
    noise = DefaultNoise((10, 40), (8.0, 2.0))
    assert [noise.sigma(count) for count in (2, 10, 20, 40, 160)] == pytest.approx([8, 8, 4, 2, 1])
    assert noise.sigma(10, (1024, 256)) == pytest.approx(16)
    assert DefaultNoise().sigma(50) == 2
