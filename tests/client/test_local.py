import inspect
import subprocess
import sys

import pytest
import torch

from benchmarks.cluster import EXAMPLE_FILES, ROOT
from certmatch import Client, InputError, Local, ServiceError
from tests.helpers import LEFT, PLUG_INS, POINTS_B, RIGHT, TRUTH, partners


@pytest.fixture(scope="module")
def local():
    with Local(device="cpu", matchers=PLUG_INS | {"broken": "nowhere:Thing"}) as local:
        yield local


def test_it_takes_the_clients_arguments_and_gives_its_result(local, embedded):
    options = {"seed": 3, "samples": 200, "noise": {"sigma": 10}, "a": {"labels": list("abcdefghij")}}
    assert inspect.signature(Local.certify) == inspect.signature(Client.certify)
    with Client(embedded.url) as client:
        assert local.certify(*EXAMPLE_FILES, **options) == client.certify(*EXAMPLE_FILES, **options)
        listed = client.models()  # that a plug-in lacks `crop_size` shows only once it is loaded
        assert all(model in listed for model in local.models() if model.name != "sizeless")


@pytest.mark.own_seeds
def test_each_call_without_a_seed_draws_its_own(local):
    assert len({local.certify(*EXAMPLE_FILES, samples=0).provenance.seed for _ in range(3)}) == 3


def test_one_bad_pair_does_not_stop_the_others(local):
    bad, good = local.certify_many([(LEFT, [[1, 2], [999, 2]], RIGHT, POINTS_B), EXAMPLE_FILES], samples=20)
    assert (type(bad), bad.field, partners(good)) == (InputError, "a.keypoints.1", TRUTH)


@pytest.mark.parametrize(
    ("model", "kind", "cause"),
    [
        ("nameless", InputError, "no model is named 'nameless'; there are transport"),
        ("broken", InputError, "broken failed to load: .*nowhere"),
        ("raising", ServiceError, "the licence server is down"),
        ("exiting", ServiceError, "SystemExit"),
    ],
)
def test_it_fails_as_the_client_does(local, model, kind, cause):
    with pytest.raises(kind, match=cause):
        local.certify(*EXAMPLE_FILES, model=model)


def test_it_leaves_the_callers_threads_and_disk_alone(monkeypatch, tmp_path):
    threads = torch.get_num_threads()
    for name, value in {
        "THREADS": threads + 1,
        "DATA_DIR": tmp_path / "a",
        "CACHE_DIR": tmp_path / "b",
    }.items():
        monkeypatch.setenv(f"CERTMATCH_{name}", str(value))
    assert Local().certify(*EXAMPLE_FILES, samples=20).certificate.certified
    assert (torch.get_num_threads(), list(tmp_path.iterdir())) == (threads, [])


def test_with_only_the_client_installed_it_says_what_to_install():
    only_the_client = (
        f"import sys; sys.path.remove({str(ROOT / 'worker')!r}); import certmatch; certmatch.Local()"
    )
    done = subprocess.run([sys.executable, "-c", only_the_client], capture_output=True, text=True)
    assert "ImportError: certmatch.Local needs the service's package" in done.stderr
    assert "pip install ." in done.stderr
