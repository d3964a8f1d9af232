import io
import json

import numpy as np
import pytest

from benchmarks.soak.service import FILES
from certmatch import InputError
from certmatch.keypoints import read_objects
from certmatch.keypoints.choosing import choose
from certmatch.sides import build_request
from tests.helpers import LEFT, RIGHT


def coco(*names):
    """Object n is on the nth image, and its first point is (10 n, 5)."""
    return {
        "images": [{"id": name, "file_name": name, "width": 370, "height": 250} for name in names],
        "annotations": [
            {"id": n, "image_id": name, "keypoints": [10 * n, 5, 2, 50, 60, 2]}
            for n, name in enumerate(names, 1)
        ],
    }


def chosen(document, name, choice=None, file_name=None):
    return (
        choose(read_objects(json.dumps(document).encode()), choice, "points", name, file_name).points[0][0]
        / 10
    )


@pytest.mark.parametrize(
    ("names", "name", "expected"),
    [
        (("horse.jpg", "cat.jpg"), "/photos/cat.jpg", 2),
        (("horse.jpg", "images\\CAT.JPG"), "cat.png", 2),
        (("cat.png", "cat.jpg"), "cat.jpg", 2),
        (("horses/1.jpg", "cats/1.jpg"), "/data/cats/1.jpg", 2),
        (("old/1.jpg", "1.jpg"), "/data/1.jpg", 2),
        (("11.jpg", "1.jpg"), "1.jpg", 2),
        (("caf\u00e9.jpg", "x.jpg"), "cafe\u0301.jpg", 1),
        (("horse.jpg",), None, 1),
    ],
)
def test_the_images_name_chooses_the_object(names, name, expected):
    assert chosen(coco(*names), name) == expected


@pytest.mark.parametrize(
    ("names", "name", "choice", "cause"),
    [
        (("horse.jpg",), "cat.jpg", None, "labelled on 'horse.jpg', and the image is 'cat.jpg'"),
        (("horse.jpg", "cat.jpg"), "cat.jpg", 1, "this image has 2: "),
        (("horses/1.jpg", "cats/1.jpg"), "cats/1.jpg", 1, "labelled on 'horses/1.jpg'"),
        (("horses/1.jpg", "cats/1.jpg"), "1.jpg", None, "holds 2 objects"),
        (("horse.jpg", "cat.jpg", "cat.jpg"), "cat.jpg", None, "2 objects on 'cat.jpg'"),
        (("horse.jpg", "cat.jpg"), "dog.jpg", None, "the image is 'dog.jpg'; if it was renamed"),
    ],
)
def test_another_images_object_is_refused(names, name, choice, cause):
    with pytest.raises(InputError, match=cause):
        chosen(coco(*names), name, choice, file_name="cat.json")


def test_a_labelme_file_may_be_renamed_with_its_image():
    document = {"imagePath": "old.jpg", "shapes": [{"shape_type": "point", "label": "", "points": [[10, 5]]}]}
    assert chosen(document, "new.jpg", file_name="new.json") == 1
    with pytest.raises(InputError, match="image_name"):
        chosen(document, "cat.jpg", file_name="old.json")


def test_an_annotation_or_a_whole_file_may_be_a_dict():
    annotation = {"id": 7, "keypoints": np.array([10, 5, 2, 0, 0, 0, 50, 60, 1]), "bbox": [5, 2, 100, 100]}
    request = build_request(LEFT, annotation, RIGHT, coco("left.jpg", "right.jpg"))
    assert (request.a.keypoints, request.a.box) == ([(10, 5), None, (50, 60)], (5, 2, 105, 102))
    assert request.b.keypoints[0] == (20, 5)
    with pytest.raises(InputError, match="a.keypoints: the object was labelled on 'horse.jpg'"):
        build_request(LEFT, coco("horse.jpg"), RIGHT)
    assert build_request(LEFT, coco("horse.jpg"), RIGHT, a={"image_name": "horse.jpg"}).a.keypoints[0] == (
        10,
        5,
    )


@pytest.mark.parametrize(("name", "status"), [("cat.jpg", 422), ("horse.jpg", 202), ("blob", 202)])
def test_the_upload_route_goes_by_the_name_too(embedded, name, status):
    files = {
        "image_a": (name, FILES["image_a"]),
        "keypoints_a": io.BytesIO(json.dumps(coco("horse.jpg")).encode()),
    }
    reply = embedded.http.post("/v1/jobs/upload", files=FILES | files, data={"options": '{"samples": 0}'})
    assert reply.status_code == status


def test_a_namesake_in_another_folder_is_refused_and_a_copy_is_not(tmp_path):
    for folder, image in (("horse", LEFT), ("copy", LEFT), ("cat", RIGHT)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "1.jpg").write_bytes(image.read_bytes())
    assert build_request(tmp_path / "copy/1.jpg", coco("horse/1.jpg"), RIGHT).a.keypoints[0] == (10, 5)
    with pytest.raises(InputError, match="labelled on .*horse/1.jpg"):
        build_request(tmp_path / "cat/1.jpg", coco("horse/1.jpg"), RIGHT)
