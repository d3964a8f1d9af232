"""Writing a file keeps all that the user's file had."""

import hashlib
import json
from pathlib import Path

import pandas as pd
import pytest
from pycocotools.coco import COCO

from certmatch.labels.files import LabelFile
from tests.labels.helpers import NAMES, TRUTH, annotations, edit, move, points_in, table, write

both_ways = pytest.mark.parametrize("in_place", [False, True], ids=["to another file", "in place"])


def animals(rows, index=1):
    """DeepLabCut's labels of `large` and `small`, with a part that is neither's."""
    columns = [("me", animal, part, axis) for animal in ("large", "small") for part in NAMES for axis in "xy"]
    columns += [("me", "single", "bowl", axis) for axis in "xy"]
    values = [
        [value for points in row for at in points for value in at or (None, None)] for row in rows.values()
    ]
    names = [("labeled-data", "video", name) for name in rows]
    return pd.DataFrame(
        values,
        pd.MultiIndex.from_tuples(names) if index == 3 else ["/".join(one) for one in names],
        pd.MultiIndex.from_tuples(columns, names=["scorer", "individuals", "bodyparts", "coords"]),
        float,
    )


@both_ways
@pytest.mark.parametrize("index", [1, 3])
@pytest.mark.parametrize("has_two", [False, True], ids=["one in each frame", "two in one"])
def test_deeplabcuts_individuals_keep_their_labels(again, in_place, index, has_two):
    absent, close = [None] * 5, [[x + 1, y] for x, y in TRUTH[1]]
    rows = {
        "0.png": (absent, TRUTH[0], [None]),
        "1.png": (TRUTH[1], close if has_two else absent, [[20, 30] if has_two else None]),
        "2.png": (absent, absent, [None]),
    }
    Path("elsewhere").mkdir()
    (theirs := animals(rows, index)).to_csv(name := "CollectedData_me.csv")
    for _ in range(2):
        again(name, out := name if in_place else f"elsewhere/{name}")
        ours = pd.read_csv(out, header=[0, 1, 2, 3], index_col=[*range(index)])
        pd.testing.assert_frame_equal(ours[:2], theirs[:2], check_names=False)
        assert len(ours) == 6 and ours[2:]["me"]["large"].notna().all(axis=None)
        assert all("labeled-data" in str(one) for one in ours.index)


@both_ways
def test_tps_keeps_every_line(again, in_place):
    marks = [f"{x:.5f} {300 - y:.5f}" for x, y in TRUTH[1]]
    rest = [
        "CURVES=1",
        "POINTS=2",
        "224.2 83.2",
        "160.5 32.0",
        "IMAGE=1.png",
        "ID=A17",
        "SCALE=0.004",
        "COMMENT=wet",
    ]
    labelled, waiting = "\r\n".join(["LM=5", *marks, *rest, ""]), "IMAGE=2.png\r\nID=1\r\nSCALE=0.005\r\n"
    Path("mine.tps").write_bytes(f"{labelled}LM=0\r\n{waiting}".encode())
    for _ in range(2):
        again("mine.tps", out := "mine.tps" if in_place else "out.tps")
        text = Path(out).read_bytes().decode()
        assert labelled in text and waiting in text and text.count("LM=5") == 6 and text.count("ID=1\r") == 1


@both_ways
def test_coco_keeps_what_we_do_not_understand(again, in_place):
    write("mine.json", [0, 1])
    theirs = json.loads(Path("mine.json").read_text())
    theirs |= {"info": {"year": 1999}, "licenses": [{"id": 4}], "camera": "left"}
    theirs["categories"] = [
        theirs["categories"][0] | {"skeleton": [[1, 2]], "colour": "red"},
        {"id": 7, "name": "bowl"},
    ]
    theirs["images"] += [{"id": 30, "file_name": "2.png", "license": 4}, {"id": 31, "file_name": "gone.png"}]
    theirs["annotations"][0] |= {
        "bbox": [1.234, 2, 290, 280],
        "attributes": {"sex": "f"},
        "segmentation": [[1, 2, 3]],
    }
    theirs["annotations"][0]["keypoints"][:9] = [80.123456, 110, 1, 55, 66, 0, -0.25, 9, 2]
    theirs["annotations"] += [{"id": 50, "image_id": 31, "category_id": 7, "bbox": [1, 2, 3, 4]}]
    Path("mine.json").write_text(json.dumps(theirs))
    for _ in range(2):
        again("mine.json", out := "mine.json" if in_place else "out.json")
        ours = json.loads(Path(out).read_text())
        for name, value in theirs.items():
            if name not in ("images", "annotations", "categories"):
                assert ours[name] == value
                continue
            by_id = {one["id"]: one for one in ours[name]}
            assert all(by_id[one["id"]] | one == by_id[one["id"]] for one in value), name
        assert len(COCO(out).anns) == len(COCO(out).imgs) == 7


