"""The kinds of file that could pass for other points than they hold, and their harmless neighbours."""

import numpy as np
import pytest

from certmatch import InputError
from certmatch.checks import check_side
from certmatch.request import Side
from certmatch.sides import build_request
from tests.client.reading import IMAGE, POINTS, SECOND, WITHOUT_THE_THIRD, read
from tests.client.writers import HEIGHT, SIZE, WIDTH, lines, name, saved

NAMES, (XS, YS) = [*map(name, range(6))], zip(*POINTS, strict=True)
FLAGS, SCORES = [1, 1, 0, 1, 1, 1], [0.9, 0.8, 0, 0.9, 0.7, 0.9]
LOGITS = [9, 8, -0.5, 0, 3, 4]
ZEROED = [one or (0, 0) for one in WITHOUT_THE_THIRD]
BOTH, FRAMES = POINTS + SECOND, [1] * 6 + [2] * 6
UNLIKE = POINTS + SECOND[::-1]


def short(value):
    return repr(value)[:40]


def table(header, *columns):
    """A column of points fills two."""
    rows = ([part for cell in row for part in np.ravel(cell).tolist()] for row in zip(*columns, strict=True))
    return f"{header}\n" * bool(header) + lines(rows)


@pytest.mark.parametrize(
    "content",
    [
        *(table(f"x,y,{heading}", POINTS, FLAGS) for heading in ("valid", "Detected", "vis", "is_visible")),
        *(table(f"x,y,{heading}", POINTS, SCORES) for heading in ("score", "Likelihood", "det_conf")),
        table("x,y,missing", POINTS, [not flag for flag in FLAGS]),
        table("x,y,visible,score", POINTS, [2] * 6, SCORES),
        table("x,y,score", POINTS, [0.9, 0.8, -0.02, 0.9, 0.7, 0.9]),
        table("x,y,score", ZEROED, [0.9, 0.8, 0.3, 0.9, 0.7, 0.9]),
        table("", ZEROED, SCORES),
        table("", [one or (-1, -1) for one in WITHOUT_THE_THIRD]),
        [[*one, score] for one, score in zip(POINTS, SCORES, strict=True)],
        [ZEROED],
        [{"x": x, "y": y, "confidence": score} for x, y, score in zip(XS, YS, SCORES, strict=True)],
        {"keypoints": POINTS, "visibility": FLAGS},
        {"keypoints": POINTS, "keypoints_visible": FLAGS},
        {"points": POINTS, "scores": SCORES, "width": WIDTH, "height": HEIGHT},
        {"x": XS, "y": YS, "valid": [*map(bool, FLAGS)]},
        {label: [x, y, score] for label, x, y, score in zip(NAMES, XS, YS, SCORES, strict=True)},
        {"keypoints": dict(zip(NAMES, POINTS, strict=True)), "scores": dict(zip(NAMES, SCORES, strict=True))},
        saved(np.save, np.c_[POINTS, SCORES]),
        table("x,y,visibility", POINTS, ["visible" if flag else "hidden" for flag in FLAGS]),
        *(
            lines([[f"p{i}_{one}" for i in range(6) for one in ("x", "y", flag)], np.c_[POINTS, SCORES].flat])
            for flag in ("prob", "c")
        ),
    ],
    ids=short,
)
def test_an_undetected_point_is_missing_and_the_reading_says_so(content):
    side, reading = read(content)
    assert side.keypoints == WITHOUT_THE_THIRD
    assert any(note.startswith("point 2 was taken as missing") for note in reading.notes)


def test_the_origin_is_missing_if_it_repeats_doubted_if_alone_and_a_point_on_a_grid():
    assert read([*POINTS, (0, 0), (0, 0)])[0].keypoints == [*POINTS, None, None]
    assert build_request(IMAGE, np.array([ZEROED]), IMAGE).a.keypoints == WITHOUT_THE_THIRD
    assert "points 2 lie at (0, 0)" in check_side(read(ZEROED)[0], SIZE, "a").notices[0].message
    assert "the image's size" in check_side(read(table("", [SIZE, *POINTS]))[0], SIZE, "a").notices[0].message
    corners = [(0, 0), (WIDTH, 0), SIZE, (0, HEIGHT)]
    assert (read(corners)[0].keypoints, check_side(Side(keypoints=corners), SIZE, "a").notices) == (
        corners,
        [],
    )


