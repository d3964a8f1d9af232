"""Each tool's own format: written and read back, and in its less usual shapes."""

import json
import random

import numpy as np
import pytest

from certmatch import InputError
from certmatch.keypoints.formats import FORMATS
from tests.client.reading import POINTS, SECOND, WITHOUT_THE_THIRD, as_array, read
from tests.client.writers import (
    BOX,
    HEIGHT,
    HOLD_NO_MISSING,
    HOLD_ONE,
    NAME_IMAGES,
    NAME_POINTS,
    WIDTH,
    WRITERS,
    flat,
    lines,
    name,
    saved,
    written,
)

NORMALISED = [(x / WIDTH, y / HEIGHT) for x, y in POINTS]


def random_objects(draw, format):
    count, digits = draw.randint(4, 20), draw.choice((0, 1, 3, 9))

    def point(index):
        if index > 3 and format not in HOLD_NO_MISSING and draw.random() < 0.2:
            return None
        return round(draw.uniform(25, WIDTH - 25), digits), round(draw.uniform(25, HEIGHT - 25), digits)

    return [[*map(point, range(count))] for _ in range(1 if format in HOLD_ONE else draw.randint(1, 3))]


def test_every_format_has_a_writer():
    assert WRITERS.keys() == FORMATS.keys()


@pytest.mark.parametrize("format", WRITERS)
def test_points_that_are_written_are_read_back(format):
    draw = random.Random(format)
    for _ in range(15):
        content = written(format, objects := random_objects(draw, format))
        number, stated = (
            draw.randrange(len(objects)),
            format if format.startswith("yolo_") else draw.choice((None, format)),
        )
        choice = {"image_name": f"{number}.png"} if format in NAME_IMAGES else {"object": number}
        side, reading = read(content, format=stated, **choice)
        np.testing.assert_allclose(as_array(side.keypoints), as_array(objects[number]), rtol=0, atol=1e-8)
        assert (reading.format, reading.warnings) == (format, [])
        assert format not in NAME_POINTS or side.labels == [*map(name, range(len(objects[0])))]
        if len(objects) > 1:
            with pytest.raises(InputError, match=f"holds {len(objects)} objects"):
                read(content, format=stated)


def yolo_line(*values):
    return lines([[0, 0.475, 0.475, 0.8, 0.7, *values]], " ")


def studio_region(x, y, **more):
    return {"x": x / 4, "y": y / 3, "original_width": WIDTH, "original_height": HEIGHT} | more


