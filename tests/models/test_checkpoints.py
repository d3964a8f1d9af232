import shutil

import numpy as np
import pytest
import torch

from certmatch_models.catalogue import checkpoint
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.catalogue.entries import SHIPPED, Model, catalogue


@pytest.mark.parametrize("name", ["otgm", "otgm-willow"])
def test_shipped_models_are_small_searched_and_never_saw_the_unseen_sets(name):
    model = catalogue()[name].read()
    assert model.checkpoint.stat().st_size < 5e6
    assert model.description.noise.counts
    assert set(model.description.training["data"]) <= {"willow", "birds", "people"}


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
