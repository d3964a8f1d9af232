"""Two images to a transform, its verdict and the warped image."""

import io
import json

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from skimage import data

from certmatch import Client, InputError, Result, ServiceError, warped
from certmatch.cli import main
from certmatch.verification import faults_of
from certmatch_models.geometry import inside, warp_points
from certmatch_models.training.datasets.warps import corners_by_strength, warp_image
from certmatch_worker.engine.registry import ModelRegistry
from tests.client.carrying import ROTATED, result_with, saved
from tests.helpers import LEFT, RIGHT, encoded, request_for
from tests.specimens import CAT
from tests.worker.test_scenes import COFFEE, PHOTO

MAPS = {
    "homography": np.array([[0.9, 0.15, 10], [-0.1, 1, 25], [5e-4, -3e-4, 1]]),
    "affine": np.array([[0.9, 0.25, -20], [-0.1, 1.1, 5], [0, 0, 1]]),
    "similarity": np.array([[0.9, 0.3, -30], [-0.3, 0.9, 70], [0, 0, 1]]),
}
MOVED = {kind: warp_image(PHOTO, matrix) for kind, matrix in MAPS.items()}
PLACES = np.mgrid[20:400:40, 20:400:40].reshape(2, -1).T


def run(engine, b, kind="homography", a=PHOTO, points=(None, None), /, **options):
    options = {"model": None, "samples": 0, "transform": kind} | options
    return engine.run(request_for(a, points[0], b, points[1], **options))


def errors(result, truth, places=PLACES):
    return np.linalg.norm(result.transform.apply(places) - warp_points(places, truth), axis=1)


def own_points(kind, within=(0, 400), error=0):
    corners = corners_by_strength(PHOTO)
    corners = corners[
        inside(warp_points(corners, MAPS[kind]) - 5, (390, 390)) & inside(corners - 5, (390, 390))
    ]
    kept = []
    for one in corners[((corners > within[0]) & (corners < within[1])).all(axis=1)]:
        kept += [one] * all(np.linalg.norm(one - other) > (within[1] - within[0]) / 10 for other in kept)
    a = np.array(kept[:25])
    moves = np.random.default_rng(0).uniform(-0.7, 0.7, (2, *a.shape)) * error
    return a + moves[0], (warp_points(a, MAPS[kind]) + moves[1])[::-1]


@pytest.mark.parametrize("kind", MAPS)
def test_each_kind_is_found_to_a_fraction_of_a_pixel(engine, kind):
    result = run(engine, MOVED[kind], kind)
    found, matrix = result.transform, np.array(result.transform.matrix)
    assert (
        np.median(errors(result, MAPS[kind])) < min(0.2, 2 * found.error_radius) and found.error_radius < 0.5
    )
    assert (found.kind, found.trusted, found.bound, result.tolerance) == (kind, True, None, 3)
    assert "is trusted to within 3 px" in result.summary and not faults_of(result)
    starts, ends = np.array(
        [(result.matches[i].point_a, result.matches[i].point_b) for i in found.inliers]
    ).swapaxes(0, 1)
    assert len(starts) > 100 and np.linalg.norm(found.apply(starts) - ends, axis=1).max() < 3
    assert kind == "homography" or matrix[2].tolist() == [0, 0, 1]
    assert kind != "similarity" or matrix[0, :2] == pytest.approx(matrix[1, 1::-1] * (1, -1))


def test_both_conventions_lay_a_on_b(engine):
    result = run(engine, (b := PHOTO.resize((200, 200), Image.Resampling.BOX)), "similarity")
    by_opencv = np.array(result.transform.matrix_opencv)
    assert result.transform.apply([0, 0]) == pytest.approx([0, 0], abs=0.1)
    assert by_opencv[:2, 2] == pytest.approx([-0.25, -0.25], abs=0.1)
    for laid in (
        cv2.warpPerspective(np.asarray(PHOTO), by_opencv, b.size),
        np.asarray(warped(PHOTO, result))[..., :3],
    ):
        assert np.abs(laid - np.asarray(b, float))[2:-2, 2:-2].mean() < 1.5


