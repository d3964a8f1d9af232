"""Small files in the shapes that real tools save. `cases/expected.json` has the right reading of each."""

import json
from pathlib import Path

import numpy as np
import pytest

from certmatch import InputError
from certmatch.images import decode_image, decode_small, displayed_size
from certmatch.sides import build_request
from tests.client.reading import as_array, read
from tests.helpers import POINTS_A, POINTS_B

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_bytes())
REFUSED = {
    "excel_unicode_text.txt": "UTF-16 text.*save it as CSV UTF-8",
    "excel_windows_1252.csv": "line 3 is not UTF-8 text; save it as UTF-8",
    "matlab_v73.mat": "save it with -v7",
    "index_and_x_only.csv": "has no y column",
    "grid_columns.csv": "could be in 'col, row' or in 'imagecol, imagerow'",
    "face_2d_and_3d.csv": "has both 'x_0' and 'X_0'",
    "elastix_point.txt": "says 'point 6'.*state the `frame`",
    "percent_beside_size.json": "original_width.*per cent.*state the `frame`",
}
# Where `expected.json` is silent, or allows names that fit no list.
LABELS = {
    "coco_more_names.json": None,
    "imagej_summarized.csv": [None] * 6,
    "trackmate.csv": [f"ID{number}" for number in range(40, 46)],
}
READ = [name for name, case in EXPECTED.items() if "points" in case and name not in REFUSED]
PICTURES = [name for name, case in EXPECTED.items() if "picture" in case]


def test_every_case_is_tested():
    assert {*READ, *REFUSED, *PICTURES, "blank.png", "tracks_and_frames.csv"} == EXPECTED.keys()


@pytest.mark.parametrize("name", READ)
def test_a_file_is_read_rightly(name):
    case = EXPECTED[name]
    if "objects" in case:
        with pytest.raises(InputError, match=r"holds 2 objects.*0: .*\(60, 45\); 1: .*\(70, 50\)"):
            read(CASES / name)
    for number, points in enumerate(case.get("objects", [case["points"]])):
        side = read(CASES / name, object=number if "objects" in case else None)[0]
        np.testing.assert_allclose(
            as_array(side.keypoints), as_array(points), rtol=0, atol=case.get("tolerance", 0)
        )
        assert side.labels == LABELS.get(name, case.get("labels"))
        assert side.box == (tuple(case["box"]) if "box" in case else None)


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_a_refusal_says_what_to_do(name, cause):
    assert EXPECTED[name]["may_refuse"] or "points" not in EXPECTED[name]
    with pytest.raises(InputError, match=cause):
        read(CASES / name)


def test_a_stated_frame_settles_per_cent():
    name = "percent_beside_size.json"
    np.testing.assert_allclose(read(CASES / name, frame="percent")[0].keypoints, EXPECTED[name]["points"])


def test_tracks_are_the_points_of_each_frame():
    with pytest.raises(InputError, match="holds 3 objects.*FRAME 0, 4 points"):
        read(CASES / "tracks_and_frames.csv")
    points = [(241.2, 85.8), (178.2, 152.2), (97.5, 173.0), (202.4, 122.6)]
    assert read(CASES / "tracks_and_frames.csv", object=1)[0].keypoints == points


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_is_a_ramp_from_black_to_white(name):
    data = (CASES / name).read_bytes()
    grey = np.asarray(decode_image(data).convert("L"), dtype=float)
    assert displayed_size(data) == decode_small(data, (9, 9), max_pixels=10**6)[1] == (64, 16)
    assert np.abs(grey - np.linspace(0, 255, 64)).max() < 10


def test_a_flat_picture_gets_a_notice(engine):
    blank = CASES / "blank.png"
    notices = engine.run(build_request(blank, POINTS_A, blank, POINTS_B, samples=0)).notices
    assert [(one.code, one.field) for one in notices[:2]] == [("blank_image", f"{key}.image") for key in "ab"]
