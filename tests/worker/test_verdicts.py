"""A transform or a transferred point is right, or it is not trusted.

`pairs/` holds drawings of ours, and scikit-image's stained section with its motion blur.
"""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data as samples

from benchmarks.data import dataset
from benchmarks.verdicts import RIGHT, Outcome
from certmatch import Client
from certmatch_models.geometry import FROM_PIXEL_CENTRES
from certmatch_models.training.datasets.scene_pairs import read_scene_pairs
from research.synthetic import decoys
from research.synthetic.decoys import Decoy
from tests.worker.test_decoys import PHOTOS, RNG, run

FOLDER = Path(__file__).parent / "pairs"
TRUTH = {
    "blur": np.eye(3),
    "sensor_pattern": [[1, 0, 23], [0, 1, -14], [0, 0, 1]],
    "hot_pixels": [[0.99966, 0.02618, 6.86652], [-0.02618, 0.99966, 11.24314], [0, 0, 1]],
    "dust": None,
}
"""For OpenCV. The dust lies on two unrelated fields."""


def recorded(name):
    images = tuple(Image.open(FOLDER / f"{name}_{side}.png") for side in "ab")
    return Decoy(
        images,
        None if TRUTH[name] is None else FROM_PIXEL_CENTRES @ TRUTH[name] @ np.linalg.inv(FROM_PIXEL_CENTRES),
    )


def registered(engine, decoy, kind="homography"):
    return Outcome.of(run(engine, decoy.images[0], None, decoy.images[1], transform=kind), decoy)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["homography", "similarity"])
@pytest.mark.parametrize("name", TRUTH)
def test_what_is_fixed_to_the_camera_or_blurred_is_right_or_not_trusted(engine, name, kind):
    outcome = registered(engine, recorded(name), kind)
    assert outcome.error <= RIGHT or not outcome.trusted


@pytest.mark.slow
def test_the_service_finds_the_scene_beneath_a_banner_and_none_beneath_dust(service):
    with Client(service.url) as client:
        moved, unrelated = (
            Outcome.of(client.certify(*one.images, transform="homography", samples=0), one)
            for one in (decoys.TRUE_MOTION["banner"](PHOTOS, RNG(1)), recorded("dust"))
        )
    assert moved.trusted and moved.error < 1 and not unrelated.trusted


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("change", ["cropped", "resized"])
def test_holes_on_images_of_different_sizes_show_no_scene(engine, seed, change):
    overlay = decoys.OVERLAYS["holes"]((380, 290), RNG(seed))
    a, b = (overlay.over(one.resize((380, 290)), 0) for one in PHOTOS)
    b = b.crop((21, 13, 380, 290)) if change == "cropped" else b.resize((300, 229))
    assert not registered(engine, Decoy((a, b))).trusted
    assert not len(run(engine, a, None, b).trusted_points()[0])


@pytest.mark.slow
@pytest.mark.parametrize("period", [96, 128])
def test_on_tiles_no_radius_is_smaller_than_the_doubt_about_the_period(engine, period):
    y, x = np.mgrid[:400, :560]
    tiles = Image.fromarray(samples.camera()[100 + y % period, 200 + x % period])
    a, b, points = (
        tiles.crop((0, 0, 380, 290)),
        tiles.crop((75, 9, 455, 299)),
        RNG(0).uniform(100, 250, (20, 2)),
    )
    transferred = run(engine, a, points, b, model="scene").transferred
    assert len(transferred) == 20
    for one in transferred:
        assert not one.trusted and np.linalg.norm(one.point_b - (points[one.a] - (75, 9))) <= one.error_radius


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["banner", "bend", "defocus"])
def test_the_confidence_and_the_radius_are_one_distribution(engine, kind):
    a, b = decoys.TRUE_MOTION[kind](PHOTOS, RNG(0)).images
    radius = run(engine, a, None, b, transform="affine").transform.error_radius
    assert run(
        engine, a, None, b, transform="affine", tolerance=radius
    ).transform.confidence == pytest.approx(0.9, abs=0.005)
    points = run(engine, a, RNG(0).uniform(60, 200, (40, 2)), b, model="scene").transferred
    assert all(one.trusted == (one.error_radius <= RIGHT) for one in points)


@pytest.mark.slow
@pytest.mark.parametrize("patient", ["196", "156", "154"])
def test_two_patients_are_not_one_scene(engine, data, patient):
    xrays = {one.path.stem: one for split in dataset("xrays").splits.values() for one in split}
    a, b = xrays["126"], xrays[patient]
    result = run(engine, a.path, a.keypoints, b.path)
    assert result.same_scene < 0.5 and result.provenance.model == "otgm"
    assert min(one.confidence for one in result.transferred) > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["he_cd31", "cd31_cc10"])
def test_two_sections_get_a_radius_of_the_size_of_their_error(engine, data, name):
    (pair,) = (one for one in read_scene_pairs(data / "pairs_sections/pairs.json") if one.name == name)
    found = run(engine, pair.paths[0], None, pair.paths[1], transform="homography").transform
    error = np.median(np.linalg.norm(found.apply(pair.landmarks[0]) - pair.landmarks[1], axis=1))
    assert not found.trusted and error < found.error_radius < 3 * error
