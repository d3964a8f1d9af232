"""`certmatch transfer --templates`: label a few, transfer, correct, and run again."""

import json
from pathlib import Path

import numpy as np
import pytest

from certmatch.cli import main
from certmatch.cli.label_files import writer_for
from certmatch.cli.labelled import Kind, Labelled, Landmark
from certmatch.cli.targets import CocoCategory, Target
from certmatch.keypoints import read_objects
from certmatch.keypoints.placing import placed
from certmatch_worker.engine.registry import ModelRegistry
from tests.specimens import NAMES, specimen

SPECIMENS = [specimen(seed) for seed in range(6)]


@pytest.fixture
def transfer(tmp_path, monkeypatch, loader, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ModelRegistry, "loader", loader)
    Path("photos").mkdir()
    for index, (image, _) in enumerate(SPECIMENS):
        image.save(f"photos/{index}.png")

    def run(*flags, code=0):
        assert main(["transfer", *flags, "--model", "otgm"]) == code, capsys.readouterr().err
        return capsys.readouterr().err

    return run


def labelled(index, points=None):
    landmarks = [Landmark(one and tuple(one)) for one in points or SPECIMENS[index][1]]
    return Labelled(Target(Path(f"photos/{index}.png"), f"{index}.png"), (300, 300), landmarks)


def write(name, objects, names=NAMES, stated=None):
    with Path(name).open("w", newline="") as file:
        writer_for(Path(name), stated)(file, objects, Kind(names, {}))


def annotations(name="out.json"):
    return json.loads(Path(name).read_text())["annotations"]


def edit(name, change, to=None):
    document = json.loads(Path(name).read_text())
    change(document["annotations"])
    Path(to or name).write_text(json.dumps(document))


def test_the_loop_keeps_what_a_person_did_and_estimates_the_rest_again(transfer):
    write("few.json", [labelled(0), labelled(1, [None, *SPECIMENS[1][1][1:]])])
    edit("few.json", lambda notes: notes[0]["keypoints"].__setitem__(slice(3), [80.123456, 110, 1]))
    printed = transfer("--templates", "few.json", "photos", "--out", "out.json", "--tolerance", "0.2")
    assert "Each of the 2 templates" in printed and "tolerance of 0.2 px" in printed
    assert "labelling next:\n  " in printed and "0.png:" not in printed
    first = annotations()
    assert [one["keypoints"] for one in first[:2]] == [one["keypoints"] for one in annotations("few.json")]
    assert ["estimate" in one for one in first] == [False] * 2 + [True] * 4

    def correct(notes):
        notes[2]["keypoints"][0] += 0.5
        notes[3]["needs_review"] = []  # approved as it is

    edit("out.json", correct)
    corrected, printed = annotations(), transfer("--templates", "out.json", "photos", "--out", "out.json")
    assert "Each of the 4 templates" in printed and "2 of the objects in --templates are estimates" in printed
    assert [one["keypoints"] for one in annotations()[:4]] == [one["keypoints"] for one in corrected[:4]]
    assert [one.get("tolerance") for one in annotations()] == [None] * 4 + [9, 9]
    assert np.abs(np.reshape(annotations()[5]["keypoints"], (-1, 3))[1:, :2] - SPECIMENS[5][1][1:]).max() < 1


def test_corrections_in_the_output_survive_a_run_with_other_templates_and_images(transfer):
    write("one.json", [labelled(0)])
    transfer("--templates", "one.json", "photos/1.png", "photos/2.png", "--out", "photos/out.json")
    edit("photos/out.json", lambda notes: notes[0]["keypoints"].__setitem__(0, 33))
    transfer("photos/0.png", "one.json", "photos/2.png", "--out", "photos/out.json")
    assert [(one["keypoints"][0] == 33, "estimate" in one) for one in annotations("photos/out.json")] == [
        (False, True),
        (True, False),
    ]


def test_estimates_are_known_again_after_a_tool_has_dropped_their_mark(transfer):
    write("one.json", [labelled(0)])
    transfer("--templates", "one.json", "photos/0.png", "photos/1.png", "photos/2.png", "--out", "out.json")

    def exported(notes):
        notes[:] = [
            {name: one[name] for name in ("id", "image_id", "category_id", "keypoints")} for one in notes
        ]
        notes[1]["keypoints"][0] += 1

    edit("out.json", exported, "export.json")
    assert "Each of the 2 templates" in transfer("--templates", "export.json", "photos", "--out", "out.json")


