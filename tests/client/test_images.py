import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from benchmarks.soak.costly_files import black_png
from certmatch import InputError, deep_images, images
from certmatch.checks import check_side
from certmatch.images import decode_image, decode_small, displayed_size
from certmatch.request import Side
from tests.helpers import LEFT, codes, encoded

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


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "JPEG", "AVIF"])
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
    assert [(one.code, one.points) for one in checked.notices] == [
        ("outside_box", [3]),
        ("duplicate_points", [0, 2]),
    ]


def test_a_box_that_hugs_the_points_warns():
    side = Side(image=b"", keypoints=[(10, 20), (30, 40)], box=(10, 20, 30, 40))
    assert codes(check_side(side, (100, 100), "a")) == ["box_from_points"]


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
    monkeypatch.setattr(deep_images, "STRIP_VALUES", 350)
    assert decode_image(data).tobytes() == whole.tobytes()


def test_what_only_looks_costly_is_decoded():
    photo, scans = encoded(Image.open(LEFT), "JPEG", progressive=True), b"\xff\xda\x00\x02" * 500
    with_a_video, commented = photo + scans, encoded(Image.open(LEFT), "JPEG", comment=scans)
    for data in (
        with_a_video,
        commented,
        tiff(np.zeros((400, 400), "u1"), tile=(1024, 1024)),
        black_png(100_000, 20),
    ):
        assert decode_small(data, (700, 520), max_pixels=10**7)[1][0] >= 370


RAMP = np.tile(np.linspace(0, 1, 64), (40, 1))
RGB_RAMP = np.dstack([RAMP] * 3)


def tiff(values, **options):
    tifffile.imwrite(buffer := io.BytesIO(), values, **options)
    return buffer.getvalue()


def with_a_column_of(value, values):
    values = values.copy()
    values[:, 0] = value
    return values


@pytest.mark.parametrize(
    "data",
    [
        *(
            tiff((RAMP * (high - low) + low).astype(kind))
            for kind, low, high in (
                ("f2", 0, 1),
                ("f4", 0, 1e-4),
                ("f4", -1, 1),
                ("f4", 0, 37.5),
                ("f4", -0.01, 1),
                ("f8", -9, -2),
                (">f4", 0, 255),
                ("i1", -128, 127),
                ("i2", -1000, 3000),
                ("i2", 0, 32767),
                ("i4", -(10**6), 10**6),
                ("u4", 0, 2**32 - 1),
                ("u2", 30_000, 31_000),
                (">u2", 0, 4095),
            )
        ),
        tiff(with_a_column_of(-9999, RAMP.astype("f4"))),
        tiff(with_a_column_of(np.nan, RAMP.astype("f4"))),
        tiff(with_a_column_of(-32768, (RAMP * 2000 - 1000).astype("i2"))),
        tiff((1 - RAMP).astype("f4"), photometric="miniswhite"),
        tiff((255 - RAMP * 255).astype("u1"), photometric="miniswhite"),
        tiff((RGB_RAMP * 1023).astype("u2"), compression="lzw", predictor=True),
        tiff((RGB_RAMP * 4095).astype("u2").transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        tiff(
            np.dstack([RGB_RAMP * 4095, RAMP * 0 + 65535]).astype("u2"), photometric="rgb", extrasamples=[2]
        ),
        tiff(
            np.stack([RAMP, 1 - RAMP]),
            bigtiff=True,
            tile=(16, 16),
            compression="zlib",
            photometric="minisblack",
        ),
        tiff(np.rot90(RAMP), extratags=[(274, "H", 1, 6)]),
        imagecodecs.png_encode((RGB_RAMP * 4095).astype("u2")),
        imagecodecs.png_encode(np.dstack([RGB_RAMP * 4095, RAMP * 0 + 4095]).astype("u2")),
        tiff(np.dstack([RGB_RAMP * 4095, RAMP * 900]).astype("u2")),
        b"P6 64 40 65535\n" + (RGB_RAMP * 4095).astype(">u2").tobytes(),
        imagecodecs.jpeg2k_encode((RGB_RAMP * 4095).astype("u2"), level=0),
        imagecodecs.jpeg2k_encode((RAMP * 2000 - 1000).astype("i2"), level=0, codecformat="j2k"),
        imagecodecs.avif_encode((RGB_RAMP * 1023).astype("u2"), level=100, bitspersample=10),
    ],
    ids=lambda data: str(len(data)),
)
def test_a_deep_ramp_runs_from_black_to_white(data):
    assert displayed_size(data) == decode_small(data, (9, 9), max_pixels=10**6)[1] == (64, 40)
    assert np.abs(np.asarray(decode_image(data), float) - 255 * RGB_RAMP).max() < 6


def test_a_hot_pixel_does_not_blacken_the_rest():
    values = (RAMP * 1000).astype("u2")
    values[0, -1] = 65535
    assert np.abs(np.asarray(decode_image(tiff(values)), float) - 255 * RGB_RAMP).max() < 6


def test_full_16_bit_colour_is_what_pillow_makes_of_it():
    values = np.random.default_rng(0).integers(2**16, size=(20, 30, 3), dtype="u2")
    for data in (tiff(values), imagecodecs.png_encode(values)):
        assert np.array_equal(decode_image(data), Image.open(io.BytesIO(data)))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (tiff(np.zeros((16, 16, 16), "u2"), volumetric=True, tile=(16, 16, 16)), "is a volume"),
        (tiff(np.zeros((90, 90, 3)), photometric="rgb"), "float64 pixels unpack to over"),
        (tiff(np.zeros((200, 200), "f4")), "200 x 200 is over"),
        (tiff(np.zeros((9, 9), "c8")), "complex64"),
        (bytes(128) + b"DICM", "seems to be DICOM; export"),
        (b"name,x,y\nbeak,1,2\n", "seems to be text; check the order"),
    ],
    ids=lambda value: repr(value)[:12],
)
def test_a_refused_image_is_told_why(data, cause):
    with pytest.raises(InputError, match=cause):
        decode_small(data, (9, 9), max_pixels=10_000)


def test_heic_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setattr(images, "_heic_plug_in", tuple)
    with pytest.raises(InputError, match="install the extra `heic`"):
        displayed_size(b"\0\0\0\x18ftypheic" + bytes(20))
