"""Two images to a warp that bends, with its map of errors."""

import json

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image, ImageOps
from scipy import ndimage
from skimage import data, segmentation

from certmatch import Client, InputError, warped
from certmatch.verification import faults_of
from certmatch_models.geometry import inside, warp_points
from certmatch_models.pair.deformable.lattice import Evidence, Lattice, unfolded
from research.synthetic import bends
from research.synthetic.textures import gravel, image_of
from tests.helpers import LEFT, RIGHT, request_for
from tests.worker.test_scenes import COFFEE, PHOTO
from tests.worker.test_transform import MAPS, MOVED, command, run  # noqa: F401

PLACES = np.random.default_rng(0).uniform(8, 392, (3000, 2))
BEND = bends.random_bend(PHOTO.size, 0.03, np.random.default_rng(1))
BENT = image_of(bends.bent_by(np.asarray(PHOTO), BEND))
RECOLOURED = image_of(255 * (np.asarray(PHOTO)[..., [2, 0, 1]] / 255) ** 0.7)


def radii_at(grid, points):
    return ndimage.map_coordinates(grid.error_radius, points.T[::-1] / grid.spacing, order=1)


def is_one_to_one(points):
    """Each cell is convex and turns as the first does, and the outline does not cross itself."""
    at = np.array(points) @ [1, 1j]
    corners = [at[:-1, :-1], at[:-1, 1:], at[1:, 1:], at[1:, :-1]]
    turns = np.array(
        [((corners[i - 1] - corners[i - 2]).conj() * (corners[i] - corners[i - 1])).imag for i in range(4)]
    )
    rim = np.concatenate([at[0, :-1], at[:-1, -1], at[-1, :0:-1], at[:0:-1, 0]])
    return (turns * turns[0, 0, 0] > 0).all() and shapely.LinearRing(np.c_[rim.real, rim.imag]).is_simple


@pytest.fixture(scope="module")
def result(engine):
    return run(engine, RECOLOURED, "deformable", BENT)


def test_a_bend_is_followed_to_a_fraction_of_a_pixel_and_the_radius_is_larger_where_it_is_not(result):
    transform, truth = result.transform, PLACES + bends.at(BEND, PLACES)
    errors, radii = np.linalg.norm(transform.apply(PLACES) - truth, axis=1), radii_at(transform.grid, PLACES)
    errors, radii = (one[inside(truth, PHOTO.size)] for one in (errors, radii))
    assert (
        transform.trusted and np.median(errors) < min(0.3, transform.error_radius) and not faults_of(result)
    )
    assert "The deformable warp is trusted" in result.summary and result.same_scene >= transform.confidence
    assert np.mean(errors < radii) > 0.85 and np.median(radii) < 5 * np.median(errors)
    assert errors[radii > np.quantile(radii, 0.8)].mean() > 2 * errors[radii < np.median(radii)].mean()
    assert is_one_to_one(transform.grid.points) and transform.matrix[2] == [0, 0, 1]
    assert np.abs((warp_points(PLACES, np.array(transform.matrix)) - truth).mean(axis=0)).max() < 1
    laid = np.asarray(warped(BENT, result), float)
    assert np.abs(laid[..., :3] - np.asarray(PHOTO))[laid[..., 3] > 0].mean() < 4


def test_points_are_transferred_by_the_same_warp(engine, result):
    for options in {}, {"transform": "deformable"}:
        own = engine.run(request_for(BENT, PLACES[:40], RECOLOURED, None, model=None, **options))
        ends = [one.point_b for one in own.transferred]
        assert ends == pytest.approx(result.transform.apply(PLACES[:40]), abs=2e-3) and not faults_of(own)
    assert own.transform.grid == result.transform.grid
    with pytest.raises(InputError, match="transform: give this or `templates`"):
        engine.run(
            request_for(LEFT, [[9, 9]], RIGHT, None, model=None, templates=[(LEFT, [[9, 9]])], **options)
        )


