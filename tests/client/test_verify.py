import copy
import json
from contextlib import suppress

import pytest
from pydantic import ValidationError

from benchmarks.cluster import EXAMPLE_FILES
from certmatch import Result
from certmatch.cli import main
from certmatch.verification import faults_of
from tests.helpers import POINTS_B, in_process
from tests.releases.recorded import recorded_results

FILES = [str(path) for path in EXAMPLE_FILES]
NOISY = {"samples": 200, "noise": {"sigma": [9, 11], "correlation": 0.2}}

pytestmark = pytest.mark.usefixtures("_backbones_load_once")


@pytest.fixture(scope="module")
def result(engine):
    return in_process(engine, **NOISY | {"similarity": 0.6})


def verified(tmp_path, document, *files):
    (tmp_path / "result.json").write_text(json.dumps(document))
    return main(["verify", str(tmp_path / "result.json"), *files])


@pytest.mark.parametrize(
    "options",
    [
        NOISY | {"target_radius": 3},
        {"samples": 50, "noise": {"sigma": 90}},
        {"samples": 50, "model": "fitful"},
        {"samples": 50, "points_b": POINTS_B[:6] + [None], "allow_unmatched": True},
        {"samples": 30, "model": "scene", "points_a": None, "points_b": None},
        {"model": "scene", "points_b": None},
    ],
)
def test_honest_results_agree(engine, options):
    assert faults_of(Result(**in_process(engine, **options))) == []


def test_so_do_the_releases(tmp_path, capsys):
    assert {name: faults_of(Result(**one)) for name, one in recorded_results().items()} == dict.fromkeys(
        recorded_results(), []
    )
    assert verified(tmp_path, recorded_results()["own-otgm"], *FILES) == 0
    assert "honestly drawn" in capsys.readouterr().out


def figures(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from figures(node[key], (*path, key))
    elif isinstance(node, int | float):
        yield path, node


def test_an_edit_of_any_count_bound_or_radius_shows(result):
    free = {"selection_samples", "sampled", "unstable_points", "point_a", "point_b", "confidence", "trusted"}
    claims = {"certificate": result["certificate"], "noise": result["noise"]}
    claims |= {name: result[name][:2] for name in ("matches", "subspaces")}
    missed = []
    for path, value in figures(claims):
        if not free & {*path} and path[2:] not in (("a",), ("b",)) and path[-1] != "failed_samples":
            node = edited = copy.deepcopy(result)
            for key in path[:-1]:
                node = node[key]
            node[path[-1]] = (
                not value
                if isinstance(value, bool)
                else value - 1
                if isinstance(value, int)
                else value * 1.001
            )
            with suppress(ValidationError):
                missed += [path] * (not faults_of(Result(**edited)))
    assert missed == [] and result["certificate"]["certified"]


def test_an_impossible_count_does_not_load(result, tmp_path, capsys):
    edited = result | {"certificate": result["certificate"] | {"count": 9999}}
    with pytest.raises(ValidationError, match="9999 out of 200"):
        Result(**edited)
    assert (verified(tmp_path, edited), "9999 out of 200" in capsys.readouterr().out) == (1, True)


def test_the_inputs_are_checked_if_they_are_given(result, tmp_path, capsys):
    assert verified(tmp_path, {"id": "a job", "result": result}, *FILES) == 0
    assert verified(tmp_path, result, *FILES[:2], FILES[0], FILES[3]) == 1
    assert verified(tmp_path, result, *FILES[:3], FILES[1]) == 1
    moved = result | {"matches": [result["matches"][0] | {"point_b": [1, 1]}, *result["matches"][1:]]}
    assert (verified(tmp_path, moved), verified(tmp_path, moved, *FILES)) == (0, 1)
    assert verified(tmp_path, [1, 2]) == verified(tmp_path, {"status": "queued", "result": None}) == 1
    printed = capsys.readouterr().out
    assert "image b is not the one" in printed and "the keypoints of b are not" in printed


@pytest.mark.parametrize(("target", "is_met"), [(None, None), (2, True), (50, False)])
def test_a_certificate_says_whether_it_meets_the_target(engine, target, is_met):
    certificate = in_process(engine, target_radius=target, samples=100)["certificate"]
    assert (certificate["certified"], certificate["target_met"]) == (True, is_met)
