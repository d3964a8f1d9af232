"""Behind nginx: with the manual's configuration under /match/, and with nginx's defaults under /plain/."""

import re
import shutil
import subprocess

import httpx
import numpy as np
import pytest

from benchmarks.cluster import ROOT, free_port, wait_until
from certmatch import Client, InputError
from tests.helpers import LEFT, body, missing

NOISE = np.random.default_rng(0).integers(0, 256, (600, 600, 3), dtype=np.uint8)  # 1 MB as a PNG
CONFIGURATION = """
daemon off; master_process off; pid {folder}/pid; events {{}}
http {{
    access_log off; {paths}
    server {{
        listen 127.0.0.1:{port};
        {documented}
        location /plain/ {{ proxy_pass {service}/; proxy_read_timeout 7s; }}
    }}
}}"""


@pytest.fixture(scope="module")
def proxy(embedded, tmp_path_factory):
    nginx, folder, port = (
        shutil.which("nginx") or missing("needs nginx"),
        tmp_path_factory.mktemp("nginx"),
        free_port(),
    )
    (documented,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        CONFIGURATION.format(
            folder=folder,
            port=port,
            paths=" ".join(f"{kind}_temp_path {folder};" for kind in kinds),
            documented=documented.replace("http://127.0.0.1:8000", embedded.url),
            service=embedded.url,
        )
    )
    server = subprocess.Popen([nginx, "-e", "stderr", "-c", folder / "nginx.conf"])
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http:
        try:
            wait_until(lambda: http.get("/match/healthz").is_success, 20)
            yield http
        finally:
            server.kill()
            server.wait()


def test_the_docs_page_and_its_calls_stay_under_the_prefix(proxy):
    links = re.findall(r"""(?:src=|href=|url: )["'](/[^"']+)""", proxy.get("/match/docs").text)
    assert len(links) == 4 and all(one.startswith("/match/") and proxy.get(one).is_success for one in links)
    assert proxy.get("/match/openapi.json").json()["servers"] == [{"url": "/match"}]
    assert "servers" not in proxy.get("/plain/openapi.json").json()
    assert proxy.get("/match/web/page.js").is_success


def test_locations_and_redirects_stay_under_the_prefix(proxy):
    job = proxy.post("/match/v1/jobs", json=body(samples=0))
    image = proxy.post("/match/v1/images", content=LEFT.read_bytes())
    for reply in (job, image):
        assert proxy.get(reply.headers["Location"]).json()["id"] == reply.json()["id"]
    assert proxy.get("/match/v1/jobs/?limit=1").headers["Location"] == "/match/v1/jobs?limit=1"


@pytest.mark.parametrize("prefix", ["//elsewhere.example", "/a'><script>", "/..", "a"])
def test_a_prefix_that_is_no_plain_path_is_ignored(embedded, prefix):
    assert (
        embedded.http.get("/docs", headers={"X-Forwarded-Prefix": prefix}).text
        == embedded.http.get("/docs").text
    )


def test_two_large_photos_pass_or_are_refused_in_plain_words(proxy):
    inputs = NOISE, [[9, 9], [99, 99]], NOISE, [[9, 9], [99, 99]]
    with Client(f"{proxy.base_url}/match") as client:
        assert len(client.certify(*inputs, samples=0).matches) == 2
    with (
        Client(f"{proxy.base_url}/plain") as client,
        pytest.raises(InputError, match="client_max_body_size") as error,
    ):
        client.certify(*inputs)
    assert "<" not in str(error.value)


@pytest.mark.slow
def test_a_held_submit_outlasts_the_proxys_patience_and_starts_with_the_id(proxy):
    reply = proxy.post(
        "/plain/v1/jobs", json=body(model="slow", samples=100_000), headers={"Prefer": "wait=11"}
    )
    job = reply.json()
    proxy.delete(f"/plain/v1/jobs/{job['id']}")
    assert (reply.status_code, job["status"]) == (202, "running") and reply.elapsed.total_seconds() > 10
    assert reply.text.startswith(f'{{"id":"{job["id"]}", ') and reply.headers["Location"].endswith(job["id"])
