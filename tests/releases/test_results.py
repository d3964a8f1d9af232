"""The release's requests, checkpoints, plug-ins and batch file, under today's code."""

import json
import shutil

import pytest

from benchmarks.cluster import EXAMPLE
from certmatch.cli import batch, main
from certmatch_models.catalogue.entries import CLASSIC_SOLVERS
from certmatch_worker.engine.in_process import InProcess
from tests.releases.record import results_of
from tests.releases.release import CHECKPOINTS, RECORDED, as_released, lend_noise, recorded, recorded_requests


def comparable(result):
    """A model with no weights now has a checkpoint for its confidence, and an old checkpoint lacks that."""
    if result.provenance.model in ("transport", *CLASSIC_SOLVERS):
        result.provenance.weights_sha256 = None
    result.warnings = [one for one in result.warnings if "has no confidence" not in one]
    return as_released(result.model_dump(mode="json"))


def test_every_recorded_result_is_the_same_from_the_same_noise(engine, release, tmp_path, monkeypatch):
    lend_noise(release, monkeypatch)
    requests, expected = recorded_requests(), json.loads(recorded("results.json"))
    shipped = {path.stem: path for path in (release.folder / "models/weights").iterdir()}
    with_its_weights = InProcess(
        dict(engine.settings) | {"models": CHECKPOINTS | shipped, "precision": "float32"}
    )
    for name, request in requests.items():
        if request.allow_unmatched and not request.model:  # on these two views, `auto` now chooses `scene`
            requests[name] = request.model_copy(update={"model": "otgm"})
    results = {name: comparable(with_its_weights.run(one)) for name, one in requests.items()}
    # Another kind of CPU rounds differently, and may break a tie in the votes the other way.
    if differing := {name: one for name, one in requests.items() if results[name] != expected[name]}:
        used = {one.model: CHECKPOINTS[one.model] for one in differing.values() if one.model in CHECKPOINTS}
        expected |= results_of(release, tmp_path / "release", used, differing)
    assert results == expected


@pytest.mark.parametrize("new_flag", [{}, {"similarity": 0.9}])
def test_a_finished_batch_file_is_not_redone_even_when_a_flag_gains_a_default(
    tmp_path, monkeypatch, new_flag
):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    shutil.copy(RECORDED / "batch.jsonl", out := tmp_path / "batch.jsonl")
    (tmp_path / "pairs.csv").write_text("left.jpg,left.json,right.jpg,right.json\n")
    options_from = batch.options_from
    monkeypatch.setattr(batch, "options_from", lambda arguments: options_from(arguments) | new_flag)
    assert main(["batch", str(tmp_path / "pairs.csv"), "--out", str(out), "--samples", "50"]) == 0
    assert out.read_bytes() == recorded("batch.jsonl")
