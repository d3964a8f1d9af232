"""Each writes objects as its tool does. An object is a list of (x, y) or None, on an image of SIZE."""

import io
import json

import numpy as np
from scipy.io import savemat

SIZE = WIDTH, HEIGHT = 400, 300
BOX = (8, 6, 392, 294)


def name(index):
    return "abcdefghijklmnopqrstuvwxyz"[index] + "part"


def flat(points, present=(), absent=()):
    return [value for one in points for value in ((*one, *present) if one else absent)]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def saved(write, *values, **named):
    write(buffer := io.BytesIO(), *values, **named)
    return buffer.getvalue()


def scored(points):
    return [[*one, 0.9] if one else [0, 0, 0] for one in points]


def table(objects):
    rows = [
        [n, name(i), *(one or ("", ""))] for n, points in enumerate(objects) for i, one in enumerate(points)
    ]
    return lines([["frame", "part", "x", "y"], *rows])


def wide(objects):
    header = ["image", *(f"{name(i)}_{axis}" for i in range(len(objects[0])) for axis in "xy")]
    return lines([header, *([f"{n}.png", *flat(one, absent=("NA", "NA"))] for n, one in enumerate(objects))])


def records(objects):
    return json.dumps(
        [
            {"frame": n, "name": name(i), "x": x, "y": y, "score": score}
            for n, points in enumerate(objects)
            for i, (x, y, score) in enumerate(scored(points))
        ]
    )


def coco(objects):
    annotations = [{"id": n, "keypoints": flat(one, [2], [0, 0, 0])} for n, one in enumerate(objects)]
    return json.dumps({"annotations": annotations})


def labelme(objects):
    shapes = [
        {"shape_type": "point", "label": name(i), "points": [one], "group_id": n}
        for n, points in enumerate(objects)
        for i, one in enumerate(points)
    ]
    return json.dumps({"shapes": shapes, "imageWidth": WIDTH, "imageHeight": HEIGHT})


def label_studio(objects):
    def region(i, x, y):
        value = {"x": 100 * x / WIDTH, "y": 100 * y / HEIGHT, "width": 0.3, "keypointlabels": [name(i)]}
        return {"id": f"r{i}", "original_width": WIDTH, "original_height": HEIGHT, "value": value}

    return json.dumps(
        [
            {
                "data": {"img": f"/data/upload/3/0a1b2c3d-{n}.png"},
                "annotations": [{"result": [region(i, *one) for i, one in enumerate(points)]}],
            }
            for n, points in enumerate(objects)
        ]
    )


def via(objects):
    def regions(points):
        return [{"shape_attributes": {"name": "point", "cx": x, "cy": y}} for x, y in points]

    return json.dumps({n: {"filename": f"{n}.png", "regions": regions(one)} for n, one in enumerate(objects)})


def cvat(objects):
    def part(i, one):
        return '<points label="{}" outside="{:d}" points="{},{}"/>\n'.format(
            name(i), not one, *(one or (5, 5))
        )

    images = (
        f'<image name="{n}.png" width="{WIDTH}" height="{HEIGHT}">\n<skeleton label="bird">\n'
        + "".join(map(part, range(len(points)), points))
        + "</skeleton>\n</image>\n"
        for n, points in enumerate(objects)
    )
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n{"".join(images)}</annotations>\n'


def openpose(objects):
    return json.dumps({"people": [{"pose_keypoints_2d": flat(one, [0.8], [0, 0, 0])} for one in objects]})


def mmpose(objects):
    instances = [
        {"keypoints": [one[:2] for one in marks], "keypoint_scores": [one[2] for one in marks], "bbox": [BOX]}
        for marks in map(scored, objects)
    ]
    return json.dumps({"meta_info": {}, "instance_info": [{"frame_id": 1, "instances": instances}]})


def mediapipe(objects):
    def landmark(x, y):
        return {"x": x / WIDTH, "y": y / HEIGHT, "z": 0.1, "visibility": 0.0}

    return json.dumps(
        {"hand_landmarks": [[landmark(*(one or (90, 420))) for one in hand] for hand in objects]}
    )


def yolo(objects, present=(2,), absent=(0, 0, 0)):
    normalised = ([one and (one[0] / WIDTH, one[1] / HEIGHT) for one in points] for points in objects)
    return lines(([0, 0.5, 0.5, 0.96, 0.96, *flat(one, present, absent)] for one in normalised), " ")


