"""What a past release recorded."""

import json
import lzma
import runpy
from functools import cache

from benchmarks.cluster import EXAMPLE_FILES
from benchmarks.release import RECORDED
from certmatch import Result
from certmatch.sides import build_request
from certmatch_models.certify.noise import Stream

CHECKPOINTS = {path.stem: path for path in sorted((RECORDED / "checkpoints").iterdir())}
RELEASED_PLUG_INS = {name: f"released_plug_ins:{name}" for name in ("nearest", "ByHeight", "Slow", "raising")}
LEFT, POINTS_A, RIGHT, POINTS_B = EXAMPLE_FILES


def lend_noise(release, monkeypatch):
    """This process draws the release's numbers for a seed."""
    released = runpy.run_path(release.folder / "models/certify/noise.py")["Stream"]

    def take(ours, start, stop):
        return released(ours.seed, ours.stage, ours.side, ours.shape).take(start, stop).to(ours.dtype)

    monkeypatch.setattr(Stream, "take", take)


def as_released(result):
    """Less the fields that came later."""
    later = dict.fromkeys(
        (
            "summary",
            "related",
            "same_scene",
            "min_confidence",
            "precision_guarantee",
            "transferred",
            "detected",
            "job_id",
            "metadata",
            "readings",
        ),
        True,
    )
    later["provenance"] = {"carrier_sha256", "precision", "generator"}
    later["certificate"] = {"failed_samples", "target_met"}
    result = Result(**result).model_dump(
        mode="json", exclude=later | {"matches": {"__all__": {"confidence", "trusted", "exact_radius"}}}
    )
    return result | {"provenance": result["provenance"] | {"version": RECORDED.name}}


def as_read_today(result):
    """A released result, with the later fields' defaults."""
    return result and Result(**result).model_dump(mode="json")


def recorded(name):
    content = (RECORDED / name).read_bytes()
    return lzma.decompress(content) if name.endswith(".xz") else content


@cache
def recorded_results():
    return json.loads(recorded("results.json"))


def recorded_requests():
    """Each is the example's files with these arguments changed."""
    files = {"image_a": LEFT, "keypoints_a": POINTS_A, "image_b": RIGHT, "keypoints_b": POINTS_B}
    requests = {
        name: build_request(**files | one) for name, one in json.loads(recorded("requests.json")).items()
    }
    return {name: one.model_copy(update={"readings": {}}) for name, one in requests.items()}
