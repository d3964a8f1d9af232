import json
import os
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch

from benchmarks.cluster import EXAMPLE_FILES, ROOT, Cluster
from benchmarks.data import DATA
from certmatch.images import decode_image
from certmatch.keypoints import read_keypoints
from certmatch_models.catalogue.entries import catalogue
from certmatch_models.datasets.layouts import read_dataset
from certmatch_models.features.view import View
from certmatch_models.matchers.architectures import ARCHITECTURES, save_network
from certmatch_models.matchers.loading import Loader
from certmatch_models.training.corpus import build_corpus
from certmatch_models.training.loop import train
from certmatch_models.training.settings import TrainingSettings
from certmatch_worker.engine.run_job import Engine
from certmatch_worker.settings import Settings
from tests.helpers import SERVICE_SETTINGS, SOLVERS, missing, write_coco


def pytest_configure():
    for name in [name for name in os.environ if name.startswith("CERTMATCH_")]:
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a running service stay in one process, so that it starts once."""
    for item in items:
        shares_a_service = item.path.parent.name in ("app", "client")
        item.add_marker(pytest.mark.xdist_group("service" if shares_a_service else item.path.stem))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return request.param


@pytest.fixture(scope="session")
def data() -> Path:
    if not DATA.is_dir():
        missing("needs the data folder; set DATA to it")
    return DATA


@pytest.fixture(scope="session")
def redis_server():
    return shutil.which("redis-server") or missing("needs redis-server on the PATH")


@pytest.fixture(scope="session")
def engine():
    return Engine(catalogue(), Settings(device="cpu"))


@pytest.fixture(scope="session")
def loader(engine) -> Loader:
    return engine.loader


@pytest.fixture(scope="session")
def example():
    """The motorcycle pair's two views and two point sets."""
    views = tuple(View.whole(decode_image(path.read_bytes())) for path in EXAMPLE_FILES[::2])
    points = (read_keypoints(path.read_bytes()).points for path in EXAMPLE_FILES[1::2])
    return views, tuple(torch.tensor(side, dtype=torch.float64) for side in points)


@pytest.fixture(scope="session")
def embedded(tmp_path_factory, trained_solvers):
    models = json.dumps(trained_solvers, default=str)
    with Cluster(tmp_path_factory.mktemp("embedded"), models=models, **SERVICE_SETTINGS) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def distributed(tmp_path_factory, engine, redis_server):
    with Cluster(tmp_path_factory.mktemp("celery"), workers=1, queue=None, **SERVICE_SETTINGS) as cluster:
        yield cluster


@pytest.fixture(params=["embedded", "distributed"])
def service(request) -> Cluster:
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.fixture(scope="session")
def coco(tmp_path_factory):
    return write_coco(tmp_path_factory.mktemp("coco"))


@pytest.fixture(scope="session")
def trained_solvers(tmp_path_factory, coco, loader):
    """Checkpoints of the six published solvers, after a few steps on that data set."""
    folder, backbone = tmp_path_factory.mktemp("solvers"), loader.backbone("dinov2-small")
    corpus = build_corpus(read_dataset(str(coco)).instances("train"), backbone, images=6, twins=0)
    for name in SOLVERS:
        build = partial(ARCHITECTURES[name], backbone.spec.widths, ARCHITECTURES[name].Settings())
        network = train(build, [corpus], TrainingSettings(steps=25, partial_share=0))
        save_network(folder / f"{name}.safetensors", network, backbone.name, {})
    return {name: folder / f"{name}.safetensors" for name in SOLVERS}
