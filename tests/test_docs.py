"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shlex
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from benchmarks.cluster import EXAMPLE, ROOT
from certmatch.cli import main

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "code",
    blocks("README.md", "python") + blocks("docs/clients.md", "python"),
    ids=lambda code: code.split()[1],
)
def test_the_python_examples_run(embedded, code):
    exec(code.replace("http://127.0.0.1:8000", embedded.url), {})


def test_the_readmes_commands_run(tmp_path, monkeypatch):
    (script,) = [one for one in blocks("README.md", "sh") if "certmatch transfer" in one]
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True))
    for line in script.splitlines()[1:]:
        command, _, output = line.partition(" > ")
        with Path(output or "printed").open("w") as file, redirect_stdout(file):
            assert main(shlex.split(command)[1:]) == 0
    assert len(json.loads(Path("labels.json").read_text())["annotations"]) == 2
    assert Path("printed").read_text().startswith("Verified")


def test_every_link_has_its_target():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}

    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, name, anchor))
    assert broken == []