def deeplabcut(objects):
    count = len(objects[0])
    header = [
        ["scorer", "", "", *["lab"] * 2 * count],
        ["bodyparts", "", "", *(name(i) for i in range(count) for _ in "xy")],
        ["coords", "", "", *"xy" * count],
    ]
    rows = (
        ["labeled-data", "clip", f"{n}.png", *flat(one, absent=("", ""))] for n, one in enumerate(objects)
    )
    return lines([*header, *rows])


def certmatch(objects):
    header = ["image", "object", "label", "x", "y", "visibility", "confidence", "trusted", "needs_review"]
    rows = (
        [f"{n}.png", 1, name(i), *(one or ("", "")), 2 * bool(one), 0.5, "false", "true"]
        for n, points in enumerate(objects)
        for i, one in enumerate(points)
    )
    return lines([header, *rows])


def tps(objects):
    return "".join(
        f"LM={len(points)}\n"
        + lines(((one[0], HEIGHT - one[1]) if one else (-1, -1) for one in points), " ")
        + f"CURVES=1\nPOINTS=2\n1 2\n3 4\nIMAGE={n}.png\nID={n}\nSCALE=0.01\n"
        for n, points in enumerate(objects)
    )


def pts(objects):
    rows = lines(((x + 0.5, y + 0.5) for x, y in objects[0]), " ")
    return f"version: 1\nn_points: {len(objects[0])}\n{{\n{rows}}}\n"


def napari(objects):
    rows = [(float(n), y, x) for n, points in enumerate(objects) for x, y in points]
    return lines([("index", "axis-0", "axis-1", "axis-2"), *((i, *row) for i, row in enumerate(rows))])


def fiji(objects):
    rows = [(f"{n}.tif:0001", 0, x, y) for n, points in enumerate(objects) for x, y in points]
    rows += [(word, 0, 50, 50) for word in ("Mean", "SD", "Min", "Max")]
    return lines([(" ", "Label", "Area", "X", "Y"), *((i, *row) for i, row in enumerate(rows, 1))])


def qgis(objects):
    rows = ((900, 900, one[0], -one[1], 1) if one else (900, 900, 5, -5, 0) for one in objects[0])
    return "#CRS: \n" + lines([("mapX", "mapY", "sourceX", "sourceY", "enable"), *rows])


def bigwarp(objects):
    return lines((f"Pt-{i}", "true", *one, 5, 5) for i, one in enumerate(objects[0]))


def hugin(objects):
    images = "".join(f'i w{WIDTH} h{HEIGHT} n"{n}.png"\n' for n in range(2))
    return images + "".join(f"c n0 N1 x{x} y{y} X5 Y5 t0\n" for x, y in objects[0])


def npy(objects):
    return saved(np.save, np.array([scored(one) for one in objects]))


def npz(objects):
    marks = np.array(scored(objects[0]))
    return saved(
        np.savez_compressed, keypoints=marks[:, :2], scores=marks[:, 2], descriptors=np.ones((9, 9999))
    )


def mat(objects):
    return saved(savemat, {"pts_coord": np.array([one or (np.nan, np.nan) for one in objects[0]]).T})


def yolo_xy(objects):
    return yolo(objects, (), (0, 0))


WRITERS = {
    one.__name__: one for one in (table, wide, coco, labelme, label_studio, via, cvat, openpose, mmpose)
}
WRITERS |= {one.__name__: one for one in (mediapipe, yolo, yolo_xy, deeplabcut, tps, pts, napari, fiji, qgis)}
WRITERS |= {one.__name__: one for one in (certmatch, bigwarp, hugin, npy, npz, mat)} | {
    "json": records,
    "yolo_xyv": yolo,
}
HOLD_ONE = {"pts", "qgis", "bigwarp", "hugin", "npz", "mat"}
HOLD_NO_MISSING = {"labelme", "label_studio", "via", "pts", "napari", "fiji", "bigwarp", "hugin"}
NAME_POINTS = {"table", "wide", "json", "labelme", "label_studio", "cvat", "deeplabcut", "certmatch"}
NAME_IMAGES = {"wide", "label_studio", "via", "cvat", "deeplabcut", "tps", "fiji", "certmatch"}


def written(format, objects):
    content = WRITERS[format](objects)
    return content.encode() if isinstance(content, str) else content
