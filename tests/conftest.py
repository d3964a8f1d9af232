import hashlib
import json
import os
import random
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from benchmarks.cluster import EXAMPLE_FILES, ROOT, Cluster
from benchmarks.data import DATA
from benchmarks.receiver import SECRET, receiver
from certmatch.images import decode_image
from certmatch_models.features.view import View
from certmatch_models.matchers.loading import Loader
from certmatch_models.pair.analysis import Analysis
from certmatch_models.pair.competition import Competition
from certmatch_worker import seeds
from certmatch_worker.engine.in_process import InProcess
from certmatch_worker.engine.registry import ModelRegistry
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs
from tests.gpu import pretend
from tests.helpers import PLUG_INS, SERVICE_SETTINGS, SOLVERS, missing, read_keypoints
from tests.releases.recorded import CHECKPOINTS

ANALYSES, KEPT_ANALYSES = {}, 16  # the latest last


def pytest_addoption(parser):
    parser.addoption("--pretend-cuda", action="store_true", help="run on the device of tests/gpu/pretend.py")
    parser.addoption("--firefox", action="store_true", help="run the page's tests in Firefox")


def pytest_configure(config):
    if config.getoption("--pretend-cuda"):
        pretend.install()
    for name in [name for name in os.environ if name.startswith("CERTMATCH_")]:
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share a running service stay in one process, so that it starts once. The browser's have
    their own. The quick ones go last, so that the processes end together."""
    if not config.getoption("--pretend-cuda"):
        items[:] = [item for item in items if not item.get_closest_marker("pretend")]
    items.sort(key=lambda item: ROOT / "tests/models" in item.path.parents)
    for item in items:
        shares_a_service = {"embedded", "distributed", "service"} & {*item.fixturenames}
        group = (
            "page" if "browser" in item.fixturenames else "service" if shares_a_service else item.path.stem
        )
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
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
    return InProcess({"device": "cpu", "models": CHECKPOINTS, "matchers": PLUG_INS})


@pytest.fixture(scope="session")
def loader(engine) -> Loader:
    return engine.registry.loader


@pytest.fixture(params=["sqlite", "redis"])
def jobs(request, tmp_path):
    if request.param == "sqlite":
        yield open_jobs(Settings(data_dir=tmp_path))
        return
    request.getfixturevalue("redis_server")
    cluster = Cluster(tmp_path, workers=1)
    cluster.start("redis")
    yield open_jobs(Settings(redis_url=cluster.redis_url))
    cluster.kill("redis")


@pytest.fixture(scope="session")
def example():
    """The motorcycle pair's two views and two point sets."""
    views = tuple(View.whole(decode_image(path.read_bytes())) for path in EXAMPLE_FILES[::2])
    points = (read_keypoints(path.read_bytes()).points for path in EXAMPLE_FILES[1::2])
    return views, tuple(torch.tensor(side, dtype=torch.float64) for side in points)


@pytest.fixture(scope="session")
def hooks():
    """Gets the services' webhooks. A test can set what answers them, by path."""
    hooks = SimpleNamespace(events=[], answers={})

    def answer(event):
        hooks.events.append(event)
        return hooks.answers.get(event["path"], lambda: 204)()

    with receiver(0, answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hooks.url = f"http://127.0.0.1:{server.server_port}/hooks"
        hooks.settings = {"webhook_urls": f"{hooks.url},{hooks.url}/slow", "webhook_secret": SECRET}
        yield hooks
        server.shutdown()


@pytest.fixture(scope="session")
def embedded(tmp_path_factory, hooks):
    models = json.dumps({name: CHECKPOINTS[name] for name in SOLVERS}, default=str)
    with Cluster(
        tmp_path_factory.mktemp("embedded"), models=models, **SERVICE_SETTINGS, **hooks.settings
    ) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def distributed(tmp_path_factory, redis_server, hooks):
    with Cluster(
        tmp_path_factory.mktemp("celery"), workers=1, queue=None, **SERVICE_SETTINGS, **hooks.settings
    ) as cluster:
        yield cluster


@pytest.fixture(params=["embedded", "distributed"])
def service(request) -> Cluster:
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _repeatable(request, monkeypatch):
    """What this process draws is the same in every run. A job for another process must name its seed."""
    torch.manual_seed(0)
    if "own_seeds" not in request.keywords:
        monkeypatch.setattr(seeds, "randbelow", random.Random(0).randrange)


@pytest.fixture
def _backbones_load_once(loader, monkeypatch):
    monkeypatch.setattr(ModelRegistry, "loader", loader)


@pytest.fixture(autouse=True)
def _in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.fixture(autouse=True)
def _each_pair_is_analysed_once(request, monkeypatch):
    """Hundreds of jobs run on the same few images. The tests of the models themselves get no such help."""
    if ROOT / "tests/models" in request.path.parents or "gpu" in request.keywords:
        return

    def remembered(cells):
        views = [
            (one.image.size, one.box, one.is_mirrored, digest(one.image), digest(one.mask))
            for one in cells.views
        ]
        # Some tests replace the search.
        key = *views, cells.backbone, cells.crop_size, Competition.rounds
        ANALYSES[key] = ANALYSES.pop(key, None) or Analysis(cells)
        if len(ANALYSES) > KEPT_ANALYSES:
            del ANALYSES[next(iter(ANALYSES))]
        return ANALYSES[key]

    def digest(image):
        return image and hashlib.sha256(image.tobytes()).digest()

    monkeypatch.setattr("certmatch_models.pair.analysis.Analysis", remembered)
