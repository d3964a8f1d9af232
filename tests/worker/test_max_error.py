"""`max_error`, from the request to the result, the command and the overlay."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks.cluster import EXAMPLE, EXAMPLE_FILES
from certmatch import Client, InputError
from certmatch.cli import main
from certmatch.verification import faults_of
from certmatch_app.overlay import draw_overlay
from certmatch_worker.engine.registry import ModelRegistry
from tests.helpers import LEFT, POINTS_A, POINTS_B, RIGHT, TRUTH, body, partners, request_for

PROVERS = ("dense", "scene")


def asking(error, error_b=None, **options):
    sides = {"a": {"max_error": error}, "b": {"max_error": error if error_b is None else error_b}}
    return request_for(**{"model": "auto", "samples": 0} | sides | options)


@pytest.mark.slow
@pytest.mark.parametrize("model", PROVERS)
def test_a_proved_match_is_the_same_wherever_the_points_lie(engine, model):
    result, rng = engine.run(asking(3, model=model)), np.random.default_rng(0)
    assert (
        result.proved and partners(result) == TRUTH and result.certificate is None and not faults_of(result)
    )
    assert all(match.proved and match.exact_radius >= 3 for match in result.matches)
    assert "Every match is proved" in result.summary and len(result.proved_points()[0]) == 10
    for _ in range(2):
        a, b = [POINTS_A, POINTS_B] + 3 * np.exp(1j * rng.uniform(0, 7, (2, 10, 1))).view(float)
        moved = engine.run(asking(3, model=model, points_a=a, points_b=b))
        assert partners(moved) == TRUTH and sum(match.trusted for match in moved.matches) >= 6


@pytest.mark.parametrize("model", PROVERS)
def test_points_that_could_swap_are_named_and_the_others_stay_proved(engine, model):
    result = engine.run(asking(0, [16 if j in (TRUTH[4], TRUTH[5]) else 1 for j in range(10)], model=model))
    unproved = [match for match in result.matches if not match.proved]
    assert result.proved is False and {4, 5} <= {match.a for match in unproved} and len(unproved) <= 4
    assert not any(match.trusted for match in unproved) and not faults_of(result)
    named, radius = result.summary.partition("Points ")[2].partition(" of a")[0], result.summary.split()[-2]
    assert {*map(int, named.split(", "))} == {match.a for match in unproved}
    assert engine.run(asking(0.999 * float(radius), model=model)).proved


@pytest.mark.slow
@pytest.mark.parametrize("model", PROVERS)
@pytest.mark.parametrize("shorter", "ab")
def test_the_smaller_side_is_matched_whole_and_errors_keep_their_indices(engine, model, shorter):
    points = [None, None, *(POINTS_A if shorter == "a" else POINTS_B)[2:]]
    sides = {key: {"max_error": 2, "box": [5, 5, 365, 245]} for key in "ab"}
    sides[shorter]["max_error"] = [None, 500, *[2] * 8]
    result = engine.run(asking(0, model=model, **sides, **{f"points_{shorter}": points}))
    assert result.proved and len(result.matches) == 8 and not result.provenance.allow_unmatched
    assert all(TRUTH[match.a] == match.b for match in result.matches)


def test_a_stray_is_matched_in_a_scene_only_if_all_must_be(engine):
    strays = {"points_a": [*POINTS_A, [20, 20]], "points_b": [*POINTS_B, [350, 230]]}
    whole, partial = (engine.run(asking(2, allow_unmatched=one, **strays)) for one in (False, True))
    assert partners(whole) == [*TRUTH, 10] and not whole.proved and not whole.matches[10].confidence
    assert partners(partial) == TRUTH and partial.proved and partial.unmatched.a == [10]


@pytest.mark.parametrize("allow_unmatched", [False, True])
def test_points_far_apart_in_a_scene_are_proved_for_many_pixels(engine, allow_unmatched):
    photo, grid = Image.open(LEFT), np.mgrid[60:320:50, 60:200:50].reshape(2, -1).T
    sides = {
        "image_a": photo,
        "points_a": grid,
        "image_b": photo.crop((9, 6, 370, 250)),
        "points_b": grid - (7, 8),
    }
    result = engine.run(asking(7, allow_unmatched=allow_unmatched, **sides))
    assert result.provenance.model == "scene" and result.proved and partners(result) == [*range(len(grid))]


def test_auto_gives_two_objects_to_dense_and_proves_nothing_of_no_matches(engine):
    other = Image.fromarray(np.random.default_rng(0).integers(0, 255, (250, 370, 3), np.uint8))
    whole, partial = (engine.run(asking(1, image_b=other, allow_unmatched=one)) for one in (False, True))
    assert whole.provenance.model == "dense" and whole.provenance.transfer_sha256 and len(whole.matches) == 10
    assert not any(match.trusted for match in whole.matches)
    assert partial.provenance.model == "scene" and partial.proved is False and not partial.matches


@pytest.mark.parametrize("change", ["mirror", "rotation", "noise"])
def test_swapping_the_images_gives_denses_inverse(engine, change):
    photo, (x, y) = Image.open(RIGHT), np.array(POINTS_B)[:9].T
    image, points = {
        "mirror": (ImageOps.mirror(photo), np.c_[370 - x, y]),
        "rotation": (photo.rotate(90, expand=True), np.c_[y, 370 - x]),
        "noise": (np.random.default_rng(0).integers(0, 255, (250, 370, 3), np.uint8), np.c_[x, y]),
    }[change]
    there, back = (
        engine.run(request_for(*sides, model="dense", samples=0))
        for sides in ((LEFT, POINTS_A, image, points), (image, points, LEFT, POINTS_A))
    )
    assert {(one.a, one.b) for one in there.matches} == {(one.b, one.a) for one in back.matches}
    assert change == "noise" or all(TRUTH[one.a] == one.b for one in there.matches)
    assert there.proved is None and all(
        one.proved is None and one.exact_radius is not None for one in there.matches
    )


@pytest.mark.parametrize("model", PROVERS)
def test_it_goes_with_a_sampled_certificate_over_http(embedded, engine, model):
    options = {"model": model, "samples": 100, "seed": 7, "a": {"max_error": np.full(10, 2.0)}}
    with Client(embedded.url) as client:
        result = client.certify(*EXAMPLE_FILES, **options)
    assert result.proved and result.certificate.certified and result.provenance.a.max_error == [2] * 10
    assert partners(result) == TRUTH and result.provenance.b.max_error is None and not faults_of(result)


@pytest.mark.parametrize(
    ("changes", "field", "cause"),
    [
        ({"model": "otgm"}, "a.max_error", "these can: dense, scene, auto"),
        ({"model": "dense", "allow_unmatched": True}, "allow_unmatched", "set `model` to auto"),
        ({"noise": {"on": "pixels"}}, "a.max_error", "leave out `noise`"),
        ({"b": {"keypoints": None}}, "a.max_error", "keypoints on both images"),
        ({"b": {"keypoints": [[9, 9]] * 513}}, "a.max_error", "set `allow_unmatched` to true"),
        ({"a": {"max_error": [1, 2]}}, "a.max_error", "length is 2, for 10 keypoints"),
        ({"a": {"max_error": [1, None] * 5}}, "a.max_error.1", "only a missing point"),
        *(
            ({"a": {"max_error": bad}}, "a.max_error", "number of pixels")
            for bad in (-1, "3", True, [[1]], 1e9)
        ),
    ],
)
def test_what_cannot_be_proved_is_refused_with_what_can(embedded, changes, field, cause):
    sent = body(model="auto", a={"max_error": 2})
    sent |= {name: sent[name] | one if name in "ab" else one for name, one in changes.items()}
    reply = embedded.http.post("/v1/jobs", json=sent)
    assert (reply.status_code, reply.json()["field"]) == (422, field) and cause in reply.json()["detail"]


def test_an_error_that_is_no_number_is_refused_by_the_client():
    with pytest.raises(InputError, match="number of pixels"):
        asking(float("nan"))


def test_the_exit_code_follows_proved_and_verify_says_what_it_cannot_check(
    loader, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(ModelRegistry, "loader", loader)
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True))
    files = [path.name for path in EXAMPLE_FILES]
    certify = ["certify", *files, "--model", "dense", "--samples", "20"]
    assert main([*certify, "--max-error", "30"]) == 3 and "could swap" in capsys.readouterr().out
    assert (
        main([*certify, "--max-error", "30", "--max-error-a", "1," * 9 + "2", "--max-error-b", "0", "--json"])
        == 0
    )
    (saved := tmp_path / "result.json").write_text(printed := capsys.readouterr().out)
    assert main(["verify", "result.json"]) == 0 and "cannot check proved" in capsys.readouterr().out
    forged = json.loads(printed)
    forged["matches"][0]["proved"] = False
    saved.write_text(json.dumps(forged))
    assert main(["verify", "result.json"]) == 1

    row = ",".join(files)
    (tmp_path / "pairs.csv").write_text(
        f"image_a,keypoints_a,image_b,keypoints_b,Max Error\n{row},\n{row},30"
    )
    batch = [
        "batch",
        "pairs.csv",
        "--out",
        "out.jsonl",
        "--matches",
        "flat.csv",
        *certify[5:],
        "--max-error",
        "1",
    ]
    assert main(batch) == main(batch) == 3 and "1 proved, 1 not proved" in capsys.readouterr().err
    rows = list(csv.DictReader((tmp_path / "flat.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert (
        {one["proved"] for one in rows if not one["max_error"]} == {"true"} != {one["proved"] for one in rows}
    )


def test_the_overlay_draws_the_proved_errors(engine):
    def green_pixels(error):
        request = asking(error, model="dense")
        picture = np.asarray(
            Image.open(io.BytesIO(draw_overlay(request, engine.run(request)))).convert("RGB")
        )
        return (np.abs(picture - np.array([0, 158, 115])).max(axis=2) < 40).sum()

    assert green_pixels(3) > green_pixels(60) + 100
