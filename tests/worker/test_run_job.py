from math import sqrt

import numpy as np
import pytest
from PIL import Image
from scipy.stats import beta, norm

from certmatch import Local
from certmatch_worker.engine.decoding import LatestViews
from tests.helpers import LEFT, POINTS_A, POINTS_B, RIGHT, TRUTH, codes, encoded, partners, request_for

SHAKY = {"noise": {"sigma": [9, 12], "correlation": 0.1}}


@pytest.fixture
def run(engine):
    return lambda **options: engine.run(request_for(**options))


def test_the_example_is_certified_and_right(device):
    result = Local(device=device).run(request_for())
    assert partners(result) == TRUTH
    assert result.certificate.radii.joint > 4
    assert result.provenance.device == device


def test_a_reader_can_recompute_every_bound_and_radius(run):
    result = run(points_b=POINTS_B[:8], similarity=0.5, **SHAKY)
    certificate, (a, b) = result.certificate, (result.provenance.a.points, result.provenance.b.points)
    weakest = [
        sigma * (1 - 0.2 * np.cos(np.pi / (n + 1)))
        for sigma, n in zip(result.noise.sigma, (a, b), strict=True)
    ]
    claims = [(certificate, certificate.radii, 0.001)]
    claims += [(one, one.radius, 0.001 / 8) for one in result.matches + result.subspaces]
    for claim, radius, alpha in claims:
        assert claim.alpha == alpha
        assert claim.p_lower == pytest.approx(beta.ppf(alpha, claim.count, 1001 - claim.count))
        assert (radius is not None) == (claim.p_lower > 0.5)
        if radius:
            unitless = norm.ppf(claim.p_lower)
            assert radius.joint == pytest.approx(unitless * min(weakest))
            assert radius.per_point == pytest.approx(
                unitless / sqrt(a / weakest[0] ** 2 + b / weakest[1] ** 2)
            )
            assert getattr(radius.b, "lower", radius.b) == pytest.approx(unitless * weakest[1])
    assert [row.required_matches for row in result.subspaces] == list(range(8, 0, -1))
    assert sum(row.count for row in result.subspaces) == sum(match.count for match in result.matches)
    assert (certificate.certified, certificate.alpha_total) == (True, 0.003)


@pytest.mark.parametrize("model", ["otgm", "transport"])
def test_batch_sizes_1_7_and_256_give_one_result(run, engine, monkeypatch, model):
    results = []
    for size in (1, 7, 256):
        monkeypatch.setattr(engine.settings, "batch_size", size)
        results.append(run(model=model, samples=300, **SHAKY))
    assert results[0] == results[1] == results[2]
    assert 0 < results[0].subspaces[0].count < 300


def test_match_only_has_no_certificate(run):
    result = run(samples=0)
    assert (partners(result), result.certificate, result.matches[0].certified) == (TRUTH, None, False)


def test_the_default_noise_ignores_where_the_points_lie(run):
    huddled = (np.array(POINTS_A) / 9 + 20).tolist()
    assert run(samples=10).noise == run(samples=10, points_a=huddled).noise


def test_missing_points_keep_their_indices_and_names(run):
    result = run(points_a=[None, *POINTS_A[:9]], a={"labels": list("-abcdefghi")}, samples=20)
    assert [(one.a, one.label_a, one.b) for one in result.matches] == list(
        zip(range(1, 10), "abcdefghi", TRUTH, strict=False)
    )
    assert (result.unmatched.a, result.unmatched.b) == ([], [TRUTH[9]])


def test_an_abstention_names_the_points_and_what_would_help(run):
    twins = [[100, 100], [100.1, 100]]
    result = run(
        points_a=POINTS_A[:5] + twins, image_b=LEFT, points_b=POINTS_A[:5] + twins, noise={"sigma": 3}
    )
    certificate = result.certificate
    assert (certificate.certified, certificate.radii, sorted(certificate.unstable_points)) == (
        False,
        None,
        [5, 6],
    )
    assert "smaller sigma" in certificate.reason
    assert (certificate.abstention.code, certificate.abstention.similarity) == ("no_majority", 0.714285)
    assert [match.certified for match in result.matches] == [True] * 5 + [False] * 2
    assert "points 5, 6 lie too close together" in result.warnings[0]


def test_strays_on_both_sides_go_unmatched(run):
    result = run(
        points_a=[*POINTS_A, [350, 240], [90, 20]], points_b=[*POINTS_B, [10, 235]], allow_unmatched=True
    )
    assert (partners(result), result.unmatched.a, result.unmatched.b) == (TRUTH, [10, 11], [10])
    assert result.certificate.certified


