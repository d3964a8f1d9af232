"""`certmatch apply` keeps all of an image file. GDAL, SimpleITK and OpenCV read what it writes."""

import io
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import SimpleITK
import tifffile
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage
from skimage import data, segmentation

from certmatch import InputError, warped
from certmatch.carrying.label_images import holds_labels
from certmatch.carrying.mapping import Mapping
from certmatch.carrying.raster_files import write_field
from certmatch.carrying.resampling import displacements
from certmatch.cli import main
from certmatch.images import decode_image, decode_with_mask, displayed_size
from certmatch.sides import build_request
from tests.client.carrying import ROTATED, SHIFTED, SIDE, result_with, saved

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

RGB = data.astronaut()[40 : 40 + SIDE, 140 : 140 + SIDE].clip(1, 254)
GREY = RGB[..., 1]
BANDS = np.array([np.roll(GREY, 13 * i, i % 2).astype("u2") * (i + 5) for i in range(12)])
LABELS = segmentation.slic(RGB, 80).astype("u2") * 7


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def apply(name, out="out.tif", *flags, result=None):
    return main(["apply", saved(result or result_with(SHIFTED)), name, "--out", out, *flags])


def shifted(values, axes="YX", fill=0):
    """By SHIFTED, which moves whole pixels."""
    moves = [{"X": 20, "Y": -10}.get(one, 0) for one in axes]
    return ndimage.shift(values, moves, order=0, cval=fill)


