"""Installed as a user would, and run from a project that has modules called `models`, `worker` and `app`."""

import json
import os
import shutil
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from benchmarks.cluster import EXAMPLE_FILES, ROOT, Cluster
from tests.helpers import TRUTH, ended, submit

FILES = [str(path) for path in EXAMPLE_FILES]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return next(
        WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    )


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project/models").mkdir(parents=True)
    for name in ("models/__init__.py", "worker.py", "app.py"):
        (folder.parent / name).write_text("MINE = True")
    shutil.copy(ROOT / "examples/patch_matcher.py", folder)
    return folder.parent


def installed(folder, source):
    """The `bin` of a new environment. It borrows our dependencies, but not ours or transformers."""
    venv.create(folder)
    (packages,) = folder.glob("lib/*/site-packages")
    for one in Path(sysconfig.get_path("purelib")).iterdir():
        if not ("certmatch" in one.name or one.name.startswith("transformers")):
            (packages / one.name).symlink_to(one)
    pip = [folder / "bin/python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--quiet", source], check=True)
    return folder / "bin"


def git_url(folder):
    """Of the working tree as it stands."""
    git = [
        "git",
        f"--git-dir={folder}",
        f"--work-tree={ROOT}",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
    ]
    subprocess.run(["git", "init", "--quiet", "--bare", folder], check=True)
    for command in (["add", "--all"], ["commit", "--quiet", "--no-gpg-sign", "--message", "all"]):
        subprocess.run(git + command, check=True)
    return f"git+{folder.as_uri()}"


def test_the_wheel_holds_only_names_of_ours(wheel):
    with zipfile.ZipFile(wheel) as archive:
        others = {name for name in archive.namelist() if not name.startswith("certmatch")}
        assert "certmatch_app/web/example/left.jpg" in archive.namelist()
    assert not others


@pytest.mark.slow
def test_it_certifies_the_example_by_the_command_by_local_and_through_serve(wheel, project, tmp_path):
    programs = installed(tmp_path / "environment", git_url(tmp_path / "repository"))
    (packages,) = programs.parent.glob("lib/*/site-packages")
    with zipfile.ZipFile(wheel) as archive:  # so what holds for a git URL holds for the wheel
        for name in (one for one in archive.namelist() if not one.endswith("/RECORD")):
            assert (packages / name).read_bytes() == archive.read(name), name
    own = {"PYTHONPATH": str(project), "CERTMATCH_MATCHERS": '{"mine": "models.patch_matcher:PatchMatcher"}'}

    def printed(program, *arguments):
        return json.loads(
            subprocess.check_output([programs / program, *arguments], cwd=project, env=os.environ | own)
        )

    in_process = f"""import app, models, worker, certmatch, certmatch_worker
assert app.MINE and models.MINE and worker.MINE and certmatch_worker.__file__.startswith({str(tmp_path)!r})
print(certmatch.Local().certify(*{FILES}, seed=1).model_dump_json())"""
    results = [
        printed("certmatch", "certify", *FILES, "--json", "--seed", "1"),
        printed("python", "-c", in_process),
    ]
    cluster = Cluster(tmp_path)
    cluster.commands["api"] = [
        "env",
        f"--chdir={project}",
        str(programs / "certmatch"),
        *cluster.commands["api"][1:],
    ]
    cluster.environment |= own
    with cluster:
        assert cluster.http.get("/web/example/left.jpg").is_success
        results += [
            ended(cluster, submit(cluster, **one))["result"]
            for one in ({}, {"model": "mine", "samples": 50, "noise": {"sigma": 0.5}})
        ]
    for result in results:
        assert ([match["b"] for match in result["matches"]], result["certificate"]["certified"]) == (
            TRUTH,
            True,
        )


@pytest.mark.slow
def test_the_client_alone_has_the_commands_that_need_no_torch(embedded, tmp_path):
    programs = installed(tmp_path / "environment", ROOT / "client")
    assert "serve" not in subprocess.check_output([programs / "certmatch", "--help"], text=True).split()
    (tmp_path / "pairs.csv").write_text(",".join(FILES))
    program = f"""import sys
sys.modules["torch"] = None
from certmatch.cli import main
files, url = {FILES}, ["--url", {embedded.url!r}]
print([main(one) for one in (
    ["certify", *files, "--samples", "0", "--plot", "plot.png", *url],
    ["batch", "pairs.csv", "--out", "out.jsonl", "--samples", "50", "--seed", "1", *url],
    ["transfer", *files[:3], "--out", "labels.json", *url],
    ["verify", "out.jsonl"],
    ["certify", *files],
)])"""
    done = subprocess.run([programs / "python", "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("[0, 0, 0, 0, 1]\n") and "name a running service with --url" in done.stderr
