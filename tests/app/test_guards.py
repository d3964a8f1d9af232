"""Keys, limits and the schema, on a service whose workers cannot load, so that jobs stay queued."""

import base64
import json
import resource
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from benchmarks.cluster import Cluster, wait_until
from benchmarks.soak.costly_files import REFUSED, black_png
from benchmarks.soak.service import FILES, api_processes
from certmatch.cli import main
from tests.helpers import body

ALICE, BOB = ({"Authorization": f"Bearer {key}"} for key in ("alice-key", "bob-key"))


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    cluster = Cluster(folder, api_keys="alice-key, bob-key", max_queued_jobs=4, weights_dir=folder)
    cluster.start("api")
    wait_until(lambda: cluster.http.get("/v1/models", headers=ALICE).is_success)
    api = psutil.Process(cluster.processes["api"].pid)
    api.rlimit(resource.RLIMIT_DATA, (api.memory_info().data + 600 * 2**20,) * 2)
    yield cluster
    cluster.kill("api")


def test_readiness_says_why_no_model_is_loaded(guarded):
    assert guarded.http.get("/healthz").status_code == 200
    wait_until(lambda: "model.safetensors" in guarded.http.get("/readyz").json()["detail"])
    assert guarded.http.get("/readyz").status_code == 503


@pytest.mark.parametrize(
    "headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic alice-key"}]
)
@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/models", "/metrics"])
def test_no_key_no_entry(guarded, headers, path):
    assert guarded.http.get(path, headers=headers).status_code == 401


def test_a_key_sees_only_its_own_jobs_and_a_full_queue_says_when_to_retry(guarded):
    *replies, refused = (guarded.http.post("/v1/jobs", json=body(), headers=ALICE) for _ in range(4))
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "2")
    assert guarded.http.get("/v1/jobs", headers=BOB).json()["jobs"] == []
    for location in (reply.headers["Location"] for reply in replies):
        for method, suffix in (("GET", ""), ("GET", "/overlay.png"), ("POST", "/cancel"), ("DELETE", "")):
            assert guarded.http.request(method, location + suffix, headers=BOB).status_code == 404
        assert guarded.http.delete(location, headers=ALICE).status_code == 204


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"[" * 10**7, "nested"),
        (lambda: b'{"a": {"keypoints": [' + b"[1,2]," * 10**7, "too many values"),
        (lambda: with_image(black_png(9000, 9000, 1)), "megapixels"),
        (lambda: with_image(bytes(26 * 2**20)), "over the limit"),
    ],
)
def test_bombs_are_refused_under_a_memory_cap(guarded, content, cause):
    reply = guarded.http.post("/v1/jobs", content=content(), headers=ALICE)
    assert reply.status_code in (413, 422)
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize("name", REFUSED)
def test_a_small_file_that_would_cost_a_great_deal_is_refused_by_its_cause(guarded, name):
    field, content = REFUSED[name].field, REFUSED[name].content()
    replies = [guarded.http.post("/v1/jobs/upload", files=FILES | {field: content}, headers=ALICE)]
    if field == "keypoints_a" and "objects" not in name:  # which the page lists
        form = {"file": content, "options": b'{"size": [370, 250]}'}
        replies.append(guarded.http.post("/v1/page/points", files=form, headers=ALICE))
    for reply in replies:
        assert (reply.status_code, REFUSED[name].cause in reply.json()["detail"]) == (422, True)
        assert len(reply.content) < 10_000


def test_a_page_with_a_key_may_come_from_anywhere(guarded):
    foreign = {"Host": "match.example", "Origin": "https://tools.example"}
    assert guarded.http.delete("/v1/jobs/none", headers=ALICE | foreign).status_code == 404


def with_image(data):
    return json.dumps(body() | {"a": body()["a"] | {"image": base64.b64encode(data).decode()}})


@pytest.mark.parametrize("declared", [{}, {"Content-Length": str(2**30)}], ids=["chunked", "declared"])
@pytest.mark.parametrize(
    ("path", "key", "status"), [("/v1/jobs", ALICE, 413), ("/v1/jobs", {}, 401), ("/healthz", {}, 405)]
)
def test_a_gigabyte_body_is_refused_unread_under_a_memory_cap(guarded, declared, path, key, status):
    chunks = iter([b" " * 2**20] * 1024)
    assert guarded.http.post(path, content=chunks, headers=key | declared).status_code == status
    assert len(list(chunks)) > 900
    assert guarded.http.get("/healthz").is_success


@pytest.mark.slow
def test_schemathesis_finds_no_500_and_no_reply_outside_the_schema(embedded, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{embedded.url}/openapi.json"]
    options = [
        "--checks",
        checks,
        "--max-examples",
        "8",
        "--seed",
        "1",
        "--phases",
        "examples,coverage,fuzzing",
    ]
    done = subprocess.run(command + options, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_listening_beyond_loopback_needs_a_key_or_the_flag(capsys, monkeypatch):
    served = []
    monkeypatch.setattr("certmatch_app.cli.serve.serve", lambda settings, host, *_: served.append(host))
    monkeypatch.setattr("certmatch_app.cli.serve.configure_logging", lambda: None)
    assert (main(["serve", "--host", "0.0.0.0"]), served) == (1, [])
    assert "--allow-open" in capsys.readouterr().err
    assert (main(["serve", "--host", "0.0.0.0", "--allow-open"]), served) == (0, ["0.0.0.0"])


def test_the_api_process_never_loads_torch(service):
    service.http.get(
        service.http.post("/v1/jobs", json=body(), headers={"Prefer": "wait=60"}).headers["Location"]
        + "/overlay.png"
    )
    libraries = [library for process in api_processes(service) for library in process.memory_maps()]
    assert not [library.path for library in libraries if "libtorch" in library.path]


def test_compose_publishes_neither_redis_nor_an_open_api():
    services = yaml.safe_load(Path("docker-compose.yml").read_text())["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert services["api"]["environment"]["CERTMATCH_API_KEYS"].startswith("${CERTMATCH_API_KEYS:?")
    assert all("healthcheck" in service for service in services.values())


def test_no_volume_hides_what_an_image_brings():
    """Docker fills a volume only while it is empty, so it would keep the first image's files for ever."""
    services = yaml.safe_load(Path("docker-compose.yml").read_text())["services"].values()
    mounts = [one.split(":")[1] for service in services for one in service.get("volumes", [])]
    copies = [
        line.split()[-1] for line in Path("Dockerfile").read_text().splitlines() if line.startswith("COPY")
    ]
    assert mounts and any("huggingface" in path for path in copies)
    assert not [path for path in copies for mount in mounts if Path(path).is_relative_to(mount)]
