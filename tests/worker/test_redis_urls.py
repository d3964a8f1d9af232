"""One URL means the same to the store and to Celery, and its password goes nowhere else."""

import os
import signal
import subprocess
import sys
import time

import pytest
import redis
import trustme

from benchmarks.cluster import COMMAND, Cluster, free_port, wait_until
from certmatch.cli import main
from certmatch_worker.jobs.store import UnsuitableStore
from certmatch_worker.processes.broker import make_celery
from certmatch_worker.settings import Settings
from certmatch_worker.stores import open_jobs
from tests.helpers import PLUG_INS_ONLY, ended, request_for, submit, under_way

PASSWORD, ENCODED = "se/cr#et?", "se%2Fcr%23et%3F"


@pytest.fixture
def cluster(tmp_path, redis_server):
    cluster = Cluster(tmp_path, workers=1, **PLUG_INS_ONLY)
    yield cluster
    cluster.__exit__()


def use(cluster, url, *server_options):
    cluster.commands["redis"] += map(str, server_options)
    cluster.redis_url = cluster.environment["CERTMATCH_REDIS_URL"] = url


def over_tls(cluster):
    """The URL without its authority's certificate; the cluster's own has it."""
    authority, port, folder = trustme.CA(), free_port(), cluster.folder
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    url = f"rediss://:{ENCODED}@127.0.0.1:{port}/0"
    files = "--tls-cert-file", folder / "own.pem", "--tls-key-file", folder / "own.pem"
    options = "--tls-port", port, *files, "--tls-auth-clients", "no", "--requirepass", PASSWORD
    use(cluster, f"{url}?ssl_ca_certs={folder / 'ca.pem'}", *options)
    return url


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["unix", pytest.param("tls", marks=pytest.mark.slow)])
def test_a_job_runs_on_any_url_whatever_celerys_variables_say(cluster, tmp_path_factory, kind):
    if kind == "tls":
        over_tls(cluster)
    else:
        path = tmp_path_factory.mktemp("s") / "redis"
        url = f"unix://{path}?db=3&password={ENCODED}&socket_timeout=5"
        use(cluster, url, "--unixsocket", path, "--requirepass", PASSWORD)
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        cluster.environment[f"CELERY_{name}"] = f"redis://127.0.0.1:{free_port()}/1"
    with cluster:
        assert ended(cluster, submit(cluster, model="slow", samples=0))["status"] == "succeeded"
        assert [*redis.Redis.from_url(cluster.redis_url).info("keyspace")] == [
            "db0" if kind == "tls" else "db3"
        ]
    assert PASSWORD not in cluster.log() and ENCODED not in cluster.log()


def test_celery_sends_no_password_to_a_server_that_it_cannot_verify(cluster):
    unverified = over_tls(cluster)
    cluster.start("redis")
    for url in (unverified, cluster.redis_url.replace("127.0.0.1", "localhost")):
        with pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            make_celery(Settings(redis_url=url)).connection_for_read().channel()
    make_celery(Settings(redis_url=cluster.redis_url)).connection_for_read().channel().close()


@pytest.mark.parametrize("command", ["serve", "worker", "keys"])
@pytest.mark.parametrize("password", ["abc/xyz", "abc#xyz", "abc?xyz", "123/xyz", "123?xyz=1", "123#xyz"])
def test_a_password_that_breaks_the_url_is_not_printed(monkeypatch, capsys, command, password):
    monkeypatch.setenv("CERTMATCH_REDIS_URL", f"redis://:{password}@127.0.0.1:1/0")
    assert main([command]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "CERTMATCH_REDIS_URL" in line and password[:3] not in line and "xyz" not in line


def test_a_redis_cluster_is_refused(cluster, monkeypatch, capsys):
    use(cluster, cluster.redis_url, "--cluster-enabled", "yes", "--cluster-port", free_port())
    cluster.start("redis")
    server = redis.Redis.from_url(cluster.redis_url)
    server.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
    for command, database in (("serve", "/0"), ("worker", "/0"), ("serve", "/2")):
        monkeypatch.setenv("CERTMATCH_REDIS_URL", cluster.redis_url.removesuffix("/0") + database)
        assert main([command]) == 1 and "Redis Cluster" in capsys.readouterr().err
    wait_until(lambda: "ok" in str(server.execute_command("CLUSTER INFO")))
    with pytest.raises(UnsuitableStore):  # as when it came up after the API
        open_jobs(Settings(redis_url=cluster.redis_url)).submit(request_for(), "anonymous")
    assert not server.dbsize()


@pytest.mark.slow
def test_a_worker_that_holds_a_job_stops_though_redis_is_gone(cluster):
    with cluster:
        under_way(cluster, submit(cluster, model="slow", samples=100_000))
        cluster.kill("redis")
        time.sleep(1)
        (worker := cluster.processes["worker0"]).send_signal(signal.SIGTERM)
        assert worker.wait(20) == 0


@pytest.mark.parametrize(("command", "platform"), [("worker", "darwin"), ("serve", "win32")])
def test_other_platforms_are_refused_in_one_line(monkeypatch, capsys, command, platform):
    monkeypatch.setattr(sys, "platform", platform)
    assert main([command]) == 1
    assert capsys.readouterr().err.startswith(f"certmatch: `{command}` runs only on Linux")


def test_a_worker_does_not_start_under_spawn(monkeypatch, capsys):
    monkeypatch.setenv("CERTMATCH_REDIS_URL", "redis://127.0.0.1:1/0")
    monkeypatch.setattr("billiard.get_start_method", lambda: "spawn")
    assert main(["worker"]) == 1 and "fork" in capsys.readouterr().err


@pytest.mark.slow
def test_a_home_that_cannot_be_written_is_answered_with_the_setting(tmp_path):
    (home := tmp_path / "home").touch()  # a file stops root too
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "XDG_"))}
    for command, setting in (("serve", "CERTMATCH_DATA_DIR"), ("download", "HF_HOME")):
        done = subprocess.run(
            [COMMAND, command], env=plain | {"HOME": str(home)}, capture_output=True, text=True
        )
        assert done.returncode == 1 and setting in done.stderr
