"""Landmarks between objects, from one template or several."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks.data import dataset
from certmatch import Client, InputError, Local
from certmatch.errors import CodedError
from certmatch.verification import faults_of
from certmatch_app.overlay import draw_overlay
from certmatch_models.features.owners import working_for
from certmatch_models.features.view import View
from certmatch_models.landmarks import templates as templates_module
from certmatch_models.landmarks.locating import Locator
from certmatch_models.landmarks.model import TransferModel
from certmatch_models.training.datasets.warps import rotated_view
from tests.helpers import encoded, request_for
from tests.specimens import CAT, POINTS, insect, misses, specimen

(A, POINTS_A), (B, TRUTH), *OTHERS = map(specimen, range(6))


def request(a=A, points=POINTS_A, b=B, /, **options):
    return request_for(a, points, b, None, **options)


@pytest.mark.parametrize("scale", [1, 5])
def test_a_template_lands_on_itself(engine, scale):
    image, points = CAT.resize((300 * scale,) * 2), POINTS * scale
    assert misses(engine.run(request(image, points, image)), points).max() < 0.3


@pytest.mark.parametrize("boxes", [{}, {"a": {"box": [30, 20, 280, 290]}, "b": {"box": [15, 35, 290, 280]}}])
def test_a_warped_copy_is_labelled_to_the_pixel_with_or_without_boxes(engine, boxes):
    result = engine.run(request(**boxes))
    assert misses(result, TRUTH).max() < 1 and all(one.drift is None for one in result.transferred)
    assert result.tolerance == pytest.approx(0.03 * (275 if boxes else 300))
    assert sum(one.trusted for one in result.transferred) >= 3 and result.leave_one_out is None


def test_a_rotated_or_mirrored_copy_is_labelled_to_the_pixel(engine):
    x, y = np.transpose(TRUTH)
    for image, truth in (B.rotate(90), np.c_[y, 300 - x]), (ImageOps.mirror(B), np.c_[300 - x, y]):
        assert misses(engine.run(request(A, POINTS_A, image)), truth).max() < 1


@pytest.mark.parametrize("degrees", [50, 140, 185, 290])
def test_a_copy_at_any_angle_is_labelled_to_the_pixel(engine, degrees):
    view, truth = rotated_view(View.whole(B), np.array(TRUTH), np.radians(degrees))
    result = engine.run(request(A, POINTS_A, view.image))
    assert misses(result, truth).max() < 1.5 and any(one.trusted for one in result.transferred)


def test_a_thing_that_looks_the_same_after_half_a_turn_is_never_trusted(engine):
    def doubled(image):
        both = image.copy()
        both.paste(image.crop((0, 0, 300, 150)).rotate(180), (0, 150))
        return both

    points, truth = ([one[index] for index in (0, 1, 3)] for one in (POINTS_A, TRUTH))
    for b, where in ((doubled(B), truth), (doubled(B).rotate(90), np.fliplr(truth) * (1, -1) + (0, 300))):
        result = engine.run(request(doubled(A), points, b))
        assert not any(one.trusted for one in result.transferred)
        for either in (where, 300 - np.array(where)):
            assert (misses(result, either) <= [one.error_radius for one in result.transferred]).all()


@pytest.mark.parametrize(("degrees", "others"), [(177, 0), (186, 2), (100, 0)])
def test_a_turned_insect_on_a_fixed_background_keeps_its_left_and_right(engine, degrees, others):
    (a, points), (b, truth) = insect(0, 0), insect(9, degrees)
    result = engine.run(request(a, points, b, templates=[insect(seed, 0) for seed in range(1, others + 1)]))
    assert misses(result, truth).max() < result.tolerance


@pytest.mark.parametrize(("seed", "degrees"), [(9, 181), (9, 183), (11, 183)])
def test_an_insect_so_near_half_a_turn_that_rounding_decides_is_right_or_not_trusted(engine, seed, degrees):
    (a, points), (b, truth) = insect(0, 0), insect(seed, degrees)
    result = engine.run(request(a, points, b, templates=[insect(one, 0) for one in (1, 2)]))
    assert (misses(result, truth)[[one.trusted for one in result.transferred]] < result.tolerance).all()


def test_confidence_is_about_the_tolerance(engine):
    strict, lax = (engine.run(request(tolerance=one)) for one in (0.05, 30))
    assert (
        not any(one.trusted for one in strict.transferred)
        and sum(one.trusted for one in lax.transferred) >= 4
    )
    assert [one.error_radius for one in strict.transferred] == [one.error_radius for one in lax.transferred]
    assert (strict.tolerance, "within 30 px" in lax.summary) == (0.05, True)


def test_a_landmark_that_a_lacks_comes_from_the_others(engine):
    templates = [(image, [*points[:4], None]) for image, points in OTHERS[:2]]
    sent = request(A, [None, *POINTS_A[1:4], None], templates=templates, model=None)
    result = engine.run(sent)
    assert [(one.a, one.point_a is None) for one in result.transferred] == [(i, i == 0) for i in range(4)]
    assert misses(result, TRUTH).max() < 1 and len(result.provenance.templates) == 2
    assert max(result.leave_one_out.errors[:4]) < 1 and result.leave_one_out.errors[4] is None
    assert not faults_of(result) and draw_overlay(sent, result) and np.isfinite(result.trusted_points()).all()


def test_a_template_that_lies_on_its_side_is_rotated_by_its_labels(engine):
    image, points = OTHERS[0]
    sideways = np.array(points)[:, ::-1] * (1, -1) + (0, 300)
    result = engine.run(request(image.rotate(90), sideways, templates=[(A, POINTS_A), OTHERS[1]]))
    assert misses(result, TRUTH).max() < 1 and max(result.leave_one_out.errors) < 1


def test_a_slip_in_one_label_is_named_and_outvoted(engine):
    (image, points), *sound = OTHERS
    slipped = [*points[:2], [points[2][0] - 45, points[2][1]], *points[3:]]
    result = engine.run(request(templates=[*sound, (image, slipped)]))
    (named,) = result.leave_one_out.disagreements
    assert (named.template, named.point) == (3, 2) and named.predicted == pytest.approx(points[2], abs=2)
    assert misses(result, TRUTH).max() < 1.5
    assert not engine.run(request(templates=OTHERS)).leave_one_out.disagreements


def test_labels_that_scatter_widen_the_error_radius(engine):
    rng = np.random.default_rng(0)
    careless = [(image, points + rng.normal(0, 5, (5, 2))) for image, points in OTHERS]
    tight, wide = (engine.run(request(templates=one)).transferred for one in (OTHERS, careless))
    assert np.median([one.error_radius for one in wide]) > max(
        5, 3 * np.median([one.error_radius for one in tight])
    )


def test_unlabelled_templates_help_but_shrink_no_radius(engine):
    unlabelled = [
        (image, None) for image in (OTHERS[0][0], OTHERS[1][0], A, Image.new("RGB", A.size, "white"))
    ]
    alone, helped = engine.run(request()), engine.run(request(templates=unlabelled))
    assert (alone.self_trained_on, helped.self_trained_on, helped.leave_one_out) == (0, 2, None)
    for ours, theirs in zip(helped.transferred, alone.transferred, strict=True):
        assert ours.error_radius == theirs.error_radius and ours.confidence <= theirs.confidence + 0.02
    assert misses(helped, TRUTH).max() < 1 and not faults_of(helped)
    assert [one.points for one in helped.provenance.templates] == [0] * 4


def test_unlabelled_templates_leave_one_scene_to_scene(engine):
    result = engine.run(request(A, POINTS_A, B, templates=[(OTHERS[0][0], None)], model=None))
    assert (result.provenance.model, result.self_trained_on) == ("scene", 0) and not faults_of(result)


@pytest.mark.slow
@pytest.mark.parametrize(("shift", "used"), [(0, 0), (8, 1)])
def test_the_left_out_errors_decide_on_self_training(engine, monkeypatch, shift, used):
    """The labels alone are made to miss, or else the estimates are."""
    joined = templates_module._with_estimates

    def shifted(found, self_trained):
        points = joined(found, self_trained).points + (3 - shift if self_trained else 0)
        return replace(found, estimate=replace(found.estimate, points=points))

    locate = Locator.__call__

    def off(*given):
        found = locate(*given)
        return replace(found, estimate=replace(found.estimate, points=found.points + 2 * shift))

    monkeypatch.setattr(templates_module, "_with_estimates", shifted)
    monkeypatch.setattr(Locator, "__call__", off)
    with working_for(f"shift {shift}"):
        assert engine.run(request(templates=[OTHERS[0], (OTHERS[1][0], None)])).self_trained_on == used


@pytest.mark.slow
def test_a_slip_is_named_by_its_place_among_all_templates(engine):
    (image, points), *sound = OTHERS
    slipped = [*points[:2], [points[2][0] - 45, points[2][1]], *points[3:]]
    result = engine.run(request(templates=[(CAT, None), *sound, (image, slipped)]))
    assert [(one.template, one.point) for one in result.leave_one_out.disagreements] == [(4, 2)]


@pytest.mark.slow
def test_nine_templates_give_a_bound_on_the_coverage(engine):
    more = [specimen(seed) for seed in range(10, 18)]
    assert engine.run(request(templates=more[:7])).leave_one_out.coverage is None
    coverage = engine.run(request(templates=more)).leave_one_out.coverage
    assert coverage.images == 9 and 0.81 <= coverage.at_least < 0.9 and "exchangeable" in coverage.supposes


def test_templates_are_fitted_once_for_each_owner_and_set_of_labels(engine, monkeypatch):
    fits, fit = [], TransferModel.fit
    monkeypatch.setattr(TransferModel, "fit", lambda *given: fits.append(1) or fit(*given))
    points, counts = [*POINTS_A[:2], None, None, None], []
    for owner, given, b in (
        ("me", points, B),
        ("me", points, CAT),
        ("you", points, B),
        ("me", points[::-1], B),
    ):
        with working_for(owner):
            engine.run(request(A, given, b, templates=OTHERS[:1]))
        counts.append(len(fits))
    assert counts == [1, 1, 2, 3]


@pytest.mark.parametrize(
    ("options", "field", "cause"),
    [
        ({"templates": [OTHERS[0]] * 65}, "templates", "limit of 64"),
        ({"templates": OTHERS[0][0]}, "templates", "give a list"),
        ({"templates": [{"image": A}]}, "templates.0", "`keypoints`"),
        ({"templates": [OTHERS[0], (A, POINTS_A[:4])]}, "templates.1.keypoints", "length is 4, for 5"),
        ({"templates": [(A, [None] * 5)]}, "templates.0.keypoints", "has 0 points"),
        ({"templates": [(A, [[900, 9]] * 5)]}, "templates.0.keypoints.0", "outside"),
        ({"templates": [(encoded(A)[:5000], POINTS_A)]}, "templates.0.image", "truncated"),
        (
            {"templates": [{"image": A, "keypoints": POINTS_A, "box": [9, 9, 1, 1]}]},
            "templates.0.box",
            "x0 < x1",
        ),
        ({"templates": OTHERS[:1], "model": "scene"}, "templates", "set `model` to auto"),
        ({"tolerance": 0}, "tolerance", "greater than"),
    ],
)
def test_bad_templates_are_refused(engine, options, field, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        engine.run(request(**options))
    assert refusal.value.field == field


def test_templates_do_not_go_with_points_on_b(engine):
    with pytest.raises(InputError, match="none on b"):
        engine.run(request_for(A, POINTS_A, B, TRUTH, templates=OTHERS[:1]))


def test_a_templates_pixels_count_against_the_limit(monkeypatch):
    monkeypatch.setenv("CERTMATCH_MAX_IMAGE_PIXELS", "100000")
    with pytest.raises(InputError, match=r"templates\.0\.image"):
        Local().run(request(templates=[(Image.new("RGB", (400, 400)), POINTS_A)]))


def test_templates_count_against_the_quota_until_the_job_ends(jobs):
    noise = np.random.default_rng(0).bytes(2**21)
    record = jobs.submit(request(templates=[(noise, POINTS_A)]), "me")
    assert jobs.request(record).templates[0].image == noise and jobs.store.usage().size["me"] > 2**21
    jobs.settings.max_stored_bytes = 2**22
    with pytest.raises(CodedError, match="is full"):
        jobs.submit(request(templates=[(noise[::-1], POINTS_A)]), "me")


@pytest.mark.slow
def test_a_batch_sends_each_template_once_and_gets_what_one_job_would(service, engine):
    options = {"templates": OTHERS[:2], "model": "otgm", "seed": 7}
    with Client(service.url) as client:
        sizes = []
        client._http.event_hooks["request"] = [lambda one: sizes.append(len(one.read()))]
        results = client.certify_many([(A, POINTS_A, B)] * 3, **options)
        assert sum(sizes) < 1.2 * sum(len(one.image) for one in request(**options).pictures.values())
        assert results[0] == results[2] == client.certify(A, POINTS_A, B, **options)
        assert client.overlay(results[0].job_id)
    assert misses(results[0], TRUTH) == pytest.approx(misses(engine.run(request(**options)), TRUTH), abs=0.1)


def test_a_form_brings_templates_as_files(embedded):
    (image, points), files = OTHERS[0], {"image_a": encoded(A), "image_b": encoded(B)}
    files["image_templates.0"], options = encoded(image), {"a": {"keypoints": POINTS_A}}

    def post(options):
        form = {"files": files, "data": {"options": json.dumps(options)}}
        return embedded.http.post("/v1/jobs/upload", **form, headers={"Prefer": "wait=100"}).json()

    assert post(options)["field"] == "image_templates.0"
    assert post(options | {"templates": [{"keypoints": points}]})["result"]["provenance"]["templates"]


@pytest.mark.slow
@pytest.mark.parametrize("first, second", [(1, 11), (5, 15)])
def test_two_shells_are_not_taken_for_one_scene(engine, data, first, second):
    shells = sorted(dataset("snails").instances("test"), key=lambda one: one.path)
    a, b = shells[first], shells[second]
    result = engine.run(request(a.photo(), a.keypoints, b.photo(), model=None))
    assert result.provenance.model == "otgm" and result.same_scene is not None
    assert np.median(misses(result, b.keypoints)) < 0.02 * max(b.photo().size)


@pytest.mark.slow
def test_auto_proves_a_match_between_two_shells_with_dense(engine, data):
    a, b = sorted(dataset("snails").instances("test"), key=lambda one: one.path)[:2]
    sides = {"a": {"max_error": 2}, "b": {"max_error": 2}}
    result = engine.run(request_for(a.path, a.keypoints, b.path, b.keypoints, model=None, samples=0, **sides))
    assert result.provenance.model == "dense" and all(
        one.trusted and one.a == one.b for one in result.matches
    )


def test_a_copy_or_an_unrelated_picture_among_the_templates_shrinks_no_radius(engine):
    def run(*images):
        return engine.run(
            request(templates=[{"image": encoded(one), "keypoints": POINTS_A} for one in images])
        )

    def radii(result):
        return np.array([one.error_radius for one in result.transferred])

    alone, copied, blank = run(), run(A, A, A), run(Image.new("RGB", A.size, "white"))
    assert np.median(radii(copied) / radii(alone)) > 0.9 < np.median(radii(blank) / radii(alone))
    assert any("unrelated to every other template" in one for one in blank.warnings) and not copied.warnings


def test_what_a_partial_template_lacks_is_not_taken_for_hidden(engine):
    def trusted(**flag):
        corrected = [
            {"image": image, "keypoints": [at if place == index else None for place, at in enumerate(points)]}
            | flag
            for index, (image, points) in enumerate(OTHERS)
        ]
        return sum(one.trusted for one in engine.run(request(templates=corrected)).transferred)

    assert trusted(partial=True) > trusted()
