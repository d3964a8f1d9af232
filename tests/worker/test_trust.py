from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image
from skimage import data as sample_images

from certmatch.cli.verdicts import exit_code
from certmatch.result import PrecisionGuarantee
from certmatch_models.catalogue.entries import BUILT_IN, shipped
from certmatch_models.catalogue.trust import ConfidenceWeights, Guarantee
from certmatch_models.plugins import Judgement, pairwise
from tests.helpers import POINTS_A, POINTS_B, TRUTH, codes, partners, request_for, without_trust

CAT = Image.fromarray(sample_images.chelsea())


@pytest.fixture
def run(engine):
    return lambda **options: engine.run(request_for(**options))


def run_loaded(engine, loaded, **options):
    with patch.dict(engine.registry.loaded, otgm=loaded):
        return engine.run(request_for(**options))


def with_judge(engine, judge):
    matcher = pairwise(lambda *sides: TRUTH, judge)("cpu")
    return replace(engine.registry.load("patches"), matcher=matcher)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_model_is_sure_of_the_example_and_not_of_a_cat(run, name):
    result, unrelated = run(model=name, samples=0), run(model=name, samples=0, image_b=CAT)
    assert result.related > 0.9
    assert np.median([match.confidence for match in result.matches]) > 0.8
    assert (unrelated.related < 0.5, len(unrelated.matches), len(unrelated.trusted_points()[0])) == (
        True,
        0 if name == "scene" else 10,
        0,
    )
    assert codes(unrelated)[0] == ("no_warp" if name == "scene" else "unrelated_images")


def test_stable_matches_between_unrelated_images_are_certified_and_not_trusted(run):
    result = run(image_b=CAT, samples=50, noise={"sigma": 0.1})
    assert (len(result.certified_points()[0]) > 5, len(result.trusted_points()[0])) == (True, 0)


@pytest.mark.parametrize("allow_unmatched", [False, True])
def test_points_with_no_partner_are_not_trusted(run, allow_unmatched):
    strays = {"points_a": [*POINTS_A, [350, 240]], "points_b": [*POINTS_B, [90, 20]]}
    result = run(samples=0, allow_unmatched=allow_unmatched, **strays)
    trusted = [(match.a, match.b) for match in result.matches if match.trusted]
    assert len(trusted) >= 5
    assert set(trusted) <= set(enumerate(TRUTH))


def test_trusted_is_confident_and_certified(run):
    shaky = {"noise": {"sigma": 22}, "samples": 100}
    least = float(np.median([match.confidence for match in run(**shaky).matches]))
    result = run(min_confidence=least, **shaky)
    assert len({(match.confidence >= least, match.certified) for match in result.matches}) >= 3
    assert [one.trusted for one in result.matches] == [
        one.confidence >= least and one.certified for one in result.matches
    ]
    a, b = result.trusted_points()
    assert np.allclose(
        np.hstack([a, b]), [one.point_a + one.point_b for one in result.matches if one.trusted]
    )
    assert (a.dtype, result.min_confidence) == (np.float32, least)


@pytest.mark.parametrize(
    "options", [{"samples": 0}, {"samples": 60}, {"samples": 60, "allow_unmatched": True}]
)
def test_confidence_changes_no_match_count_or_radius(engine, monkeypatch, options):
    loaded, results = engine.registry.load("otgm"), []
    never = ConfidenceWeights({"bias": 9}, {"bias": -9}, {"bias": -9})
    for weights, least in (
        (loaded.matcher.confidence, 0),
        (loaded.matcher.confidence, 1),
        (never, 0.5),
        (None, 0),
    ):
        monkeypatch.setattr(loaded.matcher, "confidence", weights)
        results.append(run_loaded(engine, loaded, min_confidence=least, noise={"sigma": 12}, **options))
    assert [any(match.trusted for match in one.matches) for one in results] == [True, False, False, False]
    first, *others = map(without_trust, results)
    assert others == [first] * 3


