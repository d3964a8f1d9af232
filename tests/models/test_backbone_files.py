"""Where a backbone's files come from, and which are refused."""

import hashlib
import os
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
from safetensors.numpy import load_file, save_file

from benchmarks.cluster import EXAMPLE_FILES
from certmatch import InputError, Local
from certmatch.cli import main
from certmatch_models.catalogue.backbones import DINOV2_SMALL, WEIGHTS, backbone_folder, checked_hash
from certmatch_models.catalogue.entries import Model, catalogue
from certmatch_models.matchers.architectures import save_network
from certmatch_models.matchers.loading import Loader
from tests.releases.recorded import CHECKPOINTS

NAME = "dinov2-small"


@pytest.fixture(scope="module")
def altered(tmp_path_factory):
    """A weights folder in which one number differs, and its file's hash."""
    (folder := tmp_path_factory.mktemp("weights") / NAME).mkdir()
    weights = load_file(backbone_folder(NAME) / WEIGHTS)
    weights["layernorm.bias"][0] += 0.01
    save_file(weights, folder / WEIGHTS, {"format": "pt"})
    return folder.parent, hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest()


@pytest.mark.parametrize("model", ["otgm", "transport", "gmn"])
def test_altered_weights_are_refused(altered, monkeypatch, model):
    monkeypatch.setenv("CERTMATCH_WEIGHTS_DIR", str(altered[0]))
    with pytest.raises(InputError, match=f"SHA-256 is {altered[1]}, not {DINOV2_SMALL.file_hash}"):
        Local(models=CHECKPOINTS).certify(*EXAMPLE_FILES, model=model)


def test_a_new_checkpoint_runs_only_on_the_backbone_that_it_was_trained_on(altered, engine, loader, tmp_path):
    own = Loader("cpu", altered[0])
    save_network(tmp_path / "mine", engine.registry.load("otgm").matcher.network, own.backbone(NAME), {})
    model = Model.from_checkpoint("mine", tmp_path / "mine")
    assert own.load(model).backbone.file_hash == altered[1]
    with pytest.raises(ValueError, match=f"not {altered[1]}"):
        loader.load(model)


def test_an_operator_may_vouch_for_the_backbone_of_an_old_checkpoint_but_not_of_a_shipped_one(altered):
    own, models = (
        replace(Loader("cpu", altered[0]), backbone_hashes={NAME: altered[1]}),
        catalogue(CHECKPOINTS),
    )
    assert own.load(models["gmn"].read()).backbone.file_hash == altered[1]
    with pytest.raises(ValueError, match="SHA-256"):
        own.load(models["otgm"].read())


def test_cached_weights_are_found_without_asking_the_hub():
    folder = backbone_folder(NAME)
    code = f"from certmatch_models.catalogue.backbones import *; print(backbone_folder({NAME!r}))"
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}"}
        found = subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | hub, text=True, timeout=60
        )
        silent_hub.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent_hub.accept()
    assert found.strip() == str(folder)


def test_download_fills_a_folder_for_an_offline_host(tmp_path, monkeypatch):
    monkeypatch.setenv("CERTMATCH_MODELS", f'{{"mine": "{CHECKPOINTS["on-resnet"]}"}}')
    assert main(["download", "--out", str(tmp_path)]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == [NAME, "resnet18"]
    assert checked_hash(NAME, backbone_folder(NAME, tmp_path)) == DINOV2_SMALL.file_hash
    assert not (tmp_path / NAME / WEIGHTS).is_symlink()


def test_download_leaves_a_users_own_weights_alone(altered, capsys):
    assert main(["download", "--out", str(altered[0])]) == 1
    assert "move it away" in capsys.readouterr().err
    assert checked_hash(NAME, altered[0] / NAME) == altered[1]