@pytest.mark.parametrize(
    ("format", "content", "expected"),
    [
        ("yolo", yolo_line(*flat(NORMALISED)), POINTS),
        ("yolo", yolo_line(*flat(NORMALISED, [0.97])), POINTS),
        ("yolo", yolo_line(*flat(NORMALISED, [0.97]), 0.88), POINTS),
        ("yolo", yolo_line(*flat(NORMALISED, [0.97]), 0.88, 3), POINTS),
        (
            "yolo",
            yolo_line(*flat([*NORMALISED[:2], None, *NORMALISED[3:]], [0.97], [0, 0, 0.2])),
            WITHOUT_THE_THIRD,
        ),
        (
            "json",
            [
                {
                    "name": "bird",
                    "box": {"x1": 8, "y1": 6, "x2": 392, "y2": 294},
                    "keypoints": {
                        "x": [x for x, _ in POINTS],
                        "y": [y for _, y in POINTS],
                        "visible": [0.9, 0.9, 0, 0.9, 0.9, 0.9],
                    },
                }
            ],
            WITHOUT_THE_THIRD,
        ),
        (
            "openpose",
            {
                "people": [
                    {
                        "pose_keypoints_2d": flat(POINTS[:4], [0.8]),
                        "face_keypoints_2d": flat(POINTS[4:], [0.8]),
                    }
                ]
            },
            POINTS,
        ),
        (
            "openpose",
            [
                {
                    "people": [{"pose_keypoints_2d": flat(NORMALISED, [1])}],
                    "canvas_width": 512,
                    "canvas_height": 384,
                }
            ],
            POINTS,
        ),
        (
            "mmpose",
            {
                "predictions": [
                    [{"keypoints": [*POINTS[:2], (410, 9), *POINTS[3:]], "keypoint_scores": [1.02] * 6}]
                ]
            },
            WITHOUT_THE_THIRD,
        ),
        (
            "label_studio",
            [{"img": "a.png", "kp": [studio_region(*one, width=1, keypointlabels=["p"]) for one in POINTS]}],
            POINTS,
        ),
        (
            "label_studio",
            {
                "annotations": [
                    {"was_cancelled": True, "result": [studio_region(9, 9)]},
                    {"result": [studio_region(*one) for one in POINTS]},
                ]
            },
            POINTS,
        ),
        (
            "cvat",
            "<annotations><image>"
            + "".join(f'<points label="p" points="{x},{y}"/>' for x, y in POINTS)
            + "</image></annotations>",
            POINTS,
        ),
        (
            "cvat",
            '<annotations><track label="p">'
            + "".join(
                f'<points frame="{n}" outside="{n}" points="{lines(POINTS).strip().replace(chr(10), ";")}"/>'
                for n in range(2)
            )
            + "</track></annotations>",
            POINTS,
        ),
        (
            "deeplabcut",
            lines(
                [
                    ["scorer", *["net"] * 18],
                    ["individuals", *["m1"] * 18],
                    ["bodyparts", *(name(i // 3) for i in range(18))],
                    ["coords", *["x", "y", "likelihood"] * 6],
                    [0, *flat(WITHOUT_THE_THIRD, [0.9], [7, 7, 0])],
                ]
            ),
            WITHOUT_THE_THIRD,
        ),
        (
            "wide",
            lines(
                [
                    [
                        "track",
                        "frame_idx",
                        "instance.score",
                        *(f"{name(i)}.{one}" for i in range(6) for one in ("x", "y", "score")),
                    ],
                    ["t", 0, 0.9, *flat(WITHOUT_THE_THIRD, [0.9], ["", "", ""])],
                ]
            ),
            WITHOUT_THE_THIRD,
        ),
        ("wide", lines([["bird.jpg", *flat(POINTS)]]), POINTS),
        ("wide", lines([["", *range(12)], ["bird.jpg", *flat(POINTS)]]), POINTS),
        ("wide", lines([["bird.jpg", *flat(WITHOUT_THE_THIRD, [2], [0, 0, 0])]]), WITHOUT_THE_THIRD),
        (
            "wide",
            lines(
                [["id", *(f"{axis}{i}" for axis in "xy" for i in range(6))], [7, *np.transpose(POINTS).flat]]
            ),
            POINTS,
        ),
        (
            "tps",
            "lm=6\r\n" + "".join(f"{x},50 {HEIGHT - y},00\r\n" for x, y in POINTS),
            [(x + 0.5, y) for x, y in POINTS],
        ),
        ("npz", saved(np.savez, x=np.array(POINTS)[:, 0], y=np.array(POINTS)[:, 1]), POINTS),
        ("npz", saved(np.savez, np.array(POINTS)), POINTS),
        (
            "npz",
            saved(np.savez, keypoints=[POINTS], scores=[[1, 1, 0, 1, 1, 1]], image_size=[WIDTH, HEIGHT]),
            WITHOUT_THE_THIRD,
        ),
        ("npy", saved(np.save, np.array(POINTS, [("x", "f4"), ("y", "f4")])), POINTS),
    ],
    ids=lambda value: repr(value)[:14],
)
def test_the_other_shapes_of_a_format(format, content, expected):
    side, reading = read(content)
    assert (reading.format, side.keypoints) == (format, expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0 0.5 0.5 0.2 0.2\n1 0.4 0.4 0.1 0.1\n", "YOLO boxes"),
        ("0 0.5 0.4 0.55 0.45 0.6 0.5 0.55 0.55 0.5 0.6 0.45 0.5\n", "may be outlines"),
        ([{"x": x - 0.5, "y": y - 0.5, "z": 0.1} for x, y in NORMALISED], "world landmarks"),
        ("LM3=2\n1 2 3\n4 5 6\n", "3D landmarks"),
        ("LM=3\n10 20\n30 40\nID=0\n", "announces 3 points, and 2 follow"),
        ("version: 1\nn_points: 2\n{\n1 2 3\n4 5 6\n}\n", "line 4 holds more than x and y"),
        ({"annotations": [{"result": [studio_region(9, 9, image_rotation=90)]}]}, "rotated in Label Studio"),
        ("<annotation><object/></annotation>", "not CVAT's"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "not CVAT's"),
        (
            '<annotations><image width="800" height="600"><points points="5,5;9,9"/></image></annotations>',
            "800 x 600",
        ),
        (saved(np.savez, keypoints0=POINTS, keypoints1=SECOND, matches=range(6)), "0: keypoints0, 6 points"),
        (saved(np.savez, one=POINTS, other=SECOND), "name the points' array"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5 file.*export it as CSV"),
        (b"PK\x03\x04\0\0[Content_Types].xml", "a workbook; save the points as CSV"),
        *((str(one), "as Python prints them") for one in (POINTS, POINTS[0], np.array(POINTS))),
        ({"type": "FeatureCollection", "features": []}, "GeoJSON"),
        (b"\x80\x04\x95\0", "pickle"),
        (b"\x89PNG\r\n", "an image; check the order"),
        (b"\x01\0\x02\xfe", "binary file"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_refusal_says_what_the_file_seems_to_be(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_with_no_points_is_refused_whatever_format_is_stated(format):
    for content in ("", "# 1, 2, 3\n", "# 1, 2, 3\nbird\n", "bird,\n", "x,y\n", "7\n", "[]", "{}", "<a/>"):
        with pytest.raises(InputError):
            read(content, format=format)


def test_a_stated_format_is_the_only_one_tried():
    with pytest.raises(InputError, match="this is no tps file"):
        read(lines(POINTS), format="TPS")
    with pytest.raises(InputError, match="no format is named 'voc'; there are bigwarp, certmatch, coco"):
        read(lines(POINTS), format="voc")


def test_a_rectangle_and_a_parent_make_label_studios_objects():
    regions = [studio_region(8, 6, width=96, height=96, id="r")]
    regions += [studio_region(*one, parentID="r") for one in POINTS] + [studio_region(2, 2, parentID="s")]
    side, _ = read(json.dumps([{"annotations": [{"result": regions}]}]), object=0)
    assert (side.keypoints, side.box) == (POINTS, BOX)


def test_another_images_name_is_a_warning_unless_the_file_has_this_image_too():
    one, two = (written("deeplabcut", objects) for objects in ([POINTS], [POINTS, SECOND]))
    assert "labelled on 'labeled-data/clip/0.png'" in read(one, image_name="bird.png")[1].warnings[0]
    assert read(two, image_name="bird.png", object=1)[0].keypoints == SECOND
    with pytest.raises(InputError, match="this image has 0"):
        read(two, image_name="0.png", object=1)