@pytest.mark.parametrize(("name", "warnings"), [("patches", 0), ("cie-h", 1)])
def test_a_plug_in_with_no_judge_and_a_released_checkpoint_run_and_trust_nothing(run, name, warnings):
    result = run(model=name, samples=0, min_confidence=0)
    assert (partners(result), result.related) == (TRUTH, None)
    assert {(match.confidence, match.trusted) for match in result.matches} == {(None, False)}
    assert len([one for one in result.warnings if "calibrate --confidence" in one]) == warnings


def test_a_plug_ins_judge_gets_the_clean_points_and_cannot_change_the_match(engine):
    def judge(a, points_a, b, points_b, partners):
        assert (points_a.tolist(), points_b.tolist(), partners.tolist()) == (POINTS_A, POINTS_B, TRUTH)
        partners[:] = -1
        return Judgement(np.arange(10) / 10 + 0.05, related=0.8)

    result = run_loaded(engine, with_judge(engine, judge), samples=20, min_confidence=0.75)
    assert (partners(result), result.related, result.matches[3].confidence) == (TRUTH, 0.8, 0.35)
    assert [match.a for match in result.matches if match.trusted] == [7, 8, 9]


@pytest.mark.parametrize(
    "answer",
    [Judgement([1.0]), Judgement([2.0] * 10), Judgement([np.nan] * 10), Judgement([1] * 10, -1), "sure"],
)
def test_a_judge_that_fails_costs_the_trust_and_not_the_certificate(engine, answer):
    result = run_loaded(engine, with_judge(engine, lambda *arguments: answer), samples=20, min_confidence=0)
    assert (result.certificate.certified, len(result.trusted_points()[0])) == (True, 0)
    assert codes(result) == ["judge_failed"] and exit_code(result) == 3


def test_a_judges_doubt_explains_its_low_confidence(engine):
    result = run_loaded(
        engine, with_judge(engine, lambda *_: Judgement([0] * 10, doubt="The cap is on.")), samples=0
    )
    assert result.summary == "Nothing is trusted. The cap is on."
    assert {one.distrust for one in result.matches} == {"plug_in_doubt"}


PROMISE = {"precision": 0.9, "delta": 0.05, "pairs": 80, "data": "x"}


def run_guaranteed(engine, analysis_sha256, **options):
    loaded, guarantee = (
        engine.registry.load("transport"),
        Guarantee(0.75, **PROMISE, analysis_sha256=analysis_sha256),
    )
    description = replace(loaded.model.description, guarantee=guarantee)
    return run_loaded(
        engine, replace(loaded, model=replace(loaded.model, description=description)), **options
    )


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"samples": 0}, True),
        ({"samples": 50}, True),
        ({"samples": 0, "min_confidence": 0.75}, True),
        ({"samples": 0, "min_confidence": 0.74}, False),
        ({"samples": 0, "min_confidence": 0.99}, False),
        ({"samples": 0, "allow_unmatched": True}, False),
        ({"samples": 49}, False),
        ({"samples": 50, "selection_samples": 1}, False),
        ({"samples": 50, "alpha": 1e-6}, False),
        ({"samples": 50, "target_radius": 1}, False),
        ({"samples": 50, "noise": {"sigma": 9}}, False),
    ],
)
def test_a_guarantee_is_kept_only_under_what_was_tested(engine, options, kept):
    result = run_guaranteed(engine, shipped("scene").weights_hash, **options)
    assert result.precision_guarantee == (PrecisionGuarantee(**PROMISE) if kept else None)
    assert result.min_confidence == options.get("min_confidence", 0.75)


@pytest.mark.parametrize("analysis_sha256", [None, "0" * 64])
def test_a_guarantee_lapses_with_the_analysis_that_it_was_tested_with(engine, analysis_sha256):
    result = run_guaranteed(engine, analysis_sha256, samples=0)
    assert (result.precision_guarantee, result.min_confidence) == (
        None,
        0.75,
    ) and "guarantee_lapsed" in codes(result)
