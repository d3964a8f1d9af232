"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from benchmarks.cluster import EXAMPLE, ROOT
from certmatch.cli import main

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), ROOT / "CHANGELOG.md"]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def examples(pages, language, start=""):
    found = [(page, code) for page in pages for code in blocks(page, language) if code.startswith(start)]
    return [pytest.param(code, id=page.stem) for page, code in found]


@pytest.mark.usefixtures("_backbones_load_once")
@pytest.mark.parametrize(
    "code", examples([*GUIDES, ROOT / "docs/clients.md", ROOT / "docs/inputs.md"], "python")
)
def test_the_python_examples_run(embedded, code):
    exec(code.replace("http://127.0.0.1:8000", embedded.url), {})


@pytest.mark.usefixtures("_backbones_load_once")
@pytest.mark.parametrize("script", examples(GUIDES, "sh", "cd examples/motorcycle"))
def test_the_guides_commands_run(tmp_path, monkeypatch, script):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True))
    for line in script.splitlines()[1:]:
        if not line.startswith("certmatch "):
            subprocess.run(line, shell=True, check=True)
            continue
        command, _, output = line.partition(" > ")
        with Path(output or "printed").open("w") as file, redirect_stdout(file):
            assert main(shlex.split(command)[1:]) == 0
    assert all(Path(name).stat().st_size for name in re.findall(r"--(?:out|plot|matches) (\S+)", script))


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
