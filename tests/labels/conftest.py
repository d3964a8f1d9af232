from pathlib import Path

import pytest

from certmatch.cli import main, transfer
from tests.labels.helpers import PHOTOS, Estimator


@pytest.fixture
def estimator(monkeypatch):
    monkeypatch.setattr(transfer, "open_client", lambda url: estimator)
    return (estimator := Estimator())


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command, in a folder with `photos/0.png` to `5.png`. It gives what was printed."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for index, content in enumerate(PHOTOS):
        Path(f"photos/{index}.png").write_bytes(content)

    def run(*flags, code=0):
        codes = code if isinstance(code, tuple) else [code]
        assert main(["transfer", *map(str, flags)]) in codes, capsys.readouterr().err
        return capsys.readouterr().err

    return run


@pytest.fixture
def again(run, estimator):
    """From `templates` onto the photos, with estimates that cost nothing."""

    def again(templates, out="out.json", *flags, images="photos", code=0):
        estimator.requests.clear()
        return run("--templates", templates, images, "--out", out, *flags, code=code)

    return again
