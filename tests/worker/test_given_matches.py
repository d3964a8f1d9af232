"""The caller's own matches are judged as they are."""

import cv2
import numpy as np
import pytest

from certmatch import Client, InputError
from certmatch.keypoints.matches import read_matches
from certmatch.verification import faults_of
from certmatch_models.geometry import warp_points
from research.synthetic import bends
from tests.helpers import request_for
from tests.worker.test_deformable import BEND, BENT
from tests.worker.test_scenes import COFFEE, PHOTO
from tests.worker.test_transform import MAPS, MOVED, command, errors  # noqa: F401


def by_opencv(a, b):
    """Mutual nearest neighbours with no ratio test: both sides' points, and the `DMatch`es."""
    found = [cv2.SIFT.create().detectAndCompute(np.asarray(one.convert("L")), None) for one in (a, b)]
    points = [cv2.KeyPoint.convert(keys).astype(float) + 0.5 for keys, _ in found]
    return *points, cv2.BFMatcher(crossCheck=True).match(found[0][1], found[1][1])


STARTS, ENDS, DMATCHES = by_opencv(PHOTO, MOVED["similarity"])
PAIRS = np.array([(one.queryIdx, one.trainIdx) for one in DMATCHES])


def judged(engine, matches, a=PHOTO, starts=STARTS, b=MOVED["similarity"], ends=ENDS, **options):
    return engine.run(request_for(a, starts, b, ends, matches=matches, model=None, **options))


def trusted_in(result):
    return np.array([one.trusted for one in result.matches])


def test_the_right_ones_are_trusted_in_the_callers_order_with_their_duplicates(engine):
    pairs = np.vstack([PAIRS, PAIRS[:5], np.c_[PAIRS[:20, 0], PAIRS[100:120, 1]]])
    result = judged(engine, pairs)
    missed = np.linalg.norm(warp_points(STARTS[pairs[:, 0]], MAPS["similarity"]) - ENDS[pairs[:, 1]], axis=1)
    assert [[one.a, one.b] for one in result.matches] == pairs.tolist() and (missed > 3).sum() > 40
    assert trusted_in(result)[missed < 3].mean() > 0.95 and not trusted_in(result)[missed > 3.3].any()
    assert result.certificate is None and not any(one.certified or one.exact_radius for one in result.matches)
    assert result.provenance.matches_given and not result.notices and not faults_of(result)
    assert result.unmatched.a == sorted({*range(len(STARTS))} - {*pairs[:, 0]})
    strict = trusted_in(judged(engine, pairs, tolerance=0.3))
    assert strict.any() and missed[strict].max() < 0.35


@pytest.mark.parametrize("kind", ["similarity", "homography", "deformable"])
def test_a_transform_is_fitted_to_them_but_not_trusted_once_they_are_shuffled(engine, kind):
    result = judged(engine, DMATCHES, transform=kind)
    assert result.transform.trusted and np.median(errors(result, MAPS["similarity"])) < 0.2
    assert {*np.flatnonzero(trusted_in(result))} <= {*result.transform.inliers}
    shuffled = np.c_[PAIRS[:, 0], np.random.default_rng(0).permutation(PAIRS[:, 1])]
    shuffled[:2] = PAIRS[trusted_in(result)][:2]  # as chance may have it
    result = judged(engine, shuffled, transform=kind)
    assert not trusted_in(result).any() and not (result.transform and result.transform.trusted)
    assert {one.distrust for one in result.matches} == {"chance_matches"}


def test_they_are_judged_along_a_bend(engine):
    starts, ends, matches = by_opencv(BENT, PHOTO)
    result = judged(engine, matches, BENT, starts, PHOTO, ends)
    at_a, at_b = np.array([(one.point_a, one.point_b) for one in result.matches]).swapaxes(0, 1)
    is_right = np.linalg.norm(at_a + bends.at(BEND, at_a) - at_b, axis=1) < 3
    assert trusted_in(result)[is_right].mean() > 0.9 and is_right[trusted_in(result)].mean() > 0.99


def test_on_unrelated_images_a_transform_follows_them_untrusted(engine):
    starts = np.mgrid[20:180:20, 20:180:20].reshape(2, -1).T.astype(float)
    ends, pairs = starts + 6 * np.sin(starts[:, ::-1] / 50), np.c_[:64, :64]
    result = judged(engine, pairs, PHOTO, starts, COFFEE, ends, transform="deformable")
    assert not trusted_in(result).any() and not result.transform.trusted and result.transform.distrust
    assert result.transform.apply(starts) == pytest.approx(ends, abs=0.5)
    assert np.min(result.transform.grid.error_radius) >= max(COFFEE.size)


def test_between_objects_a_pair_is_trusted_if_the_model_makes_it_too(engine):
    own = engine.run(request_for(samples=0)).matches
    pairs = [(one.a, one.b) for one in own] + [(own[0].a, own[1].b)]
    result = engine.run(request_for(matches=pairs))
    assert [one.confidence for one in result.matches] == [*(one.confidence for one in own), 0]
    assert result.certificate is None and trusted_in(result).any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"matches": [[0, 0], [1, 10]]}, "matches.1: b has no point 10"),
        ({"matches": [[0, -1]]}, "matches.0.1"),
        ({"matches": [[0, 1.5]]}, "matches.0.1"),
        ({"matches": [0, 1]}, "matches.0"),
        ({"matches": [[0, 0]] * 50_001}, "at most 50000"),
        ({"matches": [[1, 0]], "points_a": [[9, 9], None]}, "point 1 of a is missing"),
        ({"matches": [], "points_b": None}, "matches: it needs keypoints on both"),
        ({"matches": [], "target_radius": 1}, "target_radius: give this or `matches`"),
        ({"matches": [], "a": {"max_error": 1}}, "a.max_error: give this or `matches`"),
    ],
)
def test_what_cannot_be_judged_is_refused(engine, options, cause):
    with pytest.raises(InputError, match=cause):
        engine.run(request_for(**options))


@pytest.mark.parametrize(
    "text", ["0,4\n2,1", "My pairs\n\nA;B\n0;4\n\n2;1\n", "0\t4\n2\t1", "0.0 4.0\n2e0 1", "[[0,4],[2,1]]"]
)
def test_a_file_of_matches_reads_as_it_is_typed(text):
    assert request_for(matches=read_matches(text.encode())).matches == [(0, 4), (2, 1)]
    with pytest.raises(InputError, match="an index into a's points and one into b's"):
        read_matches(b"10.5,20,30.5,40\n1,2,3,4")


def test_the_command_and_the_service_take_them(command, embedded, capsys):  # noqa: F811
    MOVED["similarity"].save("b.png")
    for name, values in ("a", STARTS), ("b", ENDS), ("m", PAIRS):
        np.save(name, values)
    assert command("certify", "a.png", "a.npy", "b.png", "b.npy", "--matches", "m.npy") == 0
    assert f"of {len(PAIRS)} matches are trusted" in capsys.readouterr().out
    with Client(embedded.url) as client:
        for pairs in PAIRS, []:
            result = client.certify("a.png", STARTS, "b.png", ENDS, matches=pairs, model="auto")
            assert len(result.matches) == len(pairs) and result.certificate is None
