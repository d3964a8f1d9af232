import numpy as np
import pytest
from PIL import ExifTags, Image

from benchmarks.soak.costly_files import black_png, tiled_tiff
from certmatch import images
from certmatch.checks import check_side
from certmatch.images import decode_image, decode_small, displayed_size
from certmatch.request import Side
from tests.helpers import LEFT, encoded

COLOUR = Image.open(LEFT).convert("RGB")
GREY, PALETTE = COLOUR.convert("L"), COLOUR.quantize(64)


def deep(bits):
    return Image.fromarray(np.rint(np.array(GREY) / 255 * (2**bits - 1)).astype(np.uint16))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (encoded(deep(16)), GREY),
        (encoded(deep(12)), GREY),
        (encoded(deep(12), "TIFF"), GREY),
        (encoded(GREY), GREY),
        (encoded(PALETTE), PALETTE),
        (encoded(COLOUR.convert("CMYK"), "TIFF"), COLOUR),
        (encoded(COLOUR, "WEBP", lossless=True), COLOUR),
        (encoded(COLOUR, "TIFF"), COLOUR),
    ],
    ids=["16-bit", "12-bit", "12-bit-tiff", "grey", "palette", "cmyk", "webp", "tiff"],
)
def test_every_kind_of_file_decodes_to_its_8_bit_rgb_copy(data, expected):
    assert np.array_equal(decode_image(data), expected.convert("RGB"))


def test_a_cmyk_jpeg_keeps_its_colours():
    decoded = decode_image(encoded(COLOUR.convert("CMYK"), "JPEG", quality=98))
    assert np.abs(np.array(decoded, int) - np.array(COLOUR)).mean() < 2


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "JPEG"])
def test_exif_rotation_is_applied(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(COLOUR.transpose(Image.Transpose.ROTATE_90), format, exif=exif)
    assert displayed_size(data) == COLOUR.size
    assert np.abs(np.array(decode_image(data), int) - np.array(COLOUR)).mean() < 8


def test_colour_under_transparency_changes_nothing():
    first = np.array(COLOUR.convert("RGBA"))
    first[:100, :, 3] = 0
    second = first.copy()
    second[:100, :, :3] = (255, 0, 0)
    assert np.array_equal(*(decode_image(encoded(Image.fromarray(one))) for one in (first, second)))


def test_an_overhanging_box_is_clipped_and_odd_points_warn():
    side = Side(image=b"", keypoints=[(10, 10), None, (10, 10), (90, 95)], box=(-3, -2, 104, 90))
    checked = check_side(side, (100, 100), "a")
    assert checked.box == (0, 0, 100, 90)
    assert "points 3 lie outside the box" in checked.warnings[0]
    assert "points 0, 2 are duplicates" in checked.warnings[1]


def test_a_box_that_hugs_the_points_warns():
    side = Side(image=b"", keypoints=[(10, 20), (30, 40)], box=(10, 20, 30, 40))
    assert "outside the guarantee" in check_side(side, (100, 100), "a").warnings[0]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_small_decoding_shows_the_same_picture_and_knows_its_size(kind, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encoded(Image.open(LEFT), kind, exif=exif.tobytes())
    (small, size), whole = decode_small(data, (40, 30)), decode_image(data)
    assert (size, small.width <= 40, small.height <= 30) == (whole.size, True, True)
    assert np.abs(np.asarray(small, float) - np.asarray(whole.resize(small.size))).mean() < 12


@pytest.mark.parametrize("mode", ["I;16", "F", "RGBA", "P"])
def test_strips_give_the_picture_that_one_piece_gives(mode, monkeypatch):
    ramp = np.arange(60 * 50).reshape(60, 50)
    image = {
        "I;16": Image.fromarray(ramp.astype(np.uint16)),
        "F": Image.fromarray(ramp.astype(np.float32) / 3000),
        "RGBA": Image.fromarray(np.stack([ramp] * 4, axis=-1).astype(np.uint8)),
        "P": Image.open(LEFT).quantize(),
    }[mode]
    whole = decode_image(data := encoded(image, "TIFF"))
    monkeypatch.setattr(images, "STRIP_PIXELS", 350)
    assert decode_image(data).tobytes() == whole.tobytes()


def test_what_only_looks_costly_is_decoded():
    photo, scans = encoded(Image.open(LEFT), "JPEG", progressive=True), b"\xff\xda\x00\x02" * 500
    with_a_video, commented = photo + scans, encoded(Image.open(LEFT), "JPEG", comment=scans)
    for data in (with_a_video, commented, tiled_tiff(tile=1024), black_png(100_000, 20)):
        assert decode_small(data, (700, 520), max_pixels=10**7)[1][0] >= 370