def test_matching_nothing_is_a_result_that_abstains(run):
    blank = Image.new("RGB", (370, 250), "green")
    result = run(
        image_b=blank, points_b=[[5, 5], [5, 200], [300, 9]], allow_unmatched=True, model="transport"
    )
    assert (result.matches, result.certificate.stopped_because) == ([], "empty_core")
    assert result.certificate.abstention.code == "blank_image"


def test_a_target_radius_stops_early_under_the_bound_it_names(run):
    full = run().certificate
    early = run(target_radius=full.radii.joint / 2).certificate
    assert (early.bound, early.stopped_because) == ("beta_mixture_sequence", "target_certified")
    assert early.radii.joint >= full.radii.joint / 2
    assert early.samples < 250
    assert early.p_lower < beta.ppf(0.001, early.count, early.samples + 1 - early.count)


def test_pixel_noise_has_its_own_frame_and_no_point_radii(run, engine, monkeypatch):
    monkeypatch.setattr(engine.registry.load("otgm").matcher, "crop_size", 168)  # at a quarter of the cost
    result = run(noise={"on": "pixels", "sigma": 0.1}, samples=10)
    radii = result.certificate.radii
    assert radii.joint == pytest.approx(0.1 * norm.ppf(0.001 ** (1 / 10)))
    assert (partners(result), radii.per_point, radii.a.volume) == (TRUTH, None, None)
    assert "168 x 168" in result.noise.unit
    plain = run(samples=0)
    assert [match.confidence for match in result.matches] == [match.confidence for match in plain.matches]


def test_under_pixel_noise_the_matcher_never_sees_the_clean_images(run, engine, monkeypatch):
    matcher, seen = engine.registry.load("ByHeight").matcher, []
    monkeypatch.setattr(matcher, "prepare", lambda *views: seen.extend(views))
    assert run(model="ByHeight", noise={"on": "pixels"}, samples=10).certificate.samples == 10
    assert seen == []


def test_swapping_sides_inverts_and_shuffling_shuffles(run):
    swapped = run(image_a=RIGHT, points_a=POINTS_B, image_b=LEFT, points_b=POINTS_A, samples=20)
    assert partners(swapped) == np.argsort(TRUTH).tolist()
    order = np.random.default_rng(1).permutation(10)
    assert partners(run(points_a=np.array(POINTS_A)[order], samples=20)) == np.array(TRUTH)[order].tolist()


def test_integer_and_float_coordinates_agree(run):
    whole = np.array(POINTS_A).astype(int)
    assert run(points_a=whole.tolist(), samples=20) == run(points_a=whole.astype(np.float32), samples=20)


@pytest.mark.parametrize("points", [POINTS_A[:2], [[40, 120], [130, 120], [220, 120], [310, 120]]])
def test_two_points_and_collinear_points_certify(run, points):
    result = run(points_a=points, image_b=LEFT, points_b=points[::-1], samples=100)
    assert (partners(result), result.certificate.certified) == (list(range(len(points)))[::-1], True)


def test_a_wide_image_matches_its_small_copy_with_radii_in_each_ones_pixels(run):
    large = Image.open(LEFT).resize((1200, 300))
    points = np.array(POINTS_A) * [1200 / 370, 300 / 250]
    result = run(image_a=large, points_a=points, image_b=large.reduce(3), points_b=points[::-1] / 3)
    assert partners(result) == list(range(9, -1, -1))
    assert result.certificate.radii.a.lower == pytest.approx(3 * result.certificate.radii.b.lower)


def test_a_phone_photo_matches_as_its_upright_copy_does(run):
    upright, exif = Image.open(LEFT), Image.Exif()
    exif[0x0112] = 6
    sideways = encoded(upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert run(image_a=sideways, samples=50, **SHAKY).matches == run(samples=50, **SHAKY).matches


def test_a_box_finds_a_small_object_and_its_absence_warns(run):
    photo, points = Image.new("RGB", (3000, 2000), "grey"), np.array(POINTS_A) + [900, 700]
    photo.paste(Image.open(LEFT), (900, 700))
    boxed = run(image_a=photo, points_a=points, a={"box": [900, 700, 1270, 950]}, samples=0)
    assert (partners(boxed), boxed.warnings) == (TRUTH, [])
    assert "small_object" in codes(run(image_a=photo, points_a=points, samples=0))


def test_a_template_is_not_decoded_again_unless_its_box_changes():
    latest, boxes = LatestViews(), [None, None, None, [0, 20, 370, 250]]
    _, second, third, boxed = (latest.of(request_for(a={"box": box}))[1][0] for box in boxes)
    assert third is second and boxed.box == (0, 20, 370, 250)
