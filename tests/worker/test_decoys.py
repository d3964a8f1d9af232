"""A small pair of each kind that tempts a wrong match, under default options."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

from certmatch.cli.certify import as_table
from certmatch_models.geometry import inside
from certmatch_models.landmarks.model import FOUND_TOLERANCE
from certmatch_models.training.datasets.detectors import detected
from research.synthetic import decoys
from tests.helpers import codes, request_for

PHOTOS = Image.fromarray(data.astronaut()), Image.fromarray(data.coffee())
RNG = np.random.default_rng
SEEDS = [1, pytest.param(2, marks=pytest.mark.slow)]
QUICK_KINDS = {"banner", "mirror", "blank"}
TRUE_PAIRS = decoys.NO_MOTION | decoys.TRUE_MOTION


@pytest.fixture(autouse=True)
def small_images(monkeypatch):
    monkeypatch.setattr(decoys, "_size", lambda _: (380, 290))


def cases(kinds):
    return [one if one in QUICK_KINDS else pytest.param(one, marks=pytest.mark.slow) for one in kinds]


def run(engine, a, points_a, b, points_b=None, /, **options):
    return engine.run(request_for(a, points_a, b, points_b, **{"model": None, "samples": 0, **options}))


def errors(result, decoy):
    starts, ends = result.trusted_points()
    return np.linalg.norm(decoy.truth(starts) - ends, axis=1)[decoy.shows(starts)]


# Not a reflection, which may be so much stronger than the scene that it passes for it.
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", cases(kind for kind in decoys.NOTHING_IN_COMMON if kind != "reflection"))
def test_nothing_is_trusted_with_nothing_in_common(engine, kind, seed):
    a, b = decoys.NOTHING_IN_COMMON[kind](PHOTOS, RNG(seed)).images
    corners = [
        np.vstack([detected(one, "corners", 10), RNG(0).uniform(0, one.size, (4, 2))]) for one in (a, b)
    ]
    found, given = run(engine, a, None, b), run(engine, a, corners[0], b, corners[1])
    transferred = run(engine, a, corners[0], b, model="otgm")
    assert [len(one.trusted_points()[0]) for one in (found, given, transferred)] == [0, 0, 0]
    assert found.same_scene < 0.9 and given.same_scene is None
    assert found.summary.startswith("Nothing is trusted. ")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", cases(TRUE_PAIRS))
def test_a_true_motion_is_found_or_not_trusted(engine, kind, seed):
    decoy = TRUE_PAIRS[kind](PHOTOS, RNG(seed))
    result = run(engine, decoy.images[0], None, decoy.images[1])
    wrong = 10 if result.provenance.model == "scene" else FOUND_TOLERANCE * max(decoy.images[1].size)
    # On a resized image a watermark is not painted over, and the warp follows it where it lies.
    allowed = 0.1 if kind == "watermark" and decoy.images[0].size != decoy.images[1].size else 0.03
    assert (errors(result, decoy) > wrong).sum() <= allowed * len(errors(result, decoy))
    if kind in decoys.COMMON and seed == 1:
        likely = np.array([(one.point_a, one.point_b) for one in result.matches if one.confidence > 0.5])
        assert result.same_scene > 0.5 and ("mirror" in result.summary) == (kind == "mirror")
        assert (np.linalg.norm(decoy.truth(likely[:, 0]) - likely[:, 1], axis=1) < 3).sum() > 20


def test_a_rosette_that_fits_at_several_angles_is_not_taken_for_two_objects(engine):
    a, b = decoys.TRUE_MOTION["rosette"](PHOTOS, RNG(11)).images
    result = run(engine, a, None, b)
    assert (result.notices[0].code, len(result.trusted_points()[0])) == ("ambiguous_scene", 0)


def test_a_transparent_pixel_masks_the_picture_under_it(engine):
    a, points = PHOTOS[0].reduce(2), np.mgrid[20:240:12, 20:240:12].reshape(2, -1).T
    masked = a.convert("RGBA")
    masked.paste(0, (60, 60, 160, 160))
    for model in ("scene", "otgm"):
        for side, inputs in enumerate([(masked, points, a), (a, points, masked)]):
            trusted = run(engine, *inputs, model=model, min_confidence=0).trusted_points()[side]
            assert len(trusted) > 100 and not inside(trusted - 63, (94, 94)).any()


def test_given_points_on_a_pattern_are_trusted_where_the_scene_confirms_them(engine):
    decoy = decoys.crop_rows(True, PHOTOS, RNG(2))
    starts = RNG(0).uniform((200, 20), (360, 270), (8, 2))
    result = run(engine, decoy.images[0], starts, decoy.images[1], decoy.truth(starts))
    assert len(errors(result, decoy)) >= 5 and (errors(result, decoy) < 1).all()


def test_given_points_follow_a_mirror(engine):
    decoy = decoys.mirrored(PHOTOS, RNG(1))
    starts = np.array([[120.0, 100], [260, 100], [130, 200], [250, 200], [190, 150]])
    result = run(engine, decoy.images[0], starts, decoy.images[1], decoy.truth(starts), min_confidence=0.01)
    assert "mirror_image" in codes(result) and "mirror" in result.summary
    assert len(errors(result, decoy)) == 5 and (errors(result, decoy) < 10).all()


def test_a_pair_that_the_reverse_direction_contradicts_is_not_trusted(engine):
    a, contradicted = PHOTOS[0].reduce(2), 0
    b = ImageOps.fit(a.rotate(25), (256, 200))
    for seed in range(4):
        at_a, at_b = RNG(seed).uniform(20, 190, (2, 25, 2))
        back = {(one.b, one.a) for one in run(engine, b, at_b, a, at_a).matches}
        others = [one for one in run(engine, a, at_a, b, at_b).matches if (one.a, one.b) not in back]
        contradicted += len(others)
        assert not any(one.trusted for one in others)
    assert contradicted > 5


def test_the_command_leads_with_what_is_trusted(engine):
    points = RNG(0).uniform(20, 230, (8, 2))
    stable = run(engine, PHOTOS[0], points, PHOTOS[1], points, samples=50, noise={"sigma": 0.01})
    assert stable.certificate.certified and "Certified" not in as_table(stable)
    assert "\n\nNothing is trusted. The images look unrelated (related is " in as_table(stable)

    a, b = decoys.TRUE_MOTION["banner"](PHOTOS, RNG(1)).images
    shaky = run(engine, a, None, b, samples=50, noise={"sigma": 1.5})
    assert not shaky.certificate.certified and shaky.summary.startswith(
        f"{len(shaky.trusted_points()[0])} of "
    )
    assert "Abstained" not in as_table(shaky) and "leaving them out" not in as_table(shaky)
