"""`certmatch transfer --templates`: label a few, transfer, correct, and run again."""

import json
import re
from dataclasses import replace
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


def moved(*indices):
    def change(notes):
        for index in indices:
            notes[index]["keypoints"][0] = 33 + index

    return change


def first_xs(name="out.json"):
    return [None if "estimate" in one else one["keypoints"][0] for one in annotations(name)]


@pytest.fixture
def again(transfer):
    """The command that has labelled three photos from the first."""
    for index in (3, 4, 5):
        Path(f"photos/{index}.png").unlink()
    write("one.json", [labelled(0)])

    def run(templates="one.json", images="photos", out="out.json", code=0):
        return transfer("--templates", templates, images, "--out", out, code=code)

    run()
    return run


def test_labels_stay_on_their_own_photo_and_not_on_another_of_its_name(again):
    Path("later").mkdir()
    SPECIMENS[4][0].save("later/0.png")
    again("out.json", "later")
    images = json.loads(Path("out.json").read_text())["images"]
    assert [(one["file_name"], one["relative_path"]) for one in images] == [
        ("0.png", "later/0.png"),
        ("photos/0.png", "photos/0.png"),
    ]
    assert first_xs() == [None, SPECIMENS[0][1][0][0]]
    assert np.abs(np.reshape(annotations()[0]["keypoints"], (-1, 3))[:, :2] - SPECIMENS[4][1]).max() < 2
    Path("photos/0.png").unlink()
    assert "later/0.png is not the image that was labelled" in again("out.json", "later", code=1)


def test_two_names_never_mean_one_photo(again):
    objects = [labelled(0), replace(labelled(1), target=Target(Path("x"), "more/0.png"))]
    write("two.tps", objects)
    assert "'0.png' and 'more/0.png' both fit" in again("two.tps", out="new.json", code=1)


def test_corrections_outlive_a_deleted_photo(again):
    edit("out.json", moved(1, 2))
    Path("photos/1.png").unlink()
    again()
    assert first_xs()[1:] == [35, 34]


def test_a_stale_export_turns_no_estimate_into_a_label(again):
    def exported(notes):
        notes[:] = [
            {name: one[name] for name in ("id", "image_id", "category_id", "keypoints")} for one in notes
        ]
        notes[1]["keypoints"][0] += 1

    edit("out.json", exported, "export.json")
    for _ in range(2):
        again("export.json")
        assert [one is None for one in first_xs()] == [False, False, True]


def test_a_changed_template_replaces_its_copy_but_never_a_correction(again):
    write("one.json", [labelled(0, [[44, 90], *SPECIMENS[0][1][:-1]])])  # every point is elsewhere
    again()
    assert first_xs() == [44, None, None]
    edit("out.json", moved(0))
    for _ in range(2):
        assert "one.json and out.json label an object of 0.png differently" in again(code=1)
        again("out.json")
        assert first_xs()[0] == 33


def test_an_output_with_corrections_of_other_landmarks_is_not_overwritten(again):
    edit("out.json", moved(1))
    Path("out.json").write_text(text := Path("out.json").read_text().replace(f'"{NAMES[0]}"', '"apex"'))
    printed = again(code=1)
    assert "would be lost" in printed and "'apex'" in printed and Path("out.json").read_text() == text


@pytest.mark.parametrize("name", ["all.tps", "all.csv", "all.json"])
def test_a_file_that_is_both_templates_and_output_grows(again, transfer, name):
    write(name, [labelled(0), labelled(1)])
    transfer("--templates", name, "--image-folder", "photos", "photos/2.png", "--out", name)
    found = read_objects(Path(name).read_bytes()).values()
    assert [one.image_name for one in found] == ["2.png", "0.png", "1.png"]


def test_an_object_in_two_files_is_written_once(again, transfer):
    write("same.tps", [labelled(0)])
    transfer("--templates", "one.json", "--templates", "same.tps", "photos", "--out", "new.json")
    assert len(annotations("new.json")) == 3


def test_names_align_the_points_in_any_letter_case_and_after_a_file_without_names(transfer):
    write("photos/bare.tps", [labelled(0)])
    write("named.json", [labelled(1)])
    write("upper.json", [labelled(2, SPECIMENS[2][1][::-1])], [one.upper() for one in NAMES[::-1]])
    write("other.json", [labelled(3)], [f"other {one}" for one in NAMES])
    files = [word for one in ("photos/bare.tps", "named.json", "upper.json") for word in ("--templates", one)]
    transfer(*files, "photos/2.png", "--out", "out.json")
    assert np.reshape(annotations()[0]["keypoints"], (-1, 3))[:, :2].tolist() == SPECIMENS[2][1]
    files += ["--templates", "other.json"]
    assert "shares no point's name" in transfer(*files, "photos/2.png", "--out", "new.json", code=1)


def test_a_point_that_the_page_left_doubtful_stays_so_and_is_no_template(transfer):
    wrong = Landmark((20, 20), needs_review=True)
    write("page.json", [labelled(0), replace(labelled(1), landmarks=[wrong, *labelled(1).landmarks[1:]])])
    printed = transfer("--templates", "page.json", "photos/1.png", "photos/2.png", "--out", "out.json")
    assert annotations()[0]["needs_review"] == NAMES[:1] and first_xs() == [20, None]
    assert re.search(f"{NAMES[0]} +too few labels", printed)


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
        (["photos/four.tps", "--templates", "five.json", "--image-folder", "photos"], "its 4 points are not"),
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
    objects[-1] = replace(
        objects[-1], target=Target(Path("-1.png"), "-1.png")
    )  # which a spreadsheet would compute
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