def test_a_mirror_image_gets_a_similarity_that_reflects(engine):
    result = run(engine, ImageOps.mirror(MOVED["similarity"]), "similarity")
    assert errors(result, np.array([[-1, 0, 400], [0, 1, 0], [0, 0, 1]]) @ MAPS["similarity"]).max() < 0.3


def test_a_scene_that_the_kind_cannot_describe_is_not_trusted(engine):
    for result in (
        run(engine, MOVED["homography"], "similarity"),
        run(engine, RIGHT, "homography", LEFT, tolerance=1),
    ):
        assert not result.transform.trusted and result.transform.distrust == "transform_misfit"
    assert not run(engine, MOVED["affine"], tolerance=0.01).transform.trusted


def test_two_things_of_a_kind_are_not_registered(engine, monkeypatch):
    unrelated = run(engine, COFFEE)
    monkeypatch.setattr("certmatch_models.pair.competition.Competition.rounds", lambda _: [])
    for result in unrelated, run(engine, CAT, "affine", ImageOps.mirror(CAT)):
        assert (result.transform, result.provenance.model) == (None, "scene")
        assert "could be fitted. No warp was found" in result.summary


@pytest.mark.parametrize("model", [None, "otgm"])
def test_the_callers_own_points_are_refined_on_the_images(engine, model):
    result = run(engine, MOVED["affine"], "affine", PHOTO, own_points("affine", error=1.5), model=model)
    assert result.transform.trusted and errors(result, MAPS["affine"]).max() < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("kind", MAPS)
@pytest.mark.parametrize("shift", [1, 3.3, 4.2])
def test_an_error_that_all_of_the_callers_points_share_is_seen_or_mended(engine, kind, shift):
    a, b = own_points(kind)
    inputs = engine, MOVED[kind], kind, PHOTO, (a, b + np.array([shift, 0]))
    kept, refined = run(*inputs, b={"max_error": 4.5}), run(*inputs)
    assert np.median(errors(kept, MAPS[kind])) == pytest.approx(shift, abs=0.01)
    assert kept.transform.error_radius == pytest.approx(shift + 0.2, abs=0.3)
    assert kept.transform.trusted == (shift < 3) == ("from where the images do" not in kept.summary)
    assert refined.transform.trusted and errors(refined, MAPS[kind]).max() < 0.4


def test_points_in_one_corner_or_on_a_line_are_judged_by_all_of_the_overlap(engine):
    line = np.outer(np.linspace(80, 320, 9), (1, 1))
    for points in own_points("similarity", (60, 170)), (line, warp_points(line, MAPS["similarity"])):
        a, b = np.array(points)
        tilted = a, (b - b.mean(axis=0)) @ [[1, 0.025], [-0.025, 1]] + b.mean(axis=0)
        for given, options in ((points, {}), (tilted, {"b": {"max_error": 3}, "tolerance": 2})):
            result = run(engine, MOVED["similarity"], "similarity", PHOTO, given, **options)
            error = np.median(errors(result, MAPS["similarity"]))
            assert result.transform.trusted == (given is points) == (error < 2)


@pytest.mark.parametrize("kind", MAPS)
def test_stated_errors_give_a_bound_that_holds(engine, kind):
    a, b = own_points(kind, error=2)
    sides = {"a": {"max_error": [None, *[2] * len(a)]}, "b": {"max_error": 2}}
    result = run(engine, MOVED[kind], kind, PHOTO, ([None, *a], b), **sides)
    if kind == "homography":
        assert result.transform.bound is None
    else:
        assert (
            errors(result, MAPS[kind], np.mgrid[:2, :2].reshape(2, -1).T * 400).max()
            < result.transform.bound
            < 25
        )
        assert all(result.matches[index].proved for index in result.transform.inliers)


