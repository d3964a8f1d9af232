"""The checkpoints that past releases wrote, in both versions of the format."""

import json

import pytest
from safetensors import safe_open

from certmatch import Result
from certmatch_models.catalogue.checkpoint import read_description, read_weights, save_checkpoint
from tests.helpers import request_for
from tests.releases.recorded import CHECKPOINTS, recorded_results


def header_of(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["certmatch"])


def test_every_version_is_recorded():
    assert {header_of(path)["format_version"] for path in CHECKPOINTS.values()} == {1, 2, 3}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_matches_as_it_did_in_its_release(engine, name):
    then = Result(**recorded_results()[name])
    now = engine.run(request_for(model=name, samples=0))
    # The seed's noise has changed since version 1, so only the pairs that it certified must be the same.
    sure = {(one.a, one.b) for one in then.matches if one.certified}
    assert sure and sure <= {(one.a, one.b) for one in now.matches}
    for field in ("weights_sha256", "backbone_sha256"):
        assert getattr(now.provenance, field) == getattr(then.provenance, field)


def test_version_2_keeps_its_noise_its_confidence_and_its_header(engine, tmp_path):
    then, now = Result(**recorded_results()["own-otgm"]), engine.run(request_for(model="own-otgm"))
    assert now.noise.sigma == pytest.approx(then.noise.sigma, rel=1e-12)  # NumPy's exp differs by processor
    assert now.noise.correlation == then.noise.correlation
    # Another processor runs the backbone at another precision, and the analysis of the pair has a say.
    assert [one.confidence for one in now.matches] == pytest.approx(
        [one.confidence for one in then.matches], abs=0.04
    )
    path = CHECKPOINTS["own-otgm"]
    save_checkpoint(tmp_path / "again", read_description(path), read_weights(path))
    assert header_of(tmp_path / "again") == header_of(path) | {"format_version": 4, "dense_plan": False}