@pytest.mark.parametrize(
    "content",
    [
        *(
            table(f"{heading},x,y", FRAMES, UNLIKE)
            for heading in ("Slice", "frame_idx", "specimen", "Track ID")
        ),
        *(table(f"{heading},x,y", FRAMES, BOTH) for heading in ("t", "z", "fish", "id")),
        table("video,frame,x,y", ["v"] * 12, FRAMES, BOTH),
        table("session,part,x,y", FRAMES, NAMES * 2, UNLIKE),
        table("specimen,x,y", ["one", *[""] * 5, "two", *[""] * 5], UNLIKE),
        table("name,x,y", [f"fish{n}" for n in FRAMES], BOTH),
        table("", [f"{n}.png" for n in FRAMES], NAMES * 2, UNLIKE),
        table("slice,row,col", FRAMES, [one[::-1] for one in BOTH]),
        [{"t": n, "x": x, "y": y} for n, (x, y) in zip(FRAMES, BOTH, strict=True)],
        {"frame": FRAMES, "x": XS * 2, "y": YS * 2},
        {"first": POINTS, "second": SECOND},
        [{"frame": 0, "points": POINTS}, {"frame": 1, "points": SECOND}],
        [POINTS, SECOND],
        table("x1,y1,x2,y2", POINTS, SECOND),
        {
            "predictions": [
                {
                    "x": 190,
                    "y": 140,
                    "width": 320,
                    "height": 220,
                    "keypoints": [{"x": x, "y": y} for x, y in one],
                }
                for one in (POINTS, SECOND)
            ]
        },
    ],
    ids=short,
)
def test_several_frames_are_several_objects(content):
    with pytest.raises(InputError, match="holds 2 objects"):
        read(content)
    assert read(content, object=0)[0].keypoints == POINTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table("batch,x,y", FRAMES, UNLIKE), "the column 'batch' may tell several objects apart"),
        (table("name,x,y", NAMES * 2, UNLIKE), "begin again at point 6"),
        (table("n,x,y", [*range(6)] * 2, UNLIKE), "the column 'n'"),
        (table("name,x,y", ["Ann"] * 6 + ["Bo"] * 6, BOTH), "the column 'name' may tell several"),
        (table("class,x,y", ["cat"] * 6 + ["dog"] * 6, BOTH), "the column 'class' may tell several"),
        (table("track_id,x,y", range(6), POINTS), "each row has its own 'track_id'"),
        (table("x,y,status", POINTS, ["ok" if flag else "missing" for flag in FLAGS]), "the column 'status'"),
        (table("x,y,p", POINTS, SCORES), "the column 'p' may say which points are missing"),
        (table("x,y,ok", POINTS, FLAGS), "the column 'ok' may say which points are missing"),
        (table("", POINTS) + "\n" + table("", SECOND), "line 7 seems to begin another frame"),
        (table("x,y", POINTS) + table("x,y", SECOND), "line 8 seems to begin another frame"),
        (table("# frame 1", POINTS) + table("# frame 2", SECOND[:4]), "line 8 seems to begin another frame"),
        (table("", range(1, 7), YS), "counts the rows"),
        ([*zip(range(6), YS, strict=True)], "counts the rows"),
        (
            {
                "shapes": [
                    {"shape_type": "point", "label": n, "points": [p]}
                    for n, p in zip(NAMES * 2, BOTH, strict=True)
                ]
            },
            "begin again",
        ),
    ],
    ids=short,
)
def test_what_may_be_several_objects_is_refused_until_the_format_is_stated(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)
    format = "table" if isinstance(content, str) else "json" if isinstance(content, list) else "labelme"
    assert None not in read(content, format=format)[0].keypoints


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table("", BOTH, FRAMES), "3 columns of numbers"),
        (table("", FRAMES, BOTH), "3 columns of numbers"),
        (saved(np.save, np.c_[FRAMES, BOTH]), "third column"),
        (table("id,x,note", range(6), XS, NAMES), "no y column"),
        ({"x": XS}, "no y column"),
        (table("Row,X", range(1, 7), XS), "'Row' seems to count"),
        (table("row,col,u,w", [0, 0, 0, 1, 1, 1], [0, 1, 2] * 2, POINTS), "'col' seems to count"),
        (table("x,y,unit", POINTS, ["mm"] * 6), "says 'unit: mm'"),
        (table("x,y\nmm,mm", POINTS), "says 'x mm, y mm'"),
        (table("centroid_x_um,centroid_y_um", POINTS), "says 'x um, y um'"),
        *(
            (table(header, range(6), POINTS), "names no x and y")
            for header in (
                "centroid-0,centroid-1,centroid-2",
                "id,world_x,world_y",
                "id,cx,v",
                "nose_x,cx,cy",
            )
        ),
        ({"axes": ["y", "x"], "points": POINTS}, "says .axes"),
        ({"joints": POINTS, "scale": 2.5}, "if 'joints' lists the points"),
        ({"x": XS, "y": YS[:5]}, "'y' does not hold one entry for each"),
        ({"keypoints": POINTS, "scores": SCORES[:4]}, "'scores' does not hold one entry for each"),
        ({"keypoints": POINTS, "width": HEIGHT, "height": WIDTH}, "labelled on a 300 x 400 image"),
        ({"keypoints": POINTS, "width": 800, "height": 600}, "labelled on a 800 x 600 image"),
        ({"0": dict(enumerate(XS)), "1": dict(enumerate(YS))}, "holds no list of"),
        ('{"eye": [50, 60], "eye": [70, 60], "nose": [60, 90]}', "'eye' stands twice"),
        (table("name,x,y", ["a", "mean", "b"], POINTS[:3]), "line 3, 'mean', looks like a summary"),
        (table("n,x,y", range(6), POINTS) + ",180,140\n", "line 8 is the sum or the mean"),
        (table("X,Y", [*POINTS, (180, 140), (120.665, 75.697), (40, 45), (340, 240)]), "from line 8 on"),
        (table("x (mm),y (mm)", POINTS), "says 'x .mm., y .mm.'.*state the `frame`"),
        ("# origin: bottom left\n" + table("x,y", POINTS), "says 'origin: bottom'"),
        ({"units": "percent", "points": [(15, 15), (55, 25)]}, "says 'percent'"),
        ("id,x1,y1,x2,y2,x3,y3,x4,y4,x5,y5\n0,0.5,0.5,0.9,0.9,0.2,0.2,0.8,0.8,0.2,0.8\n", "normalised"),
        ([(0.15, 0.15), (0.55, 0.25), (0.1, 1.02)], "normalised"),
        ([(0.15, 0.15), (0.55, 0.25), (-0.02, 0.9)], "normalised"),
        (table("x,y", [(x, -y) for x, y in POINTS]), "y may run upwards"),
    ],
    ids=short,
)
def test_what_cannot_be_accounted_for_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        table("name,x,y", NAMES, POINTS) + "Mean,180,140\nStd Dev,116.6,75.7\nmin,40,45\nmax,340,240\n",
        table(",x,y", range(6), POINTS) + "min,40,45\nmax,340,240\n",
        "name,x,y\nAverage:,180,140\n" + table("", NAMES, POINTS),
        table("name,x,y", ["image_size", *NAMES], [SIZE, *POINTS]),
        {"shape": [HEIGHT, WIDTH, 3], "version": 2, "bbox": [1, 2, 3, 4]}
        | dict(zip(NAMES, POINTS, strict=True)),
        {"columns": ["x", "y"], "index": [*range(6)], "data": POINTS},
        {"schema": {"fields": []}, "data": [{"index": i, "x": x, "y": y} for i, (x, y) in enumerate(POINTS)]},
        dict(enumerate({"x": x, "y": y} for x, y in POINTS)),
        [[one] for one in POINTS],
        table("x (%),y (%)", [(x / 4, y / 3) for x, y in POINTS]),
        table("x_norm,y_norm", [(x / WIDTH, y / HEIGHT) for x, y in POINTS]),
        table("x (%),y (%),x,y", [(1, 1)] * 6, POINTS),
        *(
            table(f"id,{pair}", range(6), POINTS)
            for pair in ("cx,cy", "U,V", "px,py", "x_center,y_center", "xcentroid,ycentroid", "kpt_x,kpt_y")
        ),
        table("ImageNumber,Location_Center_X,Location_Center_Y", [1] * 6, POINTS),
        table("label,centroid-0,centroid-1", range(6), YS, XS),
        table("x_center (%),y_center (%)", [(x / 4, y / 3) for x, y in POINTS]),
        table("cx,cy,x,y", [(200, 150)] * 6, POINTS),
        [{"cx": x, "cy": y} for x, y in POINTS],
        table("name,x,y\n,[px],[px]", NAMES, POINTS),
        "| x | y |\n|---|---:|\n" + "".join(f"| {x} | {y} |\n" for x, y in POINTS),
        lines([[f"p{i}_{one}" for i in range(6) for one in ("x", "y", "score")], np.c_[POINTS, LOGITS].flat]),
        # None of these holds a second object, a flag or a summary.
        table("name,x,y", ["min", "max", "n", "se", "left", "right"], POINTS),
        table("name,x,y", ["eye", "eye", "eye", "jaw", "jaw", "jaw"], POINTS),
        table("name,x,y", ["left", "right"] * 3, POINTS),
        table("name,region,x,y", NAMES, ["head"] * 3 + ["body"] * 3, POINTS),
        table("x,y,size,octave,class_id", POINTS, [3, 3, 3, 9, 9, 9], [0, 0, 0, 1, 1, 1], [-1] * 6),
        table("x,y,z,time", POINTS, [4, 9, 2, 7, 1, 5], range(100, 106)),
        table("x,y,occluded", POINTS, FLAGS),
        table("x,y,error,score", POINTS, SCORES, LOGITS),
        table("x,y,u,v", POINTS, [1.5, 2, 3, 4, 5, 6], [0, -2, 3, 1, 0, 4]),
        table("name,side,x,y", NAMES[:3] * 2, "LLLRRR", POINTS),
        table("group,x,y", ["jaw"] * 4 + ["eye"] * 2, POINTS),
        dict(zip(["beak", "crop", "scale", "box", "tail", "foot"], POINTS, strict=True)),
        [[label, *one] for label, one in zip(NAMES, POINTS, strict=True)],
        {"keypoints": [POINTS], "labels": [1]},
        {"shapes": [{"shape_type": "points", "label": "bird", "points": POINTS}]},
        table("", POINTS, [2, 2, 2, 1, 1, 1]),
        table("x,y", POINTS[:3]) + "\n\n" + table("", POINTS[3:]),
        {"keypoints": POINTS, "skeleton": [[0, 1]] * 6, "bbox": [0, 0, 9, 9], "score": 0.9},
    ],
    ids=short,
)
def test_what_is_no_point_is_left_out_and_no_point_is(content):
    assert read(content)[0].keypoints == POINTS


