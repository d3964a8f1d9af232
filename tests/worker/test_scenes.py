"""Whole jobs on two views of a scene: the model `scene`, and the choice that `auto` makes."""

import numpy as np
import pytest
from PIL import Image
from scipy.stats import beta
from skimage import data

from certmatch import InputError
from certmatch_models.geometry import warp_points
from certmatch_models.pair.competition import Competition
from certmatch_models.training.datasets.detectors import detected
from certmatch_models.training.datasets.warps import random_homography, warp_image
from tests.helpers import POINTS_A, TRUTH, codes, partners, request_for

PHOTO = Image.fromarray(data.astronaut()).resize((400, 400))
WARP = random_homography(PHOTO.size, np.random.default_rng(3), 0.6)
WARPED, COFFEE = warp_image(PHOTO, WARP), Image.fromarray(data.coffee()).reduce(2)
SIFT_A, SIFT_B = detected(PHOTO, "SIFT", 600), detected(WARPED, "SIFT", 600)


def views(points_a=SIFT_A, points_b=SIFT_B, **options):
    return request_for(
        PHOTO, points_a, WARPED, points_b, **{"model": None, "allow_unmatched": True, **options}
    )


def errors(result):
    a, b = result.trusted_points()
    return np.linalg.norm(warp_points(a, WARP) - b, axis=1)


@pytest.fixture(scope="module")
def certified(engine):
    return engine.run(views(samples=200))


def test_a_detectors_points_are_matched_certified_and_trusted(certified):
    assert (certified.provenance.model, certified.certificate.certified) == ("scene", True)
    assert len(errors(certified)) > 150 and (errors(certified) < 3).mean() > 0.98 and certified.related > 0.9
    assert np.median([match.exact_radius for match in certified.matches]) > 0.5


def test_the_table_has_few_rows_which_share_alpha(certified):
    rows = certified.subspaces
    assert len(rows) == 50 and rows[0].required_matches == len(certified.matches)
    for row in rows:
        assert row.p_lower == pytest.approx(
            beta.ppf(0.001 / 50, row.count, 201 - row.count) if row.count else 0
        )


def test_the_batch_size_changes_nothing(engine, certified, monkeypatch):
    monkeypatch.setattr(engine.settings, "batch_size", 7)
    assert engine.run(views(samples=200)) == certified


def test_a_job_keeps_each_match_when_all_points_move_within_its_exact_radius(engine):
    within = [points[((points > 2) & (points < 398)).all(axis=1)] for points in (SIFT_A, SIFT_B)]
    before, rng = engine.run(views(*within, samples=0)), np.random.default_rng(0)
    moved = [points + np.exp(2j * np.pi * rng.random((len(points), 1))).view(float) for points in within]
    after = {(match.a, match.b) for match in engine.run(views(*moved, samples=0)).matches}
    safe, all_pairs = ({(m.a, m.b) for m in before.matches if m.exact_radius > least} for least in (1, -1))
    assert len(safe) > 50 and safe <= after and not all_pairs <= after


def test_ten_thousand_points_give_a_result_in_proportion_and_one_more_is_refused(engine):
    a = np.random.default_rng(0).uniform(100, 300, (10_001, 2))
    result = engine.run(
        views(a[1:], warp_points(a[1:], WARP).clip(0, 400), samples=30, noise={"sigma": 0.01})
    )
    assert len(result.matches) > 9000 and len(result.model_dump_json()) < 450 * 10_000
    with pytest.raises(InputError, match="limit of 10000"):
        engine.run(views(a))


@pytest.mark.slow
@pytest.mark.parametrize("samples", [0, 50])
def test_with_no_warp_the_job_succeeds_and_says_why(engine, samples):
    result = engine.run(request_for(PHOTO, SIFT_A, COFFEE, SIFT_B / 2, model="scene", samples=samples))
    assert not result.matches and len(result.unmatched.a) == len(SIFT_A) and result.related < 0.1
    assert codes(result)[0] == "no_warp"
    assert result.certificate.abstention == result.notices[0] if samples else result.certificate is None


def test_auto_takes_two_objects_to_otgm_unless_there_are_too_many_points(engine):
    a, b = Image.fromarray(data.chelsea()).reduce(2), COFFEE
    for count, model in ((6, "otgm"), (513, "scene")):
        points = np.random.default_rng(0).uniform(0, 150, (count, 2))
        result = engine.run(request_for(a, points, b, points, model="auto", allow_unmatched=True, samples=0))
        assert result.provenance.model == model


@pytest.mark.parametrize(
    "options", [{}, {"model": "auto"}, {"allow_unmatched": True, "noise": {"on": "pixels"}}], ids=str
)
def test_a_whole_match_goes_to_otgm_and_seeks_no_warp(engine, monkeypatch, options):
    monkeypatch.setattr(Competition, "rounds", None)
    result = engine.run(request_for(**{"model": None, "samples": 0, **options}))
    assert (result.provenance.model, partners(result)) == ("otgm", TRUTH)
    assert {match.exact_radius for match in result.matches} == {None}


def test_a_few_points_go_to_otgm_under_noise_that_scene_cannot_bear_and_rough_ones_get_advice(engine):
    few = {"model": None, "allow_unmatched": True, "samples": 50}
    assert engine.run(request_for(**few)).provenance.model == "scene"
    for options in ({"noise": {"sigma": 4}}, {"target_radius": 5}):
        assert engine.run(request_for(**few, **options)).provenance.model == "otgm"
    rough = engine.run(request_for(points_a=np.add(POINTS_A, (0, 8)), **few))
    assert (rough.notices[-1].code, rough.notices[-1].retry_with) == ("points_inexact", {"model": "otgm"})


@pytest.mark.parametrize("side", "ab")
def test_no_threshold_trusts_a_match_outside_a_box(engine, side):
    result = engine.run(views(samples=0, min_confidence=0, **{side: {"box": (0, 0, 220, 400)}}))
    is_inside = [getattr(match, f"point_{side}")[0] <= 220 for match in result.matches]
    assert not all(is_inside) and not any(
        m.trusted for m, ok in zip(result.matches, is_inside, strict=True) if not ok
    )


def test_too_many_points_to_match_whole_are_refused_with_advice(engine):
    with pytest.raises(InputError, match="limit of 512.*allow_unmatched"):
        engine.run(views(allow_unmatched=False))
