"""Tables in which something else looks like a point."""

import pytest

from certmatch import InputError
from tests.client.reading import POINTS, read

FLAT = ",".join(f"{x},{y}" for x, y in POINTS[:3])


def long_table(header, row):
    return "\n".join([header, *(row.format(i=i + 20, x=x, y=y) for i, (x, y) in enumerate(POINTS))])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("row,col,centroid_x,centroid_y", "{i},{i},{x},{y}"),
        ("row,column,pxl_row_in_fullres,pxl_col_in_fullres", "{i},{i},{y},{x}"),
        ("row,col,u,v", "{i},{i},{x},{y}"),
        ("x,y,imagerow,imagecol", "{i},{i},{y},{x}"),
        ("x,y,w,h,nose_x,nose_y", "{i},{i},90,80,{x},{y}"),
    ],
)
def test_two_pairs_of_columns_are_refused_by_name(header, row):
    with pytest.raises(InputError, match="the points could be in .* or in .*; keep one pair"):
        read(long_table(header, row))


@pytest.mark.parametrize("others", ["x_err,y_err,vx,vy", "BX,BY,Width,Height", "sigma_x,sigma_y,w,h"])
def test_errors_speeds_and_bounds_beside_x_and_y_are_no_rivals(others):
    assert read(long_table(f"x,y,{others}", "{x},{y},2.5,3.5,{i},7"))[0].keypoints == POINTS


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("face_x,face_y,face_w,face_h", "30,20,200,150"),
        ("DetectionX,DetectionY,DetectionWidth,DetectionHeight", "30,20,200,150"),
        ("gaze_0_x,gaze_0_y,gaze_angle_x,gaze_angle_y", "0.1,0.2,0.3,0.4"),
        ("velocity_x,velocity_y", "12,7"),
    ],
)
@pytest.mark.parametrize("names", ["x_0,y_0,x_1,y_1,x_2,y_2", "eye_x,eye_y,ear_x,ear_y,tip_x,tip_y"])
def test_a_box_or_a_vector_is_no_landmark(header, row, names):
    side, reading = read(f"{header},{names}\n{row},{FLAT}")
    assert side.keypoints == POINTS[:3]
    assert header.split(",")[1] in reading.notes[0]


def test_a_named_point_beside_numbered_ones_is_refused():
    with pytest.raises(InputError, match="has 'centre' beside numbered points"):
        read(f"centre_x,centre_y,x1,y1,x2,y2,x3,y3\n30,20,{FLAT}")


@pytest.mark.parametrize(
    ("above", "names", "missing"),
    [
        ("Landmarks of today,,", "p0 p1 p2", 0),
        ("p0,,", "p1 p2 p3", 1),
        ("Landmarks,,\n,,", "eye ear tip", 0),
        ("Landmarks of the first bird,,", "eye ear tip", 0),
        ("beak,NaN,NaN", "eye ear tip", 1),
    ],
)
def test_a_title_shifts_no_index(above, names, missing):
    rows = [f"{name},{x},{y}" for name, (x, y) in zip(names.split(), POINTS, strict=False)]
    assert read("\n".join([above, *rows]))[0].keypoints == [None] * missing + POINTS[:3]


@pytest.mark.parametrize(
    "names", [("beak", "eye", "ear"), ("left eye outer", "eye", "ear"), ("tip", "p1", "p2")]
)
def test_what_could_be_a_title_or_a_missing_point_is_refused(names):
    table = "{},,\n{},60,45\n{},220,75".format(*names)
    with pytest.raises(InputError, match="line 1 could be a title or a missing point"):
        read(table)
    assert read(table, format="table")[0].keypoints == [None, *POINTS[:2]]


@pytest.mark.parametrize("title", ["Landmarks (mm)", "Positions in micrometres", "World coordinates"])
def test_a_title_that_names_physical_units_needs_a_frame(title):
    with pytest.raises(InputError, match="may not be pixels"):
        read(long_table(f"{title}\nx,y", "{x},{y}"))


def test_objects_that_are_numbered_within_each_image_are_its_points():
    rows = [f"{image},{i},{x + image},{y}" for image in (0, 1) for i, (x, y) in enumerate(POINTS)]
    table = "\n".join(["ImageNumber,ObjectNumber,Location_Center_X,Location_Center_Y", *rows])
    assert read(table, object=0)[0].keypoints == POINTS


@pytest.mark.parametrize("second", ["x (mm),y (mm)", "y,x"])
def test_a_second_header_that_says_otherwise_is_refused(second):
    with pytest.raises(InputError, match="line 2"):
        read(long_table(f"x,y\n{second}", "{x},{y}"))


def test_a_place_that_is_named_like_a_vector_is_kept():
    named = dict(zip(("nose", "gaze target", "chin"), POINTS, strict=False))
    assert read(named | {"gaze": [0.1, -0.3]})[0].keypoints == POINTS[:3]


def test_a_named_point_with_a_size_is_refused():
    with pytest.raises(InputError, match="gives 'head' a size"):
        read("head_x,head_y,tail_x,tail_y,head_width,head_height\n60,45,220,75,30,20")
