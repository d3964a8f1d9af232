"""Installed as a user would, and run from a project that has modules called `models`, `worker` and `app`."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from benchmarks.cluster import EXAMPLE_FILES, ROOT, Cluster
from benchmarks.release import RECORDED, WHEEL
from tests.helpers import TRUTH, ended, submit

FILES = [str(path) for path in EXAMPLE_FILES]
OLD_IMPORTS = "import models.matcher, models.pairwise, models.default_noise"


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


def installed(folder, *sources):
    """The `bin` of a new environment. It borrows our dependencies, but not the checkout."""
    venv.create(folder)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    for source in sources:
        pip = [
            folder / "bin/python",
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-build-isolation",
            "--no-index",
        ]
        # The borrowed packages include our own record, which pip would take for this install.
        subprocess.run([*pip, "--force-reinstall", "--quiet", source], check=True)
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


def test_the_wheel_holds_only_names_of_ours_and_the_released_imports(wheel):
    with zipfile.ZipFile(wheel) as archive:
        others = {name for name in archive.namelist() if not name.startswith("certmatch")}
        assert "certmatch_app/web/example/left.jpg" in archive.namelist()
    assert others == {"models/matcher.py", "models/pairwise.py", "models/default_noise.py"}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["upgrade", "wheel", "git"])
def test_it_certifies_the_example_by_the_command_by_local_and_through_serve(way, wheel, project, tmp_path):
    sources = [git_url(tmp_path / "repository")] if way == "git" else [WHEEL, wheel][way == "wheel" :]
    programs = installed(tmp_path / "environment", *sources)
    assert not [*tmp_path.glob("environment/lib/*/site-packages/models/__init__.py")]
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


def test_the_client_alone_has_the_commands_that_need_no_torch(embedded, tmp_path):
    builder = WheelBuilder(str(ROOT / "client"))
    with zipfile.ZipFile(next(builder.build(directory=str(tmp_path), versions=["standard"]))) as archive:
        archive.extractall(tmp_path)
    assert "certmatch = certmatch.cli:main" in next(tmp_path.glob("*/entry_points.txt")).read_text()
    (tmp_path / "pairs.csv").write_text(",".join(FILES))
    program = f"""import sys
sys.path[:] = [one for one in sys.path if not one.startswith({str(ROOT)!r}) or "site-packages" in one]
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
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("[0, 0, 0, 0, 1]\n") and "name a running service with --url" in done.stderr


def test_the_released_imports_merge_with_a_users_folder_and_explain_a_users_package(project):
    def attempt(code):
        return subprocess.run([sys.executable, "-c", code], cwd=project, capture_output=True, text=True)

    shutil.copy(RECORDED / "released_plug_ins.py", project)
    local = f"""from certmatch import Local
Local(matchers={{"old": "released_plug_ins:nearest"}}).certify(*{FILES}, model="old")"""
    assert "import from certmatch_models.plugins" in attempt(local).stderr
    Path(project / "models/__init__.py").unlink()
    assert attempt(f"{OLD_IMPORTS}, models.patch_matcher").returncode == 0