def test_our_csv_keeps_a_title_and_the_users_columns(again):
    write("mine.csv", [0])
    header, *rows = Path("mine.csv").read_text().replace(",", ";").splitlines()
    Path("mine.csv").write_text(
        "\n".join(["Wings", f"{header};Note", *(f"{row};n{i}" for i, row in enumerate(rows))])
    )
    for _ in range(2):
        again("mine.csv", "mine.csv")
        title, header, *rows = table("mine.csv")
        assert title == ["Wings"] and [row[header.index("Note")] for row in rows[:6]] == [
            *(f"n{i}" for i in range(5)),
            "",
        ]


def test_boxes_keep_their_ids_where_cvat_can_read_them_and_labels_find_their_box(again, estimator):
    boxes = [{"id": "x", "bbox": [0, 0, 20, 20]}, {"id": 1, "bbox": [40, 40, 220, 220], "note": "big"}]
    document = {
        "images": [{"id": "first", "file_name": "photos/0.png"}],
        "annotations": [one | {"image_id": "first", "category_id": 0} for one in boxes],
        "categories": [{"id": 0, "name": "cat"}],
    }
    Path("boxes.json").write_text(json.dumps(document))
    write("one.json", [0])
    again("one.json", images="boxes.json")
    assert [one.b.box for one in estimator.requests] == [(0, 0, 20, 20)]
    assert estimator.requests[0].a.box == (40, 40, 260, 260) and points_in("out.json")[1][1] == TRUTH[0]
    assert [
        (one["id"], one["image_id"], one["category_id"], one["segmentation"]) for one in annotations()
    ] == [
        (2, 1, 1, []),
        (1, 1, 1, []),
    ]
    edit("boxes.json", lambda notes: notes[0].update(id=5, bbox=[280, 280, 20, 20]))
    again("one.json", images="boxes.json")
    assert sorted(one["bbox"][0] for one in annotations()) == [40, 280]


def test_the_files_of_release_0_3_open_with_their_meaning(again, estimator):
    def as_released(notes):
        for one in notes[1:]:
            one |= {
                "needs_review": ["nose"],
                "confidence": [0.5] * 5,
                "trusted": [1, 1, 0, 1, 1],
                "tolerance": 9,
            }
            text = json.dumps([[*map(float, one["keypoints"])], ["nose"]])
            one["estimate"] = hashlib.sha256(text.encode()).hexdigest()[:16]

    write("old.json", [0, 1, 2])
    edit("old.json", as_released)
    move("old.json", 2, 0, [33, 44])  # which then accepted the object
    again("old.json", "old.json")
    assert sorted(estimator.templates) == sorted([TRUTH[0], [[33, 44], *TRUTH[2][1:]]])

    write("old.csv", [0, 1])
    header, *rows = Path("old.csv").read_text().splitlines()
    rows = [
        f"{header},error_radius,tolerance",
        *(f"{row},," for row in rows[:5]),
        *(f"{row},4,9" for row in rows[5:]),
    ]
    Path("old.csv").write_text("\n".join(rows))
    again("old.csv", "old.csv")
    assert estimator.templates == [TRUTH[0]] and points_in("old.csv")[1][1] == TRUTH[1]


def test_our_csv_reads_the_same_after_a_spreadsheet_has_moved_its_columns_and_added_a_total():
    header = b"Y,X,Needs Review,image,object,label,visibility,confidence,trusted\n"
    (one,) = LabelFile(header + b"2,1,true,a.png,1,nose,1,0.5,false\n2,1,,Total,1,,1,0.5,\n", "a.csv").entries
    assert (one.found.image_name, one.found.points, one.names) == ("a.png", [(1, 2)], ["nose"])


def test_a_folders_file_may_be_longer_than_a_jobs(tmp_path):
    write(tmp_path / "a.tps", [(f"{i}.png", TRUTH[0]) for i in range(2600)])
    assert len(LabelFile((tmp_path / "a.tps").read_bytes(), "a.tps").entries) == 2600


@pytest.mark.parametrize("images", ["photos", "mine.json"])
def test_categories_stay_apart(again, estimator, images):
    write("mine.json", [0, 1])
    document = json.loads(Path("mine.json").read_text())
    document["categories"] += [{"id": 2, "name": "dog", "keypoints": NAMES}]
    document["annotations"][1]["category_id"] = 2
    document["annotations"] += [
        {"id": 2 + kind, "image_id": 3 - kind, "category_id": kind} for kind in (1, 2)
    ]
    Path("mine.json").write_text(json.dumps(document))
    for number, (category, photo) in enumerate([("cat", 0), ("cat", 0), ("dog", 1), ("cat", 0)], 1):
        again(
            "mine.json",
            "out.json",
            "--category",
            category,
            "--tolerance",
            number,
            "--image-folder",
            "photos",
            images=images,
        )
        assert estimator.templates == [TRUTH[photo]]
        by_id = COCO("out.json").anns
        for one in document["annotations"][:2]:
            assert by_id[one["id"]] | one == by_id[one["id"]]
    again("mine.json", "out.tps", "--category", "cat")
    assert "each a 'cat'" in again("mine.json", "out.tps", "--category", "dog", code=1)