@pytest.mark.parametrize("is_mirrored", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_flat_scene_is_not_bent(engine, is_mirrored):
    b, truth = MOVED["homography"], warp_points(PLACES, MAPS["homography"])
    b, truth = (ImageOps.mirror(b), truth * (-1, 1) + (400, 0)) if is_mirrored else (b, truth)
    ours, flat = (run(engine, b, kind).transform for kind in ("deformable", "homography"))
    errors = [
        np.linalg.norm(one.apply(PLACES) - truth, axis=1)[inside(truth, b.size)] for one in (ours, flat)
    ]
    assert ours.trusted and np.median(errors[0]) < np.median(errors[1]) + 0.02 and errors[0].max() < 0.5


@pytest.mark.parametrize("damage", ["hole", "tear"])
def test_damage_gets_a_large_radius_and_spares_the_rest(engine, damage):
    pixels, bend = np.array(Image.fromarray(data.immunohistochemistry()).resize((400, 400))), BEND / 2
    bend[:, 230:, 0] -= 30 * (damage == "tear")
    a, (x, y) = bends.bent_by(pixels, bend), PLACES.T
    a[np.s_[:, 200:230] if damage == "tear" else np.s_[150:250, 165:265]] = 245
    within, near = (
        (abs(x - 215) < 15 + margin)
        if damage == "tear"
        else np.maximum(abs(x - 215), abs(y - 200)) < 50 + margin
        for margin in (-8, 25)
    )
    transform, truth = (
        run(engine, Image.fromarray(pixels), "deformable", Image.fromarray(a)).transform,
        PLACES + bends.at(bend, PLACES),
    )
    errors, radii = np.linalg.norm(transform.apply(PLACES) - truth, axis=1), radii_at(transform.grid, PLACES)
    assert np.quantile(errors[~near], 0.9) < 0.5 and np.median(radii[~near]) < 1
    assert np.quantile(radii[within], 0.1) > 3 and is_one_to_one(transform.grid.points)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_unrelated_images_are_not_bent_into_agreement(engine, seed):
    rng = np.random.default_rng(seed)
    a, b = (
        image_of(gravel((300, 300), rng)) if seed % 2 else bends.sections(PHOTO, rng).images[0] for _ in "ab"
    )
    for first, second in (a, b), (PHOTO, COFFEE.rotate(90 * seed)):
        found = run(engine, second, "deformable", first)
        assert not (found.transform and found.transform.trusted) and found.same_scene < 0.5 and found.notices


@pytest.mark.slow
@pytest.mark.parametrize(
    ("a", "options"),
    [
        (PHOTO.crop((100, 60, 170, 110)), {}),
        (PHOTO.crop((0, 150, 400, 200)), {}),
        (PHOTO.resize((2400, 2400)), {}),
    ]
    + [(PHOTO, {"a": {"box": (120.5, 40, 330, 260)}})],
    ids=["tiny", "thin", "large", "box"],
)
def test_the_grid_covers_all_of_a_whatever_its_shape(engine, a, options):
    transform = run(engine, PHOTO, "deformable", a, **options).transform
    grid, middle = transform.grid, np.divide(a.size, 2)
    assert ((np.array(np.shape(grid.error_radius)[::-1]) - 1) * grid.spacing >= a.size).all()
    expected = {(70, 50): (135, 85), (400, 50): (200, 175)}.get(a.size, (200, 200))
    assert is_one_to_one(grid.points) and transform.apply(middle) == pytest.approx(expected, abs=0.2)
    assert (grid.error_radius[-1][0] > 500) or not options


@pytest.mark.parametrize("seed", range(5))
def test_any_bend_is_unfolded_and_a_gentle_one_is_left_alone(seed):
    rng, lattice = np.random.default_rng(seed), Lattice(1, (0, 0), (20, 26))
    bend = ndimage.gaussian_filter(rng.normal(size=(20, 26, 2)), (seed, seed, 0))
    bend /= np.abs(np.diff(bend, axis=1)).max()
    assert not is_one_to_one(lattice.nodes + 9 * bend) and is_one_to_one(lattice.nodes + unfolded(9 * bend))
    assert (unfolded(bend / 9) == bend / 9).all()


def test_the_plate_settles_where_its_energy_and_the_evidence_balance():
    rng, lattice = np.random.default_rng(0), Lattice(1, (0, 0), (5, 7))
    roots, start = rng.normal(size=(5, 7, 2, 2)), np.zeros((5, 7, 2))
    evidence = Evidence(roots @ roots.swapaxes(2, 3), rng.normal(size=(5, 7, 2)))

    def cost(bend):
        data = np.einsum("rci,rcij,rcj", bend, evidence.precision, bend, optimize=True).sum()
        return 3 * lattice.energy(bend).sum() + data - 2 * (bend * evidence.pull).sum()

    best = lattice.settled(start, evidence, 3)[0]
    assert all(cost(best + 1e-3 * rng.normal(size=best.shape)) > cost(best) for _ in range(50))


def test_the_command_registers_by_one_channel_and_carries_the_whole_file(command, capsys):  # noqa: F811
    labels = segmentation.slic(np.asarray(BENT), 60).astype("u2") * 7
    stack = np.array([labels, np.asarray(BENT)[..., 1].astype("u2") * 9])
    tifffile.imwrite("a.tif", stack, imagej=True, metadata={"axes": "CYX"})
    place = [(33550, "d", 3, (10, 10, 0), True), (33922, "d", 6, (0, 0, 0, 500090, 5200060, 0), True)]
    tifffile.imwrite("b.tif", np.asarray(PHOTO), extratags=place)
    flags = "--transform deformable --channel-a 1 --out o.tif --field f.npy --json"
    assert command("register", "a.tif", "b.tif", *flags.split()) == 0
    with open("result.json", "w") as file:  # noqa: PTH123
        json.dump(json.loads(capsys.readouterr().out), file)
    with tifffile.TiffFile("o.tif") as file:
        laid = file.asarray()
        assert file.pages.first.tags.valueof(33922) == place[1][3]
    assert (
        not (laid[0] % 7).any() and np.abs(laid[1] / 9 - np.asarray(PHOTO)[..., 1])[20:-20, 20:-20].mean() < 4
    )
    assert command("apply", "result.json", "a.tif", "--out", "again.tif") == 0
    assert (tifffile.imread("again.tif") == laid).all() and np.load("f.npy").shape == (400, 400, 2)


def test_the_service_gives_the_grid_and_the_warped_image(embedded, result):
    with Client(embedded.url) as client:
        served = client.certify(BENT, RECOLOURED, transform="deformable", samples=0, model="auto")
        assert served.transform.apply(PLACES) == pytest.approx(result.transform.apply(PLACES), abs=0.2)
        assert client.warped(served.job_id)[:4] == b"\x89PNG"
