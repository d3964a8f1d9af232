"""`certmatch apply` on points and polygons."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from scipy.interpolate import RegularGridInterpolator
from shapely.geometry import mapping, shape

from certmatch.cli import main
from certmatch.keypoints import read_objects
from tests.client.carrying import ROTATED, SHIFTED, result_with, saved

BENT = result_with()
POINTS = np.random.default_rng(0).uniform(0, 192, (500, 2))
RING = shapely.Point(96, 96).buffer(70).difference(shapely.box(60, 60, 130, 130))
SLIVER = shapely.Polygon([(10, 20), (181, 171), (181, 171.02), (130, 125.99), (50, 55.35), (10, 20.02)])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def apply(content, name, out, *flags, result=BENT):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return main(["apply", saved(result), name, "--out", out, *flags])


def written(name):
    return json.loads(Path(name).read_text())


def test_a_grid_is_bilinear_and_has_an_inverse_beyond_its_nodes_too():
    transform, steps = BENT.transform, np.arange(25) * 8
    expected = RegularGridInterpolator((steps, steps), np.array(transform.grid.points))(POINTS[:, ::-1])
    assert transform.apply(POINTS) == pytest.approx(expected)
    for points in POINTS, POINTS * 2 - 96, POINTS.reshape(5, 100, 2), POINTS[0], POINTS[:0]:
        assert transform.apply_inverse(transform.apply(points)) == pytest.approx(points, abs=1e-4)
    assert np.isnan([transform.apply([np.nan, 1]), transform.apply_inverse([np.nan, 1])]).all()


@pytest.mark.parametrize("is_collection", [True, False])
def test_qupaths_objects_bend_and_keep_all_else(is_collection):
    properties = {"classification": {"name": "Tumor", "color": [200, 0, 0]}, "measurements": {"bbox": 3}}
    outlines = [
        RING,
        SLIVER,
        shapely.LineString([(5, 5), (180, 90)]),
        shapely.MultiPoint(POINTS[:3]),
        shapely.Point(9, 9, 4),
    ]
    features = [
        {
            "type": "Feature",
            "id": str(i),
            "geometry": mapping(one) | {"plane": {"z": 2}},
            "properties": properties,
        }
        for i, one in enumerate(outlines)
    ]
    features[0] |= {"nucleusGeometry": mapping(shapely.box(30, 80, 40, 90)) | {"isEllipse": True}}
    document = {"type": "FeatureCollection", "features": features} if is_collection else features
    assert apply(document, "a.geojson", "b.geojson") == 0
    carried = written("b.geojson")["features"] if is_collection else written("b.geojson")
    for index, (before, after) in enumerate(zip(outlines, carried, strict=True)):
        assert (after["id"], after["properties"], after["geometry"]["plane"]) == (
            str(index),
            properties,
            {"z": 2},
        )
        outline = shape(after["geometry"])
        truth = shapely.transform(shapely.segmentize(before, 0.1), BENT.transform.apply)
        assert outline.geom_type == before.geom_type and outline.is_valid and outline.has_z == before.has_z
        assert shapely.hausdorff_distance(outline, truth) < 0.15
    assert not shapely.transform(SLIVER, BENT.transform.apply).is_valid  # as its corners alone would be
    nucleus = carried[0]["nucleusGeometry"]
    assert "isEllipse" not in nucleus and shape(nucleus).contains(
        shapely.Point(BENT.transform.apply([35, 85]))
    )

    assert main(["apply", "result.json", "b.geojson", "--out", "back.json", "--inverse"]) == 0
    back = written("back.json")["features"] if is_collection else written("back.json")
    assert shapely.hausdorff_distance(shape(back[0]["geometry"]), RING) < 0.15


def test_shapes_on_a_larger_copy_need_its_scale(capsys):
    square = mapping(shapely.box(400, 400, 800, 800))
    assert apply(square, "a.geojson", "b.geojson", result=result_with(SHIFTED)) == 1
    assert "--scale" in capsys.readouterr().err
    assert apply(square, "a.geojson", "b.geojson", "--scale", "10", result=result_with(SHIFTED)) == 0
    assert shape(written("b.geojson")).equals(shapely.box(600, 300, 1000, 700))


def test_labelmes_shapes_are_carried_at_the_size_that_the_file_states():
    kinds = {"rectangle": [[40, 40], [200, 120]], "circle": [[200, 200], [200, 260]], "point": [[30, 50]]}
    kinds |= {"polygon": [[20, 20], [300, 40], [150, 300]], "line": [[20, 20], [300, 300]]}
    shapes = [
        {"label": kind, "shape_type": kind, "points": at, "group_id": 4, "flags": {"x": True}}
        for kind, at in kinds.items()
    ]
    document = {
        "version": "5.4",
        "shapes": shapes,
        "imagePath": "a.png",
        "imageData": "AAAA",
        "imageWidth": 384,
        "imageHeight": 384,
    }
    assert apply(document, "a.json", "b.json", result=result_with(b=(200, 150))) == 0
    after = written("b.json")
    assert [after[name] for name in ("version", "imageData", "imageWidth", "imageHeight")] == [
        "5.4",
        None,
        400,
        300,
    ]
    assert [one["shape_type"] for one in after["shapes"]] == [
        "polygon",
        "polygon",
        "point",
        "polygon",
        "linestrip",
    ]
    assert all((one["group_id"], one["flags"]) == (4, {"x": True}) for one in after["shapes"])
    box, circle, point = (
        BENT.transform.apply_inverse(np.divide(one["points"], 2)) * 2 for one in after["shapes"][:3]
    )
    assert shapely.hausdorff_distance(shapely.Polygon(box), shapely.box(40, 40, 200, 120)) < 0.01
    assert np.linalg.norm(circle - 200, axis=1) == pytest.approx(60, abs=0.1) and point[0] == pytest.approx(
        [30, 50], abs=0.01
    )


@pytest.mark.parametrize("out", ["b.csv", "b.json", "b.npy"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "My points\n\nName;X;Y\n=nose;10,5;20\ntail;;\near;150;90\n"),
        ("a.json", '{"keypoints": [[10.5, 20], null, [150, 90]], "labels": ["=nose", "tail", "ear"]}'),
    ],
)
def test_a_keypoint_file_is_carried_and_reads_again(name, content, out):
    assert apply(content, name, out) == 0
    (found,) = read_objects(Path(out).read_bytes()).values()
    nose = "'=nose" if out == "b.csv" else "=nose"  # no formula
    assert found.points[1] is None and found.labels == (None if out == "b.npy" else [nose, "tail", "ear"])
    assert np.array(found.points[::2]) == pytest.approx(
        BENT.transform.apply([[10.5, 20], [150, 90]]), abs=1e-3
    )
    if out == "b.csv":
        rows = [*csv.DictReader(Path(out).read_text().splitlines())]
        assert [(row["label"], row["error_radius"]) for row in rows] == [
            ("'=nose", "0.105"),
            ("tail", ""),
            ("ear", "1.5"),
        ]


def coco(*images):
    return {
        "images": [{"id": i, "file_name": f"{i}.png", "width": 192, "height": 192} for i in {*images}],
        "categories": [{"id": 1, "name": "cell", "keypoints": ["p", "q"]}],
        "annotations": [
            {"id": n + 1, "image_id": i, "category_id": 1, "keypoints": [20 + n, 30, 2, 90, 80, 2]}
            for n, i in enumerate(images)
        ],
    }


@pytest.mark.parametrize("out", ["b.csv", "b.json"])
def test_every_object_on_the_image_is_carried_and_none_of_another(out, capsys):
    assert apply(coco(1, 1, 2), "a.json", out, result=result_with(SHIFTED)) == 1
    assert "choose one" in capsys.readouterr().err
    assert apply(coco(1, 1, 2), "a.json", out, "--image-name", "1.png", result=result_with(SHIFTED)) == 0
    assert [one.points for one in read_objects(Path(out).read_bytes()).values()] == [
        [(x, 20), (110, 70)] for x in (40, 41)
    ]


def test_what_cannot_be_done_is_told_and_an_untrusted_transform_exits_with_3(capsys):
    assert apply("x,y\n10,20\n30,40\n", "a.csv", "b.csv", result=result_with(ROTATED, trusted=False)) == 3
    assert "not trusted" in capsys.readouterr().err and Path("b.csv").exists()
    Path("job.json").write_text(json.dumps({"id": "j", "result": BENT.model_dump(mode="json")}))
    assert main(["apply", "job.json", "a.csv", "--out", "c.csv"]) == 0
    none = saved(BENT.model_copy(update={"transform": None}), "none.json")
    for words, cause in [
        ((none, "a.csv", "--out", "d.csv"), "has no transform"),
        (("a.csv", "job.json", "--out", "d.csv"), "is not a result"),
        (("job.json", "a.csv", "--out", "d.png"), "must end in .csv"),
        (("job.json", "a.csv", "--out", "a.csv"), "choose another name"),
    ]:
        assert main(["apply", *words]) == 1 and cause in capsys.readouterr().err


def test_a_shape_of_no_length_and_an_empty_list_pass_but_map_coordinates_do_not(capsys):
    assert apply({"type": "LineString", "coordinates": [[9, 9], [9, 9]]}, "a.geojson", "b.geojson") == 0
    assert written("b.geojson")["coordinates"] == pytest.approx(BENT.transform.apply([[9, 9]] * 2), abs=1e-3)
    assert apply([], "a.geojson", "b.geojson") == 0 and written("b.geojson") == []
    assert apply(mapping(RING) | {"crs": {"type": "name"}}, "a.geojson", "b.geojson") == 1
    assert "map coordinates" in capsys.readouterr().err