@pytest.mark.parametrize(
    ("frame", "written"),
    [
        ("normalized", lambda x, y: (x / WIDTH, y / HEIGHT)),
        ("percent", lambda x, y: (x / 4, y / 3)),
        ("y-up", lambda x, y: (x, HEIGHT - y)),
        ("row_column", lambda x, y: (y, x)),
        ("one_based", lambda x, y: (x + 0.5, y + 0.5)),
        ("pixel_centres", lambda x, y: (x - 0.5, y - 0.5)),
        ("normalised, y_up, row_column", lambda x, y: (1 - y / HEIGHT, x / WIDTH)),
    ],
)
def test_a_stated_frame_converts_the_points_and_the_files_box(frame, written):
    document = {"points": [written(*one) for one in POINTS], "box": [*written(20, 30), *written(380, 270)]}
    side, reading = read(document, frame=frame)
    assert (side.keypoints, side.box, len(reading.notes)) == (
        POINTS,
        (20, 30, 380, 270),
        frame.count(",") + 1,
    )
    assert build_request(IMAGE, np.array(document["points"]), IMAGE, a={"frame": frame}).a.keypoints == POINTS


def test_points_that_may_be_per_cent_get_a_warning_until_the_frame_is_stated():
    content = table("x,y", [(x / 4, y / 3) for x, y in POINTS])
    assert "per cent" in read(content)[1].warnings[0]
    assert read(content, frame="pixels")[1].warnings == []
    with pytest.raises(InputError, match="a.frame: a frame is one of"):
        read(content, frame="percent,normalised")


def test_an_axis_that_never_changes_gets_a_warning():
    stack_without_columns = table("index,axis-0,axis-1", range(6), [4] * 6, YS)
    assert "the same x or the same y" in read(stack_without_columns)[1].warnings[0]