def test_a_slip_is_named_by_its_image_and_landmark(transfer):
    points = np.array(SPECIMENS[3][1]) - np.outer(np.arange(5) == 2, (45, 0))
    write("photos/few.tps", [*map(labelled, (0, 1, 2, 4)), labelled(3, points.tolist())])
    printed = transfer("--templates", "photos/few.tps", "photos/5.png", "--out", "out.csv")
    assert (
        printed.count("Check the label") == 1 and "label 2 on 3.png: the others put it 45 px away" in printed
    )


def test_files_that_name_their_points_may_list_them_in_any_order(transfer):
    write("first.json", [labelled(0, SPECIMENS[0][1][:4])], NAMES[:4])
    write("second.json", [labelled(1, SPECIMENS[1][1][::-1])], NAMES[::-1])
    files = "--templates", "first.json", "--templates", "second.json", "--image-folder", "photos"
    transfer(*files, "photos/5.png", "--out", "out.json")
    assert np.abs(np.reshape(annotations()[0]["keypoints"], (-1, 3))[:, :2] - SPECIMENS[5][1]).max() < 1


def test_what_cannot_serve_as_templates_is_refused_with_its_cause(transfer):
    write("photos/four.tps", [labelled(0, SPECIMENS[0][1][:4])], NAMES[:4])
    write("five.json", [labelled(1)])
    write("lost.json", [labelled(9, SPECIMENS[0][1])])
    Path("bare.json").write_text(json.dumps(SPECIMENS[0][1]))
    for flags, cause in (
        (["lost.json"], "'9.png', which was not found"),
        (["bare.json"], "names no image"),
        (["photos/four.tps", "--templates", "five.json", "--image-folder", "photos"], "its 5 points are not"),
    ):
        assert cause in transfer("--templates", *flags, "photos/5.png", "--out", "out.json", code=1)
    with pytest.raises(SystemExit, match="2"):
        transfer("photos", "--out", "out.json")


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("a.json", None),
        ("a.csv", None),
        ("a.TPS", None),
        ("CollectedData_me.csv", None),
        ("a.txt", "deeplabcut"),
    ],
)
@pytest.mark.parametrize("images", [(0, 1), (0, 0, 1)], ids=["one on each", "two on one"])
def test_each_format_reads_back_unchanged(tmp_path, name, stated, images):
    rng = np.random.default_rng(0)
    objects = [labelled(index, [*rng.uniform(0, 300, (4, 2)).round(2).tolist(), None]) for index in images]
    write(tmp_path / name, objects, stated=stated)
    found = [
        placed(one, (300, 300), None, "") for one in read_objects((tmp_path / name).read_bytes()).values()
    ]
    assert [(one.image_name, one.points) for one in found] == [
        (one.target.name, one.points) for one in objects
    ]
    assert all(one.labels == (None if name == "a.TPS" else NAMES) for one in found)


def test_our_csv_reads_the_same_after_a_spreadsheet_has_moved_its_columns_and_added_a_total():
    header = b"Y,X,Needs Review,image,object,label,visibility,confidence,trusted\n"
    (found,) = read_objects(header + b"2,1,true,a.png,1,nose,1,0.5,false\n2,1,,Total,1,,1,0.5,\n").values()
    assert (found.image_name, found.points, found.labels) == ("a.png", [(1, 2)], ["nose"])


def test_coco_has_what_cvat_requires(tmp_path):
    target = Target(
        Path("0.png"), "0.png", image_id="first", object_id="x", category=CocoCategory(id=0, name="cat")
    )
    write(tmp_path / "a.json", [Labelled(target, (300, 300), labelled(0).landmarks)])
    document = json.loads((tmp_path / "a.json").read_text())
    (one,), (category,), (image,) = (document[name] for name in ("annotations", "categories", "images"))
    assert (one["segmentation"], one["iscrowd"], one["id"], category["skeleton"]) == ([], 0, 1, [])
    assert (one["category_id"], category["id"], one["image_id"], image["id"]) == (1, 1, 1, 1)