def test_a_map_of_another_kind_gets_no_bound(engine):
    sides = {"a": {"max_error": 0.5}, "b": {"max_error": 0.5}}
    result = run(engine, MOVED["homography"], "affine", PHOTO, own_points("homography"), **sides)
    assert result.transform.bound is None


@pytest.mark.slow
@pytest.mark.parametrize("is_a", [True, False], ids=["the crop is a", "the crop is b"])
def test_a_small_crop_is_found_in_a_large_mosaic(engine, is_a):
    mosaic = Image.new("RGB", (2600, 800), "grey")
    for index, one in enumerate([COFFEE, Image.fromarray(data.rocket()), PHOTO, CAT]):
        mosaic.paste(one, (650 * index, 100 * index))
    crop, shift = mosaic.crop((1400, 230, 1560, 390)), np.array([[1, 0, 1400], [0, 1, 230], [0, 0, 1]])
    result = run(engine, mosaic, "similarity", crop) if is_a else run(engine, crop, "similarity", mosaic)
    places, truth = (PLACES / 2.5, shift) if is_a else (PLACES / 2.5 + (1400, 230), np.linalg.inv(shift))
    assert result.transform.trusted and errors(result, truth, places).max() < 0.3 and result.tolerance == 3


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        ((PLACES, None), {}, "both images or on neither"),
        ((None, None), {"model": "otgm"}, "set `model` to auto"),
    ],
)
def test_what_cannot_be_registered_is_refused(engine, points, options, cause):
    with pytest.raises(InputError, match=cause):
        run(engine, PHOTO, "affine", PHOTO, points, **options)


@pytest.mark.slow
def test_the_service_warps_all_of_a_and_leaves_the_rest_transparent(service):
    a = PHOTO.resize((900, 900)).convert("RGBA")
    a.paste((0, 0, 0, 0), (400, 400, 500, 500))
    with Client(service.url) as client:
        result = client.certify(a, MOVED["similarity"], transform="similarity", samples=0)
        laid = Image.open(io.BytesIO(client.warped(result.job_id)))
        assert laid.tobytes() == warped(a, result).tobytes() and client.overlay(result.job_id)
        with pytest.raises(ServiceError, match="no transform"):
            client.warped(client.certify(PHOTO, PHOTO, samples=0).job_id)
    shown = np.asarray(laid)[..., 3] > 0
    assert (laid.size, shown[190, 210], shown[0, 0], shown[120, 120]) == ((400, 400), False, False, True)
    assert np.abs(np.asarray(laid, float)[..., :3] - MOVED["similarity"])[shown].mean() < 5


def test_nothing_shows_from_beyond_the_horizon(engine):
    result = run(engine, PHOTO)
    result.transform.matrix = [[-1, 0, 300], [-1, 0.2, 200], [-0.005, 0, 1]]
    a = Image.new("RGB", (400, 400), "white")
    a.paste("red", (200, 0, 400, 400))
    laid = np.asarray(warped(a, result))
    assert laid[..., 3].any() and laid[laid[..., 3] > 0, 1].min() > 200
    assert np.isnan(result.transform.apply([300, 0])).all()


@pytest.fixture
def command(tmp_path, monkeypatch, loader):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ModelRegistry, "loader", loader)
    for name, image in ("a", PHOTO), ("b", MOVED["homography"]), ("other", COFFEE):
        image.save(f"{name}.png")
    return lambda *words: main([*words])


def test_the_command_writes_what_it_is_asked_for_and_exits_by_the_verdict(command, capsys, tmp_path):
    assert (
        command("register", "a.png", "b.png", "--out", "o.png", "--blend", "l.jpg", "--checkerboard", "c.png")
        == 0
    )
    assert "The homography is trusted" in capsys.readouterr().out and Image.open("o.png").mode == "RGBA"
    for name in "l.jpg", "c.png":
        assert np.abs(np.asarray(Image.open(name), float) - MOVED["homography"]).mean() < 5
    assert command("register", "a.png", "b.png", "--transform", "similarity", "--json") == 3
    assert not Result.model_validate_json(capsys.readouterr().out).transform.trusted
    assert (
        command("register", "a.png", "other.png", "--out", "none.png") == 3
        and not (tmp_path / "none.png").exists()
    )
    printed = capsys.readouterr().out
    assert "[no_warp]" in printed and "leave out" not in printed  # which this command could not do
    assert command("register", "a.png", "b.png", "--out", "a.png") == 1


