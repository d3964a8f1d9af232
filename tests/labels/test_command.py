import csv
import json
import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from certmatch.cli import main
from tests.helpers import LEFT, POINTS_A, POINTS_B, RIGHT, TRUTH
from tests.labels.helpers import points_in, write

NAMES = [*"abcdefghij", "=hidden"]


@pytest.fixture
def transfer(embedded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    shutil.copy(RIGHT, "photos/right.JPG")
    Path("points.json").write_text(json.dumps({"keypoints": [*POINTS_A, None], "labels": NAMES}))
    return lambda *more: main(["transfer", str(LEFT), "points.json", *more, "--url", embedded.url])


def test_a_folder_becomes_a_file_that_pycocotools_opens(transfer, capsys):
    (
        Path("photos/notes.txt").touch(),
        Path("photos/._right.JPG").touch(),
        Path("photos/broken.png").write_text("?"),
    )
    assert transfer("photos", "--out", "labels.json") == 1
    assert (
        "broken.png: b.image: not an image" in (printed := capsys.readouterr().err)
        and "1 of 2 labelled" in printed
    )
    coco = COCO("labels.json")
    ((image,), (one,)) = coco.imgs.values(), coco.anns.values()
    assert image == {
        "id": one["image_id"],
        "file_name": "right.JPG",
        "width": 370,
        "height": 250,
        "relative_path": "photos/right.JPG",
        "sha256": sha256(RIGHT.read_bytes()).hexdigest(),
    }
    assert coco.cats[one["category_id"]]["keypoints"] == NAMES
    points = np.reshape(one["keypoints"], (-1, 3))
    trusted = np.array(one["trusted"][:10])
    assert (points[:10, 2] == 2).all()  # Label Studio hides any other
    assert np.abs(points[:10, :2] - np.array(POINTS_B)[TRUTH]).max() < 1.5
    assert trusted.sum() >= 3  # where b's edges differ from a's, scene fears that the point is hidden
    assert [one >= 0.9 for one in one["confidence"]] == [*trusted, False] and points[10].tolist() == [0, 0, 0]


def test_untrusted_points_are_marked_and_an_earlier_file_is_kept(transfer):
    Path("labels.csv").write_text("reviewed")
    assert transfer("photos/right.JPG", "--out", "labels.csv", "--min-confidence", "1") == 0
    *rows, hidden = csv.DictReader(Path("labels.csv").read_text().splitlines())
    assert {(row["visibility"], row["trusted"], row["needs_review"]) for row in rows} == {
        ("1", "false", "true")
    }
    assert (hidden["label"], hidden["x"], Path("labels.csv.~1~").read_text()) == ("'=hidden", "", "reviewed")


@pytest.mark.parametrize("flags", [[], ["--model", "scene"]])
def test_a_coco_files_boxes_keep_their_ids(transfer, capsys, flags):
    canvas = Image.new("RGB", (800, 300), "white")
    canvas.paste(Image.open(RIGHT), (400, 30))
    canvas.save("photos/wide.png")
    boxes = [
        {"id": 8, "category_id": 3, "bbox": [400, 30, 370, 250]},
        {"id": 9, "category_id": 4, "bbox": [0, 0, 9, 9]},
    ]
    document = {
        "images": [{"id": 5, "file_name": "photos/wide.png"}],
        "annotations": [one | {"image_id": 5} for one in boxes],
    }
    Path("boxes.json").write_text(
        json.dumps(document | {"categories": [{"id": 3, "name": "bike"}, {"id": 4, "name": "cat"}]})
    )
    assert (
        transfer("boxes.json", "--out", "labels.json") == transfer("boxes.json", "--out", "boxes.json") == 1
    )
    assert "choose one of them with `--category`" in capsys.readouterr().err
    assert transfer("boxes.json", "--out", "labels.json", "--category", "Bike", *flags) == 0
    (one,) = COCO("labels.json").anns.values()
    assert {name: one[name] for name in (*boxes[0], "image_id")} == document["annotations"][0]
    errors = np.reshape(one["keypoints"], (-1, 3))[:10, :2] - np.array(POINTS_B)[TRUTH] - (400, 30)
    assert np.median(np.abs(errors)) < 0.5


def test_images_of_one_name_stay_apart(run, estimator):
    for index, name in enumerate(("a/10.png", "a/2.png", "b/2.png"), 1):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(f"photos/{index}.png", name)
    write("photos/one.json", [0])
    run("--templates", "photos/one.json", "a", "b", "a/2.png", "--out", "out.json")
    assert [name for name, _ in points_in("out.json")] == ["a/2.png", "a/10.png", "b/2.png"]
