"""The cause comes first, and advice that is followed is accepted."""

import itertools
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binom
from skimage import data

from certmatch import InputError
from certmatch.cli import main
from certmatch.request import JobRequest
from certmatch_worker.engine.admission import check_request
from certmatch_worker.engine.causes import cause_first
from certmatch_worker.engine.registry import ModelRegistry
from certmatch_worker.settings import Settings
from tests.helpers import LEFT, POINTS_A, POINTS_B, RIGHT, body, codes, encoded, request_for

PHOTO = Image.open(LEFT)
BLACK, CAT = Image.new("RGB", PHOTO.size), Image.fromarray(data.chelsea()).resize(PHOTO.size)
MANY = np.random.default_rng(0).uniform(20, 200, (513, 2)).tolist()


def merged(document, patch):
    """RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    both = document | {key: merged(document.get(key) or {}, value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if value is not None}


def following(request, cause):
    return JobRequest.model_validate(merged(request.model_dump(exclude_defaults=True), cause.retry_with))


def test_whatever_a_refusal_advises_is_accepted(engine):
    engine.models()
    offered, sent, followed = engine.registry.offered(), request_for(), Counter()
    pictures = check_request(sent, offered, engine.settings)[1]
    pictures["templates.0"] = pictures["a"]
    sent = sent.model_dump(exclude_defaults=True)
    options = [
        {},
        {"transform": "affine"},
        {"allow_unmatched": True},
        {"noise": {"on": "pixels", "sigma": 0.5}},
        {"a": {"max_error": 1}},
        {"b": {"max_error": 1}},
        {"target_radius": 1},
        {"samples": 10**7},
        {"templates": [{"image": LEFT.read_bytes(), "keypoints": POINTS_A}]},
    ]
    points = [{}, *({"b": {"keypoints": one}} for one in (None, [], MANY))]
    points.append({"a": {"keypoints": None}, "b": {"keypoints": None}})
    for model, *changes in itertools.product(
        ("auto", "otgm", "scene", "dense", "sm"), points, options, options
    ):
        document = sent | {"model": model}
        for change in changes:
            document = merged(document, change)
        try:
            check_request(request := JobRequest.model_validate(document), offered, engine.settings, pictures)
        except InputError as error:
            if "retry_with" in error.notice.facts:
                check_request(following(request, error.notice), offered, engine.settings, pictures)
                followed[error.code] += 1
    assert followed.keys() == {
        "conflicting_fields",
        "needs_keypoints",
        "too_few_points",
        "too_many_points",
        "too_many_samples",
        "unsupported_by_model",
    }


@pytest.mark.parametrize("options", [{}, {"target_radius": 1, "alpha": 1e-9}])
def test_the_fewest_samples_that_are_advised_are_enough(options):
    with pytest.raises(InputError) as refusal:
        request_for(samples=3, **options)
    (fewest,) = refusal.value.notice.retry_with.values()
    assert request_for(samples=fewest, **options).samples == fewest
    with pytest.raises(InputError):
        request_for(samples=fewest - 1, **options)


@pytest.mark.parametrize(
    ("points", "options", "model"),
    [
        ((None, None), {"model": None, "transform": "affine"}, "otgm"),
        ((POINTS_A, POINTS_B), {"model": None, "allow_unmatched": True, "a": {"max_error": 1}}, "dense"),
        ((POINTS_A, MANY), {"model": "scene"}, None),  # more than otgm takes
    ],
)
def test_two_things_that_are_no_scene_are_told_what_would_run(engine, points, options, model):
    request = request_for(PHOTO, points[0], CAT, points[1], samples=0, **options)
    cause = engine.run(request).notices[0]
    assert cause.code == "no_warp" and ("retry_with" in cause.facts) == bool(model) == (
        "`model`" in cause.message
    )
    if model:
        assert engine.run(following(request, cause)).provenance.model == model


@pytest.mark.parametrize("points", [(POINTS_A, POINTS_B), (POINTS_A, None), (None, None)])
def test_a_black_frame_is_no_scene_cut(engine, points):
    result = engine.run(request_for(PHOTO, points[0], BLACK, points[1], model=None, samples=20))
    assert (result.notices[0].code, result.notices[0].field) == ("blank_image", "b.image")
    assert not {"no_warp", "unrelated_images", "too_little_detail"} & {*codes(result)}
    assert {one.distrust for one in result.pairs} <= {"blank_image"} and "flat colour" in result.summary
    assert result.warnings == [one.message for one in result.notices]


def test_unrelated_images_are_not_told_to_draw_more_samples(engine):
    request = request_for(
        PHOTO, POINTS_A, CAT, POINTS_B, samples=20, noise={"sigma": 30}, b={"box": [0, 0, 370, 250]}
    )
    result = engine.run(request)
    assert result.certificate.abstention == result.notices[0]
    assert (result.notices[0].code, result.notices[0].without_box) == ("unrelated_images", ["a"])
    assert {one.distrust for one in result.matches} == {"unrelated_images"}


@pytest.mark.parametrize(
    ("related", "least", "causes"),
    [(0.4, 0, ["unrelated_images"]), (0.8, 0.9, ["maybe_unrelated"]), (0.8, 0.7, []), (0.95, 0.99, [])],
)
def test_a_weak_relation_is_a_cause_and_a_strict_threshold_is_none(related, least, causes):
    assert [one.code for one in cause_first([], request_for(), related, least, False)] == causes


def test_the_samples_that_are_advised_would_certify_at_the_same_rate(engine):
    request = request_for(samples=20, noise={"sigma": 12})
    abstention = (result := engine.run(request)).certificate.abstention
    assert abstention.code == "no_majority" and "not_certified" in {one.distrust for one in result.matches}
    samples = engine.run(following(request, abstention)).certificate.samples
    assert binom.sf(samples * abstention.count // 20 - 1, samples, 0.5) < request.alpha


def test_collinear_points_are_told_so_and_a_similarity_fits_them(engine):
    points = np.linspace((40, 60), (300, 190), 8)
    shifted = PHOTO.transform(PHOTO.size, Image.Transform.AFFINE, (1, 0, -12, 0, 1, -5))
    request = request_for(PHOTO, points, shifted, points + (12, 5), model=None, samples=0, transform="affine")
    result = engine.run(request)
    assert (result.transform, codes(result)) == (None, ["collinear_points"]) and "one line" in result.summary
    assert engine.run(following(request, result.notices[0])).transform.trusted


def test_advice_on_a_transform_does_not_go_in_circles(engine):
    """Points on a line, in a scene with depth."""
    points = np.linspace((60, 110), (320, 110), 9)
    ends = [
        one.point_b
        for one in engine.run(request_for(points_a=points, points_b=None, model="scene")).transferred
    ]
    request = request_for(LEFT, points, RIGHT, ends, model="scene", samples=0, transform="homography")
    first = engine.run(request).notices[0]
    second = engine.run(following(request, first)).notices[0]
    assert (first.code, second.code) == (
        "collinear_points",
        "transform_misfit",
    ) and "retry_with" not in second.facts


@pytest.mark.parametrize("flags", [[], ["--samples", "0"], ["--max-error", "0.01", "--model", "dense"]])
def test_the_command_fails_on_unrelated_photos_and_names_its_model(
    tmp_path, capsys, loader, monkeypatch, flags
):
    monkeypatch.setattr(ModelRegistry, "loader", loader)
    (cat := tmp_path / "cat.png").write_bytes(encoded(CAT))
    left, points = str(LEFT), str(LEFT.with_suffix(".json"))
    flags = ["--sigma", "0.01", *flags]  # so that nonsense is stable
    assert main(["certify", left, points, str(cat), points, *flags]) == 3
    printed = capsys.readouterr().out
    assert f"Model: {'dense' if 'dense' in flags else 'otgm'}." in printed and "[unrelated_images]" in printed
    assert main(["certify", left, points, str(RIGHT), str(RIGHT.with_suffix(".json")), *flags]) == 0


def test_refusals_before_any_job_have_codes_too(embedded):
    http = embedded.http
    replies = {
        "invalid_json": http.post("/v1/jobs", content="{"),
        "missing_field": http.post("/v1/jobs", json={"a": body()["a"]}),
        "invalid_value": http.get("/v1/jobs?limit=0"),
        "no_such_job": http.get("/v1/jobs/none"),
        "no_such_image": http.get("/v1/images/none"),
        "no_such_route": http.get("/v2"),
        "wrong_method": http.put("/v1/models"),
        "foreign_page": http.post("/v1/jobs", headers={"Origin": "http://localhost:1"}),
    }
    assert [one.json()["code"] for one in replies.values()] == [*replies]
    assert [one.status_code for one in replies.values()] == [422, 422, 422, 404, 404, 404, 405, 403]


def test_no_model_of_a_users_may_be_named_auto():
    with pytest.raises(ValueError, match="give this model another"):
        Settings(matchers={"auto": "tests.plug_ins:nearest"})