def test_a_batch_registers(command, capsys, tmp_path):
    (tmp_path / "list.csv").write_text(
        "image_a,image_b,transform\na.png,b.png,Homography\na.png,other.png,affine\n"
    )
    assert command("batch", "list.csv", "--out", "out.jsonl", "--samples", "0") == 3
    assert "1 registered, 1 not registered" in capsys.readouterr().err
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])["result"]["transform"]["trusted"]


@pytest.mark.parametrize(
    ("dtype", "channels", "out"),
    [("uint16", 1, "o.png"), ("uint16", 3, "o.png"), ("int16", 1, "o.tif"), ("float32", 3, "o.tif")],
)
def test_a_deep_image_keeps_its_depth(command, tmp_path, dtype, channels, out):
    rgb = np.asarray(PHOTO if channels == 3 else PHOTO.convert("L")).astype(dtype) * 100 + 7
    tifffile.imwrite("deep.tif", rgb, photometric="rgb" if channels == 3 else "minisblack")
    (tmp_path / "b.png").write_bytes(encoded(PHOTO.crop((-30, 20, 330, 400))))
    assert command("register", "deep.tif", "b.png", "--out", "o.jpg") == 1
    assert command("register", "deep.tif", "b.png", "--out", out, "--transform", "similarity") == 0
    laid = tifffile.imread(out) if out == "o.tif" else cv2.imread(out, cv2.IMREAD_UNCHANGED)
    laid = laid[..., ::-1] if (out, channels) == ("o.png", 3) else laid
    assert laid.dtype == dtype and not np.nan_to_num(laid[:, :28]).any()
    assert np.abs(laid[2:-2, 32:] - rgb[22:-2, 2:330].astype(float)).mean() < 60


@pytest.mark.parametrize(
    ("dtype", "offset", "step", "no_data"),
    [("float32", 0, 1, -3.4028234663852886e38), ("int16", 0, 9, -9999), ("float64", 1e6, 1e-3, 0)],
)
def test_no_data_stays_apart_from_the_values_and_those_keep_their_digits(
    command, dtype, offset, step, no_data
):
    values = (np.asarray(PHOTO.convert("L"), float) * step + offset).astype(dtype)
    values[100:110, 100:110] = no_data
    tifffile.imwrite("deep.tif", values, extratags=[(42113, "s", 0, str(no_data), True)])
    PHOTO.crop((-30, 20, 330, 400)).save("b.png")
    assert command("register", "deep.tif", "b.png", "--out", "o.tif", "--transform", "similarity") == 0
    with tifffile.TiffFile("o.tif") as file:
        laid, is_known = file.asarray(), file.asarray() != no_data
        assert float(file.pages.first.tags.valueof(42113)) == no_data and laid.dtype == dtype
    assert not is_known[80:90, 130:140].any() and not is_known[:, :28].any()
    assert laid[is_known].min() >= offset - step / 10
    assert np.abs(laid[150:-2, 32:] - values[170:-2, 2:330].astype(float)).mean() < step


def test_faint_values_keep_their_digits_beside_bright_ones(command):
    values = np.full((400, 400), 1e4, "float32")
    values[:100] = 1e-6
    tifffile.imwrite("deep.tif", values)
    assert main(["apply", saved(result_with(ROTATED, (400, 400))), "deep.tif", "--out", "o.tif"]) == 0
    assert tifffile.imread("o.tif")[30:60, 30:90] == pytest.approx(1e-6, rel=1e-5)