@pytest.mark.parametrize(
    ("values", "axes", "options"),
    [
        (BANDS[:3], "CYX", {"ome": True, "photometric": "minisblack"}),
        (BANDS.reshape(2, 2, 3, SIDE, SIDE), "TZCYX", {"imagej": True}),
        (BANDS.reshape(2, 2, 3, SIDE, SIDE), "TCZYX", {"ome": True, "photometric": "minisblack"}),
        (np.array([RGB, RGB[::-1]]), "TYXS", {"imagej": True}),
        (BANDS[:5], "QYX", {"metadata": None}),
        (np.dstack([RGB, GREY.T]), "YXS", {"photometric": "rgb", "extrasamples": [0]}),
        (np.dstack(BANDS[:4]), "YXS", {"photometric": "rgb", "extrasamples": [0]}),
        (np.dstack(BANDS[:6]), "YXS", {"photometric": "minisblack", "planarconfig": "contig"}),
        (BANDS[:5].astype("i4") - 900, "SYX", {"photometric": "minisblack", "planarconfig": "separate"}),
        (GREY, "YX", {"compression": "jpeg2000", "compressionargs": {"reversible": True}}),
        (GREY > 100, "YX", {}),
        (RGB, "YXS", {"compression": "lzw", "tile": (64, 64), "bigtiff": True, "byteorder": ">"}),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_every_plane_band_and_type_is_kept(values, axes, options):
    tifffile.imwrite("a.tif", values, **{"metadata": {"axes": axes}} | options)
    assert decode_image(Path("a.tif").read_bytes()).size == (SIDE, SIDE)
    assert apply("a.tif") == 0
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile("out.tif") as after:
        assert (after.series[0].axes, after.is_ome, after.is_imagej) == (
            before.series[0].axes,
            before.is_ome,
            before.is_imagej,
        )
        assert after.asarray().dtype == values.dtype and (after.asarray() == shifted(values, axes)).all()
    with rasterio.open("out.tif") as after:
        assert (
            rasterio.enums.ColorInterp.alpha not in after.colorinterp and after.read_masks(1)[:150, 30:].all()
        )


def test_channel_names_stay_and_the_pixel_size_follows_the_zoom():
    metadata = {
        "axes": "CYX",
        "Channel": [{"Name": "DAPI"}, {"Name": "CD3 & <8>", "Color": 255}, {}],
        "PhysicalSizeX": 0.5,
        "PhysicalSizeY": 0.5,
    }
    tifffile.imwrite("a.ome.tif", BANDS[:3], photometric="minisblack", metadata=metadata)
    assert apply("a.ome.tif", result=result_with(np.diag([2.0, 2, 1]), b=(384, 384))) == 0
    pixels = tifffile.xml2dict(tifffile.tiffcomment("out.tif"))["OME"]["Image"]["Pixels"]
    assert [one.get("Name") for one in pixels["Channel"]] == ["DAPI", "CD3 & <8>", None]
    assert (pixels["PhysicalSizeX"], pixels["SizeX"]) == (pytest.approx(0.25), 384)


def test_pictures_that_were_written_one_by_one_are_all_kept():
    for band in BANDS[:3]:
        tifffile.imwrite("a.tif", band, append=True)
    assert apply("a.tif") == 0
    with tifffile.TiffFile("out.tif") as file:
        assert (np.array([page.asarray() for page in file.pages]) == shifted(BANDS[:3], "QYX")).all()


def geotiff(name, values, west, north, pixel=10, **options):
    profile = {
        "width": values.shape[1],
        "height": len(values),
        "count": 1,
        "dtype": values.dtype,
        "crs": "EPSG:32632",
    }
    with rasterio.open(
        name, "w", "GTiff", transform=rasterio.Affine(pixel, 0, west, 0, -pixel, north), **profile, **options
    ) as file:
        file.write(values, 1)


def test_the_output_lies_where_the_target_does_and_no_data_stays_none(capsys):
    values = np.where(np.arange(SIDE) < 50, 255, GREY).astype("u1")
    geotiff("a.tif", values, 500000, 5200000, nodata=255)
    geotiff("b.tif", BANDS[0], 500090, 5200060)
    result = result_with(ROTATED)
    assert apply("a.tif", "out.tif", "--like", "b.tif", result=result) == 0
    x, y = result.transform.apply_inverse(np.dstack(np.mgrid[:SIDE, :SIDE][::-1]) + 0.5).transpose(2, 0, 1)
    known = (x >= 50) & (x < SIDE) & (y >= 0) & (y < SIDE)
    with rasterio.open("out.tif") as out, rasterio.open("b.tif") as b:
        assert (out.crs, out.transform, out.nodata, out.dtypes) == (b.crs, b.transform, 255, ("uint8",))
        assert ((out.read_masks(1) > 0) == known).all()
    assert ((np.asarray(warped("a.tif", result))[..., 3] > 127) == known).mean() > 0.999
    assert not np.asarray(decode_with_mask(Path("a.tif").read_bytes())[1])[:, :50].any()

    assert apply("a.tif") == 0 and "no georeference" in capsys.readouterr().err
    with rasterio.open("out.tif") as out:
        assert out.crs is None  # a's own would put it in the wrong place


@pytest.mark.parametrize("photometric", ["minisblack", "palette"])
def test_a_preview_on_the_first_page_is_passed_over(photometric):
    options = (
        {"colormap": np.tile(np.arange(256, dtype="u2") * 257, (3, 1))} if photometric == "palette" else {}
    )
    with tifffile.TiffWriter("a.tif") as file:
        file.write(GREY[::2, ::2], subfiletype=1, photometric=photometric, **options)
        file.write(GREY, photometric=photometric, **options)
    content = Path("a.tif").read_bytes()
    assert (
        displayed_size(content) == (SIDE, SIDE) and (np.asarray(decode_image(content))[..., 0] == GREY).all()
    )
    assert apply("a.tif") == 0 and (tifffile.imread("out.tif") == shifted(GREY)).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_file_is_carried_as_it_is_displayed(orientation):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(BANDS[0]).save("a.png", exif=exif)
    assert apply("a.png") == 0
    assert (
        tifffile.imread("out.tif") == shifted(np.asarray(ImageOps.exif_transpose(Image.open("a.png"))))
    ).all()


@pytest.mark.parametrize(
    ("name", "out", "values"),
    [("a.tif", "o.tif", LABELS), ("a.png", "o.png", LABELS), ("a.png", "o.png", (LABELS // 7).astype("u1"))]
    + [
        ("a.tif", "o.tif", LABELS.astype("f4")),
        ("a.tif", "o.tif", LABELS.astype("i8") + 2**60 * (LABELS > 0)),
    ],
)
def test_labels_are_never_blended(name, out, values):
    tifffile.imwrite(name, values) if name == "a.tif" else Image.fromarray(values).save(name)
    assert apply(name, out, result=(result := result_with())) == 0
    laid = tifffile.imread(out) if out == "o.tif" else np.asarray(Image.open(out))
    assert laid.dtype == values.dtype and {*laid.ravel().tolist()} <= {0, *values.ravel().tolist()}
    places = np.random.default_rng(0).integers(20, 170, (2000, 2))
    x, y = result.transform.apply_inverse(places + 0.5).astype(int).T
    assert (laid[places[:, 1], places[:, 0]] == values[y, x]).mean() > 0.99


def test_a_palette_and_a_stacks_own_mask_stay_labels():
    image = Image.fromarray((LABELS // 7).astype("u1"))
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768, "u1").tobytes())
    image.save("a.png")
    assert apply("a.png", "o.png") == 0 and Image.open("o.png").getpalette() == image.getpalette()
    assert (np.asarray(Image.open("o.png")) == shifted(np.asarray(image))).all()
    tifffile.imwrite("a.tif", np.array([BANDS[0], LABELS]))
    assert apply("a.tif", result=result_with(ROTATED)) == 0
    picture, labels = tifffile.imread("out.tif")
    assert (picture % 5).any() and not (labels % 7).any()


def scattered():
    values = np.zeros((SIDE, SIDE), "u2")
    values[5::9, 5::9] = np.arange(21 * 21).reshape(21, 21) * 5 + 5
    return values


def test_what_could_be_labels_is_asked_about(capsys):
    tifffile.imwrite("a.tif", scattered())
    assert apply("a.tif", result=result_with(ROTATED)) == 1
    assert "give --labels or --no-labels" in capsys.readouterr().err and not Path("out.tif").exists()
    for flag, is_blended in ("--labels", False), ("--no-labels", True):
        assert apply("a.tif", "out.tif", flag, result=result_with(ROTATED)) == 0
        assert (tifffile.imread("out.tif") % 5).any() == is_blended


def test_pictures_are_not_taken_for_labels():
    ImageDraw.Draw(text := Image.new("L", (300, 60), 255)).text(
        (5, 5), "An ordinary line of text", font_size=24
    )
    sparse = (ndimage.gaussian_filter(scattered().astype(float), 1.2) * 3).astype("u2")
    names = (
        "camera",
        "coins",
        "page",
        "text",
        "cell",
        "clock",
        "retina",
        "rocket",
        "logo",
        "hubble_deep_field",
    )
    for values in (
        *(getattr(data, name)() for name in names),
        np.asarray(text),
        sparse,
        BANDS[1],
        GREY / 255,
    ):
        assert holds_labels(np.atleast_3d(values)[..., :3]) is False


@pytest.mark.parametrize("matrix", [ROTATED, None], ids=["homography", "deformable"])
def test_a_larger_copy_comes_out_as_much_larger_and_goes_back(matrix, capsys):
    result, smooth = result_with(matrix, b=(200, 180)), ndimage.gaussian_filter(GREY.astype("f4"), 2)
    tifffile.imwrite("a.tif", smooth)
    tifffile.imwrite("large.tif", large := cv2.resize(smooth, None, fx=4, fy=4))
    assert apply("a.tif", "small.tif", result=result) == apply("large.tif", result=result) == 0
    shrunk = cv2.resize(tifffile.imread("out.tif"), (200, 180), interpolation=cv2.INTER_AREA)
    assert tifffile.imread("out.tif").shape == (720, 800)
    assert np.nanmean(np.abs(shrunk - tifffile.imread("small.tif"))) < 0.3
    assert apply("out.tif", "back.tif", "--inverse", result=result) == 0
    assert np.abs(tifffile.imread("back.tif") - large)[200:560, 200:560].mean() < 0.1

    assert (
        apply("small.tif", "again.tif", result=result) == 1
        and "check the direction" in capsys.readouterr().err
    )
    tifffile.imwrite("cropped.tif", large[:700])
    assert (
        apply("cropped.tif", result=result) == 1
        and "768 x 700, and a was 192 x 192" in capsys.readouterr().err
    )


def test_a_coarser_target_gets_means_and_not_single_pixels():
    tifffile.imwrite("a.tif", values := np.random.default_rng(0).random((SIDE, SIDE), "f4"))
    assert apply("a.tif", result=result_with(np.diag([0.25, 0.25, 1]), b=(48, 48))) == 0
    assert tifffile.imread("out.tif") == pytest.approx(
        values.reshape(48, 4, 48, 4).mean(axis=(1, 3)), abs=1e-5
    )


@pytest.mark.parametrize("matrix", [ROTATED, None], ids=["homography", "deformable"])
def test_simpleitk_and_opencv_apply_the_field_as_we_do(matrix):
    result, a = result_with(matrix, b=(200, 180)), GREY.astype("f4")
    tifffile.imwrite("a.tif", a)
    assert apply("a.tif", "out.tif", "--no-labels", result=result) == 0
    for name in "f.npy", "f.mha", "f.tif":
        write_field(Path(name), displacements(Mapping.of(result)))
    field = np.load("f.npy")
    assert (tifffile.imread("f.tif") == field).all()
    by_opencv = cv2.remap(a, field, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)
    transform = SimpleITK.DisplacementFieldTransform(SimpleITK.ReadImage("f.mha"))
    by_itk = SimpleITK.Resample(
        SimpleITK.GetImageFromArray(a), SimpleITK.Image(200, 180, SimpleITK.sitkUInt8), transform
    )
    ours = tifffile.imread("out.tif")
    within = ndimage.binary_erosion(np.isfinite(ours), iterations=2)
    assert np.abs(SimpleITK.GetArrayFromImage(by_itk) - ours)[within].max() < 0.01
    assert np.abs(by_opencv - ours)[within].mean() < 0.2 and within.mean() > 0.7


@pytest.mark.parametrize("out", ["out.tif", "out.png"])
def test_a_failed_write_leaves_the_earlier_file(out, monkeypatch):
    def fail(*arguments, **options):
        raise OSError("No space left on device")

    Image.fromarray(RGB).save("a.png")
    Path(out).write_bytes(b"earlier")
    monkeypatch.setattr(tifffile.TiffWriter, "write", fail)
    monkeypatch.setattr("PIL.PngImagePlugin.ImageFile._save", fail)
    assert apply("a.png", out) == 1 and Path(out).read_bytes() == b"earlier"
    assert {one.name for one in Path().iterdir()} == {"a.png", "result.json", out}


@pytest.mark.parametrize(
    ("values", "out", "cause"),
    [
        (BANDS[:2], "o.png", "several planes"),
        (BANDS[0], "o.jpg", "uint16"),
        ((LABELS // 7).astype("u1"), "o.jpg", "labels"),
    ],
)
def test_a_format_that_would_lose_something_is_refused(values, out, cause, capsys):
    tifffile.imwrite("a.tif", values)
    assert apply("a.tif", out) == 1 and cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "options", "channel", "expected"),
    [
        (BANDS.reshape(4, 3, SIDE, SIDE), {"imagej": True, "metadata": {"axes": "ZCYX"}}, 2, BANDS[2]),
        (np.dstack(BANDS[:6]), {"photometric": "minisblack", "planarconfig": "contig"}, 5, BANDS[5]),
        (RGB, {}, 1, GREY),
    ],
)
def test_a_caller_chooses_the_channel_that_is_sent(values, options, channel, expected):
    tifffile.imwrite("a.tif", values, **options)
    sent = build_request("a.tif", "a.tif", a={"channel": channel}).a.image
    assert (tifffile.imread(io.BytesIO(sent)) == expected).all()
    with pytest.raises(InputError, match="b.channel: the image's channels are numbered from 0 to [25]"):
        build_request("a.tif", "a.tif", b={"channel": 6})


def test_small_and_touching_regions_are_labels_too():
    rng, discs = (
        np.random.default_rng(0),
        ndimage.grey_dilation(scattered(), footprint=ndimage.generate_binary_structure(2, 1)),
    )
    classes = ndimage.gaussian_filter(rng.normal(size=(20, SIDE, SIDE)), (0, 3, 3)).argmax(axis=0)
    cells = segmentation.expand_labels(ndimage.label(rng.random((SIDE, SIDE)) < 0.04)[0], 20)
    colours = rng.integers(0, 256, (3000, 3), "u1")
    for values in discs, classes, cells, colours[discs], colours[cells]:
        assert holds_labels(np.atleast_3d(values)) is True
    tifffile.imwrite("a.tif", np.array([BANDS[0], scattered()]))
    assert apply("a.tif") == 1  # the picture beside it settles nothing


@pytest.mark.parametrize("by", ["mask", "alpha"])
def test_what_is_masked_stays_so_and_darkens_nothing(by):
    known, profile = (
        np.tile(np.arange(SIDE) >= 60, (SIDE, 1)),
        {"width": SIDE, "height": SIDE, "dtype": "uint8", "photometric": "RGB"},
    )
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open("a.tif", "w", "GTiff", count=3 + (by == "alpha"), **profile, alpha="YES") as file,
    ):
        file.write((RGB // 5 + 200).transpose(2, 0, 1) * known, [1, 2, 3])
        file.write_mask(known) if by == "mask" else file.write(known * np.uint8(255), 4)
        file.set_band_description(1, "Höhe")
    assert apply("a.tif", result=(result := result_with(ROTATED))) == 0
    with rasterio.open("out.tif") as out:
        shown = out.read_masks(1) > 0
        assert out.read(1)[shown].min() >= 200 and out.descriptions[0] == "Höhe" and 0.5 < shown.mean() < 0.7
    assert ((np.asarray(warped("a.tif", result))[..., 3] > 127) == shown).mean() > 0.999


def test_a_pixel_that_is_not_square_turns_with_the_image():
    options = {
        "imagej": True,
        "resolution": (1, 1 / 3),
        "metadata": {"axes": "CYX", "unit": "Xm", "Labels": ["α", "β"]},
    }
    tifffile.imwrite("a.tif", BANDS[:2], **options)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes().replace(b"unit=Xm", b"unit=\xb5m"))
    assert apply("a.tif", result=result_with(np.array([[0.0, -1, SIDE], [1, 0, 0], [0, 0, 1]]))) == 0
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages.first.resolution == pytest.approx((1 / 3, 1))
        assert (file.imagej_metadata["unit"], file.imagej_metadata["Labels"]) == ("\\u00b5m", ["α", "β"])
