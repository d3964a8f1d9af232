import io
import json

import numpy as np
import pytest
from scipy.io import savemat

from certmatch import InputError
from tests.helpers import read_keypoints

POINTS = [(10.5, 20.0), (30.0, 40.25), (5.0, 6.0)]


def saved(write, value):
    buffer = io.BytesIO()
    write(buffer, value)
    return buffer.getvalue()


def read(content, choice=None):
    return read_keypoints(content.encode() if isinstance(content, str) else content, choice)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(POINTS),
        json.dumps({"keypoints": POINTS}),
        json.dumps([{"X": x, "Y": y} for x, y in POINTS]),
        "10.5,20\n30,40.25\n5,6",
        "\ufeffx,y\r\n10.5,20\r\n\r\n30,40.25\r\n5,6\r\n,\r\n",
        "Y\tX\n20\t10.5\n40.25\t30\n6\t5\n",
        "  10.5   20\n  30 40.25\n  5    6\n",
        "Landmarks of photo 12\n\nX (px);Y (px)\n10,5;20\n30;40,25\n5;6\n",
        "10,5;20\n30;40,25\n5;6\n",
        "10,5 20\n30 40,25\n5 6\n",
        '"10,5","20"\n"30","40,25"\n"5","6"\n',
        ",x,y\n0,10.5,20\n1,30,40.25\n2,5,6\n",
        ",0,1\n0,10.5,20\n1,30,40.25\n2,5,6\n",
        '"x" "y"\n"1" 10.5 20\n"2" 30 40.25\n"3" 5 6\n',
        "1,10.5,20\n2,30,40.25\n3,5,6\n",
        "# x y\n1.05e+01 2.0e+01\n3.0e+01 4.025e+01\n5.0e+00 6.0e+00\n",
        "```csv\nx,y\n10.5,20\n30,40.25\n5,6\n```\n",
        "name,x,y\na,10.5,20\nb,30,40.25\nc,5,6\nTotal,45.5,66.25\n",
        "x [px] y [px] score\n10.5 20 0.9\n30 40.25 0.8\n5 6 0.7\n",
        "# x y score (0-1)\n10.5 20 0.9\n30 40.25 0.8\n5 6 0.7\n",
        "x,y,note\n10.5,20,good\n30,40.25,poor\n5,6,average\n",
        json.dumps({"X": [10.5, 30, 5], "Y": [20, 40.25, 6]}),
        "row,col\n20,10.5\n40.25,30\n6,5\n",
        saved(np.save, np.array(POINTS)),
        saved(np.save, np.array(POINTS, np.float32)[:, None]),
        saved(savemat, {"pts_coord": np.array(POINTS).T}),
    ],
    ids=lambda content: repr(content[:24]),
)
def test_the_usual_ways_of_saving_points(content):
    assert read(content).points == POINTS


@pytest.mark.parametrize(
    "content",
    [
        "name,x,y\nbeak,10.5,20\neye,,\ntail,5,6",
        "beak 10.5 20 2.0e+00\neye 0 0 0.0e+00\ntail 5 6 2.0e+00",
        "name,x,y,visible\nbeak,10.5,20,yes\neye,0,0,No\ntail,5,6,yes",
        "beak 10.5 20\neye nan nan\ntail 5 6",
        "x;y;Label;visibility\n10,5;20;beak;2\n0;0;eye;0\n5;6;tail;1",
        json.dumps({"beak": [10.5, 20], "eye": None, "tail": [5, 6]}),
        json.dumps(
            {
                "categories": [{"id": 1, "keypoints": ["beak", "eye", "tail"]}],
                "annotations": [{"category_id": 1, "keypoints": [10.5, 20, 2, 0, 0, 0, 5, 6, 1]}],
            }
        ),
    ],
)
def test_missing_points_keep_their_index_and_name(content):
    found = read(content)
    assert (found.points, found.labels) == ([POINTS[0], None, POINTS[2]], ["beak", "eye", "tail"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no line holds two numbers"),
        ("10,5,20,0\n30,0,40,25\n", "4 columns"),
        ("x,y\n10,5,20\n30,40,25\n", "more cells than the header"),
        ("x;y\n1,234;20\n5;6\n", "decimal or thousands"),
        ("x,y\n1,2\n3,4o\n", "line 3: '4o' is not a number"),
        ("#DIV/0!,2\n3,4\n5,6\n", "line 1: '#DIV/0!' is not a number"),
        ("# points in x y order\n1 2\n3 4\n", "more words than"),
        ("x,y,v\n1,2,maybe\n", "visibility 'maybe'"),
        ("x,y\n1,2\n3,\n", "only one of x and y"),
        ("u,w\n1,2\n3,4\n", "names no x and y"),
        ("image,x,y\na.jpg,1,2\nb.jpg,3,4\n", "holds 2 objects"),
        ("[[1, 2], [3", "not valid JSON"),
        ("[[1, 2, 3, 4]]", "point 0"),
        ("x,y\n1,2".encode("utf-16"), "UTF-8"),
        (saved(np.save, np.ones((17, 2, 3))), "not one object's points"),
        (saved(np.save, np.array([{}])), "cannot be read"),
        (saved(savemat, {"p": np.ones((3, 2))}).replace(b"\x09\0\0\0\x30", b"\0\0\0\0\x30"), "is damaged"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_what_is_ambiguous_or_broken_names_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize("cell", ["1,130.75", "1.130,75", "1\xa0130,75"])
def test_thousands_marks_that_leave_no_doubt(cell):
    assert read(f'x;y;name\n{cell};2;"two\nlines"').points == [(1130.75, 2)]


def test_several_objects_need_a_choice_and_labelme_agrees_with_coco(data):
    objects = []
    for name in ("DSC_0281.json", "coco_sample.json"):
        content = (data / "exports" / name).read_bytes()
        with pytest.raises(InputError, match="holds 2 objects; choose one") as refusal:
            read(content)
        choices = [
            int(entry.split(":")[0]) for entry in refusal.value.cause.split("`object`: ")[1].split("; ")
        ]
        objects.append(np.array(sorted(sorted(read(content, choice).points) for choice in choices)))
    assert objects[0].shape == (2, 3, 2)
    assert objects[0] == pytest.approx(objects[1], abs=1)


def test_a_mat_files_points_are_read_beside_a_large_variable():
    savemat(
        buffer := io.BytesIO(),
        {"image": np.zeros((900, 900)), "pts_coord": [[1, 2], [3, 4]]},
        do_compression=True,
    )
    assert read_keypoints(buffer.getvalue()).points == [(1, 3), (2, 4)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: (b"1," * 50 + b"1\n") * 20_000, "cells"),
        (lambda: b"[" + b"[]," * 10**6 + b"[]]", "lists and objects"),
        (lambda: b"[" * 20 + b"1, 2" + b"]" * 20, "nested deeper"),
        (lambda: b"[" + b"[[1,2]]," * 10**5 + b"[]]", "200000 lists and objects"),
        (lambda: b"LM=0\n" * 10**6, "20000 lines"),
        (lambda: b"<annotations>" + b"<a/>" * 10**6, "tags"),
        (lambda: b"[" + b"null," * 30_000 + b"null]", "30001 points"),
        (lambda: b'{"keypoints": [' + b"1," * 89_999 + b"1]}", "30000 points"),
    ],
)
def test_a_file_past_a_limit_is_refused_before_it_is_read(content, cause):
    with pytest.raises(InputError, match=cause):
        read_keypoints(content())
