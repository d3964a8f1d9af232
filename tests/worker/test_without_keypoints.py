"""Points on one image, or on neither."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

from certmatch import InputError
from certmatch_models.geometry import inside, warp_points
from tests.helpers import codes, request_for
from tests.worker.test_scenes import COFFEE, PHOTO, SIFT_A, WARP, WARPED, errors

CAT = Image.fromarray(data.chelsea()).crop((90, 0, 390, 300))
# It stands in for another object of the kind.
OTHER_CAT, NOSE = ImageOps.mirror(CAT), np.array([[172.0, 243.0]])


@pytest.fixture
def no_warp(monkeypatch):
    """`scene` would follow the reflection, which two objects would not have."""
    monkeypatch.setattr("certmatch_models.pair.competition.Competition.rounds", lambda _: [])


def run(engine, a, points, b, /, **options):
    return engine.run(request_for(a, points, b, None, **{"model": None, **options}))


def test_points_are_transferred_between_views_and_keep_their_index_and_label(engine):
    result = run(
        engine, PHOTO, [None, *SIFT_A.tolist()], WARPED, a={"labels": [None, *map(str, range(len(SIFT_A)))]}
    )
    assert (result.provenance.model, result.matches, result.certificate) == ("scene", [], None)
    assert [(one.a, one.label_a) for one in result.transferred] == [
        (i + 1, str(i)) for i in range(len(SIFT_A))
    ]
    assert len(errors(result)) > 300 and (errors(result) < 3).all()


def test_a_point_that_is_hidden_or_outside_b_is_not_trusted(engine):
    covered = WARPED.crop((0, 0, 400, 300))
    covered.paste(COFFEE.crop((80, 20, 220, 160)), (100, 60))
    truth, result = warp_points(SIFT_A, WARP), run(engine, PHOTO, SIFT_A, covered)
    trusted = np.array([one.trusted for one in result.transferred])
    hidden, outside = inside(truth - (106, 66), (128, 128)), ~inside(truth + 1, (402, 302))
    assert min(hidden.sum(), outside.sum()) > 40 and trusted.sum() > 100
    assert not trusted[outside].any() and trusted[hidden].mean() < 0.02
    anything = run(engine, PHOTO, SIFT_A, covered, min_confidence=0).transferred
    assert inside(np.array([one.point_b for one in anything if one.trusted]), covered.size).all()


def test_under_a_blank_cover_little_is_trusted_and_nothing_is_misplaced(engine):
    covered, points = PHOTO.copy(), np.mgrid[5:400:10, 5:400:10].reshape(2, -1).T
    covered.paste("grey", (200, 0, 400, 400))
    starts, ends = run(engine, PHOTO, points, covered).trusted_points()
    assert len(starts) > 700 and (starts[:, 0] > 220).sum() < 0.1 * (points[:, 0] > 220).sum()
    assert np.linalg.norm(starts - ends, axis=1).max() < 3


def test_drift_bounds_the_move_on_b(engine):
    starts = np.random.default_rng(0).uniform(2, 398, (100, 2))
    moves = np.array([[0, 0], [1, 0], [0, -1], [-0.6, 0.8]])
    transferred = run(
        engine, PHOTO, (starts + moves[:, None]).reshape(-1, 2), WARPED, model="scene"
    ).transferred
    ends, drift = (
        np.array([one.point_b for one in transferred]).reshape(4, -1, 2),
        [one.drift for one in transferred[:100]],
    )
    shares = np.linalg.norm(ends[1:] - ends[0], axis=2).max(axis=0) / drift
    assert shares.max() <= 1 and np.median(shares) > 0.4


def test_in_a_scene_the_tolerance_moves_the_confidence_and_not_the_error_radius(engine):
    results = [run(engine, PHOTO, SIFT_A, WARPED, tolerance=one) for one in (0.02, None, 10)]
    assert [one.tolerance for one in results] == [0.02, 3, 10] and "within 3 px" in results[1].summary
    strict, usual, lax = ([point.confidence for point in one.transferred] for one in results)
    assert (np.diff([strict, usual, lax], axis=0) >= 0).all() and sum(strict) < 0.9 * sum(usual)
    radii = np.array([[point.error_radius for point in one.transferred] for one in results])
    truth = warp_points(SIFT_A, WARP)
    misses = np.linalg.norm([point.point_b for point in results[1].transferred] - truth, axis=1)
    assert (radii == radii[0]).all() and np.median(radii) < 2
    assert (misses < radii[0])[inside(truth, WARPED.size)].mean() > 0.85
    for result in results:
        assert all(one.error_radius <= result.tolerance for one in result.transferred if one.trusted)


@pytest.mark.parametrize(("turn", "model"), [(0, None), (90, "otgm")])
def test_one_point_is_transferred_between_two_objects(engine, no_warp, turn, model):
    result = run(engine, CAT, NOSE, OTHER_CAT.rotate(turn), model=model)
    x, y = 300 - NOSE[0, 0], NOSE[0, 1]
    assert np.linalg.norm(np.subtract(result.transferred[0].point_b, (y, 300 - x) if turn else (x, y))) < 20
    assert result.provenance.model == "otgm" and result.provenance.transfer_sha256 and result.related > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("points", [SIFT_A, None], ids=["transferred", "found"])
@pytest.mark.parametrize("model", ["auto", "scene"])
def test_nothing_is_trusted_between_unrelated_images(engine, model, points):
    result = run(engine, PHOTO, None if points is None else points[:50], COFFEE, model=model, samples=0)
    assert not len(errors(result)) and result.related < 0.5 and result.warnings


def test_found_points_are_returned_and_give_the_same_job_when_sent_back(engine):
    result = run(engine, PHOTO, None, WARPED, samples=100)
    assert result.certificate.certified and len(errors(result)) > 150 and (errors(result) < 3).mean() > 0.98
    sides = PHOTO, result.detected.a, WARPED, result.detected.b
    again = engine.run(request_for(*sides, model="scene", samples=100))
    assert (again.matches, again.provenance) == (result.matches, result.provenance)


def test_points_are_found_on_two_objects(engine, no_warp):
    result = run(engine, CAT, None, OTHER_CAT, samples=50)
    assert result.provenance.model == "otgm" and sum(match.certified for match in result.matches) >= 10


@pytest.mark.parametrize("model", ["auto", "scene"])
def test_blank_images_abstain_and_say_why(engine, model):
    blank = Image.new("RGB", (64, 48), "white")
    result = run(engine, blank, None, blank, model=model, target_radius=1)
    assert not result.certificate.certified and codes(result) == ["blank_image"] * 2


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        ((None, SIFT_A), {"model": "auto"}, "swap the two sides"),
        ((SIFT_A, [None]), {"model": "scene"}, "leave out `b.keypoints`"),
        ((SIFT_A, None), {"model": "auto", "target_radius": 1}, "leave out `target_radius`"),
        ((None, None), {"model": "rrwm"}, "cannot do without keypoints"),
        ((None, None), {"noise": {"on": "pixels"}}, "needs keypoints on both"),
        ((None, None), {"b": {"labels": ["nose"]}}, "length is 1, for 0 keypoints"),
        ((None, None), {"b": {"object": 1}}, "there is none"),
    ],
)
def test_what_cannot_work_is_refused(engine, points, options, cause):
    with pytest.raises(InputError, match=cause):
        engine.run(request_for(PHOTO, points[0], WARPED, points[1], **options))
