"""`certmatch transfer --templates`: label a few, transfer, correct, and run again."""

import json
import os
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from certmatch.images import displayed_size
from certmatch_worker.engine.registry import ModelRegistry
from tests.labels.helpers import (
    NAMES,
    OUTPUTS,
    PHOTOS,
    TRUTH,
    annotations,
    edit,
    move,
    points_in,
    table,
    write,
)

every_format = pytest.mark.parametrize("out", OUTPUTS)


def only(index, point):
    return [point if place == index else None for place in range(5)]


def test_the_loop_with_the_real_model(run, monkeypatch, loader):
    monkeypatch.setattr(ModelRegistry, "loader", loader)
    slip = (np.array(TRUTH[3]) - np.outer(np.arange(5) == 2, (45, 0))).tolist()
    write("few.json", [0, ("1.png", [None, *TRUTH[1][1:]]), 2, ("3.png", slip)])
    printed = run("--templates", "few.json", "photos", "--out", "out.json", "--tolerance", "0.2")
    assert "Each of the 4 templates" in printed and "tolerance of 0.2 px" in printed
    assert printed.count("Check the label") == 1 and "label nose on 3.png: the others put it 45 px" in printed
    assert "labelling next:\n  " in printed and "0.png:" not in printed
    assert points_in("out.json")[:4] == points_in("few.json")

    move("out.json", 3, 2, TRUTH[3][2])
    move("out.json", 4, 0, TRUTH[4][0])  # so one template has a single point
    assert "Each of the 5 templates" in run("--templates", "out.json", "photos", "--out", "out.json")
    assert [one.get("tolerance") for one in annotations()] == [None] * 4 + [9, 9]
    assert np.abs(np.subtract([one[1] for one in points_in("out.json")[4:]], TRUTH[4:])).max() < 1


@every_format
def test_a_moved_point_alone_becomes_a_label_and_a_deleted_one_stays_so(again, estimator, out):
    write("one.json", [0])
    again("one.json", out)
    move(out, 1, 3, [33.5, 44.5])
    move(out, 2, 0, None)
    before = points_in(out)
    again(out, out)
    assert estimator.templates == [TRUTH[0], only(3, [33.5, 44.5])]
    assert estimator.requests[0].templates[0].partial
    after = points_in(out)
    assert (after[0], after[1][1][3], after[2][1][0]) == (before[0], [33.5, 44.5], None)
    assert after[1][1][0] != before[1][1][0] and after[2][1][1] != before[2][1][1]


@every_format
def test_estimates_stay_estimates_in_a_renamed_file_and_another_format(again, estimator, out):
    write("one.json", [0])
    again("one.json", out)
    Path(out).rename(renamed := f"reviewed{Path(out).suffix}")
    for number, other in enumerate(map(Path, OUTPUTS), 1):
        again(renamed, other.with_stem(f"{other.stem}2"), "--tolerance", number)
        assert estimator.templates == [TRUTH[0]]


@every_format
def test_a_second_run_estimates_only_what_could_have_changed(again, estimator, out):
    write("one.json", [0])
    again("one.json", out)
    content = Path(out).read_bytes()
    for templates in "one.json", out:
        assert "estimates on 5 were up to date" in again(templates, out)
        assert not estimator.requests and Path(out).read_bytes() == content
    Path("photos/5.png").write_bytes(PHOTOS[4])
    Path("photos/6.png").write_bytes(PHOTOS[5])
    again(out, out)
    assert len(estimator.requests) in (1, 2) and sorted(dict(points_in(out))) == [
        f"{i}.png" for i in range(7)
    ]
    again(out, out, "--tolerance", "2")
    assert len(estimator.requests) == 6


@every_format
def test_an_interrupted_run_loses_nothing_and_goes_on(again, estimator, out):
    def interrupt():
        if len(estimator.requests) == 2:
            raise KeyboardInterrupt

    write("one.json", [0])
    again("one.json", out)
    move(out, 5, 1, [33.5, 44.5])
    before, estimator.before_each = points_in(out), interrupt
    again(out, out, code=130)
    assert [one == other for one, other in zip(points_in(out), before, strict=True)] == [1, 0, 0, 1, 1, 1]
    estimator.before_each = lambda: None
    again(out, out)
    assert len(estimator.requests) == 3 and points_in(out)[5][1][1] == [33.5, 44.5]


@every_format
def test_a_correction_that_is_saved_during_a_run_stays(again, estimator, out):
    write("one.json", [0])
    again("one.json", out)
    estimator.before_each = lambda: len(estimator.requests) == 3 and move(out, 5, 1, [33.5, 44.5])
    again(out, out, "--tolerance", "2")
    assert points_in(out)[5][1][1] == [33.5, 44.5] and len(points_in(out)) == 6


@every_format
def test_accepting_an_image_makes_its_estimates_labels(again, estimator, out):
    write("one.json", [0])
    again("one.json", out)
    seen = points_in(out)[2]
    assert "'9.png' is not the name" in again(out, out, "--accept", "9.png", code=1)
    again(out, out, "--accept", "photos/2.PNG")
    again(out, out, "--tolerance", "2")
    assert sorted(estimator.templates) == sorted([TRUTH[0], seen[1]]) and points_in(out)[2] == seen


def test_a_flag_that_is_taken_away_accepts_its_point(again, estimator):
    write("one.json", [0])
    again("one.json")
    seen = dict(points_in("out.json"))
    edit(
        "out.json", lambda notes: (notes[1]["needs_review"].remove("brow"), notes[2]["needs_review"].clear())
    )
    again("out.json")
    assert sorted(map(str, estimator.templates)) == sorted(
        map(str, [TRUTH[0], only(3, seen["1.png"][3]), seen["2.png"]])
    )

    again("one.json", "out.csv")
    seen, lines = dict(points_in("out.csv")), Path("out.csv").read_text().splitlines()
    lines[7] = lines[7].replace("false,true", "false,FALSE")
    lines[11] = lines[11].rpartition(",")[0] + ","
    Path("out.csv").write_text("\n".join(lines))
    again("out.csv", "out.csv")
    wanted = [TRUTH[0], only(1, seen["1.png"][1]), only(0, seen["2.png"][0])]
    assert sorted(map(str, estimator.templates)) == sorted(map(str, wanted))


@pytest.mark.parametrize("out", ["page.csv", "page.json"])
def test_a_flagged_point_is_no_template_and_is_not_replaced(again, estimator, out):
    write(out, [0, 1])
    if out == "page.csv":
        Path(out).write_text(Path(out).read_text().removesuffix("false\n") + "true\n")
    else:
        edit(out, lambda notes: notes[1].update(needs_review=["cheek"]))
    for tolerance in "23":
        assert "points are flagged" in again(out, out, "--tolerance", tolerance)
        assert estimator.templates == [TRUTH[0], [*TRUTH[1][:4], None]] and points_in(out)[1][1] == TRUTH[1]


@every_format
@pytest.mark.parametrize("first_form", [False, True])
def test_a_template_outside_the_folder_serves_in_every_round(run, again, estimator, out, first_form):
    Path("elsewhere").mkdir()
    Path("photos/0.png").rename("elsewhere/1.png")  # with the name of another photo
    write("elsewhere/few.json", [("1.png", TRUTH[0])])
    run(
        *(["elsewhere/1.png"] if first_form else ["--templates"]),
        "elsewhere/few.json",
        "photos",
        "--out",
        out,
    )
    for place in 0, 1:
        move(out, place, 0, [33.5, 44.5])
        again(out, out)
        assert estimator.templates[0] == TRUTH[0] and estimator.requests[0].a.image == PHOTOS[0]
        assert [name for name, _ in points_in(out)] == [f"{i}.png" for i in range(1, 6)]


def exported(notes):
    notes[:] = [{name: one[name] for name in ("id", "image_id", "category_id", "keypoints")} for one in notes]
    notes[1]["keypoints"][0] += 1
    for number, one in enumerate(notes):
        one["id"] = 9 - number


@pytest.mark.parametrize(
    ("export", "out"), [("export.json", "out.json"), ("out.json", "out.json"), ("export.json", "new.json")]
)
def test_estimates_are_known_again_after_a_tool_has_dropped_their_marks(again, estimator, export, out):
    write("one.json", [0])
    again("one.json")
    edit("out.json", exported, export)
    moved = points_in(export)[1][1][0]
    for tolerance in "23":  # the second time, the export is stale
        again(export, out, "--tolerance", tolerance)
        assert estimator.templates == [TRUTH[0], only(0, moved)]


def test_estimates_that_a_tool_has_rounded_to_pixels_are_no_templates(again, estimator):
    write("one.json", [0])
    again("one.json")
    write(
        "export.tps", [0, *((name, np.round(points).tolist()) for name, points in points_in("out.json")[1:3])]
    )
    again("export.tps", "new.json")
    assert estimator.templates == [TRUTH[0]]


def test_corrections_in_the_output_survive_a_run_with_other_templates_and_images(run, estimator):
    write("one.json", [0])
    run("--templates", "one.json", "photos/1.png", "photos/2.png", "--out", "photos/out.json")
    move("photos/out.json", 0, 0, [33, 44])
    before = points_in("photos/out.json")
    run("photos/0.png", "one.json", "photos/3.png", "--out", "photos/out.json")
    assert points_in("photos/out.json")[:2] == before and len(points_in("photos/out.json")) == 3


def test_labels_stay_on_their_own_photo_and_not_on_another_of_its_name(again):
    write("one.json", [0])
    again("one.json", images="photos/0.png")
    Path("later").mkdir()
    Path("later/0.png").write_bytes(PHOTOS[4])
    again("out.json", images="later")
    images = json.loads(Path("out.json").read_text())["images"]
    assert [(one["file_name"], one["relative_path"]) for one in images] == [
        ("photos/0.png", "photos/0.png"),
        ("0.png", "later/0.png"),
    ]
    assert points_in("out.json")[0][1] == TRUTH[0] and ["estimate" in one for one in annotations()] == [0, 1]
    Path("photos/0.png").unlink()
    assert "later/0.png is not the image that was labelled" in again("out.json", images="later", code=1)


@every_format
def test_corrections_outlive_a_deleted_photo_and_follow_a_renamed_one(again, out):
    write("one.json", [0])
    again("one.json", out)
    for place in 1, 2:
        move(out, place, 0, [33.5, 40 + place])
    Path("photos/1.png").unlink()
    Path("photos/2.png").rename("photos/two.png")
    assert "1.png is not at hand" in again(out, out)
    assert [(name, points[0]) for name, points in points_in(out)[1:3]] == [
        ("1.png", [33.5, 41]),
        ("two.png", [33.5, 42]),
    ]
    assert len(points_in(out)) == 6


@every_format
def test_a_changed_template_replaces_its_copy_but_never_a_correction(again, out):
    write("one.json", [0])
    again("one.json", out)
    write("one.json", [("0.png", elsewhere := [[44, 90], *TRUTH[0][:-1]])])
    again("one.json", out)
    assert points_in(out)[0][1] == elsewhere and len(points_in(out)) == 6
    move(out, 0, 0, [33, 90])
    for _ in range(2):
        assert f"one.json and {out} label an object of 0.png differently" in again("one.json", out, code=1)
        again(out, out)
        assert points_in(out)[0][1][0] == [33, 90]


def test_an_output_with_labels_that_would_be_lost_is_not_overwritten(again):
    write("one.json", [0])
    write("apex.json", [1], ["apex", *NAMES[1:]])
    Path("broken.json").write_text(Path("one.json").read_text()[:-1])
    Path("plain.csv").write_text("image,label,x,y,note\n1.png,nose,20,30,mine\n")
    for out, cause in ("apex.json", "'apex'"), ("broken.json", "not valid JSON"), ("plain.csv", "table file"):
        text, printed = Path(out).read_text(), again("one.json", out, code=1)
        assert "would be lost" in printed and cause in printed and Path(out).read_text() == text


def test_a_folder_that_cannot_be_written_is_found_before_the_work(again, estimator):
    if not Path("/sys/kernel").is_dir():
        pytest.skip("needs a folder that even root cannot write to")
    write("one.json", [0])
    assert "cannot be written" in again("one.json", "/sys/kernel/out.json", code=1) and not estimator.requests


def test_an_object_in_two_files_is_written_once(again):
    write("one.json", [0])
    write("same.tps", [0])
    again("one.json", "out.json", "--templates", "same.tps")
    assert len(annotations()) == 6


def test_names_align_the_points_in_any_order_and_case_and_after_a_file_without_names(again, estimator):
    write("bare.tps", [0])
    write("named.json", [1])
    write("upper.json", [("2.png", TRUTH[2][:0:-1])], [one.upper() for one in NAMES[:0:-1]])
    write("other.json", [3], [f"other {one}" for one in NAMES])
    more = "--templates", "named.json", "--templates", "upper.json"
    again("bare.tps", "out.json", *more)
    assert [points for _, points in points_in("out.json")[:3]] == [TRUTH[0], TRUTH[1], [None, *TRUTH[2][1:]]]
    assert "shares no point's name" in again(
        "bare.tps", "new.json", *more, "--templates", "other.json", code=1
    )


def test_what_cannot_serve_as_templates_is_refused_with_its_cause(run, again):
    write("four.tps", [("0.png", TRUTH[0][:4])])
    write("five.json", [1])
    write("lost.json", [("9.png", TRUTH[0])])
    write("two.tps", [0, ("more/0.png", TRUTH[1])])
    write("millimetres.tps", [("0.png", [[x / 100, 300 - (300 - y) / 100] for x, y in TRUTH[0]])])
    write("endless.csv", [("0.png", [[np.inf, 1], *TRUTH[0][1:]])])
    Path("bare.json").write_text(json.dumps(TRUTH[0]))
    for name, more, cause in (
        ("lost.json", [], "'9.png', which was not found"),
        ("endless.csv", [], "not a finite number"),
        ("bare.json", [], "names no image"),
        ("five.json", ["--templates", "four.tps"], "its 4 points are not"),
        ("two.tps", [], "'0.png' and 'more/0.png' both fit"),
        ("millimetres.tps", [], "not pixels"),
    ):
        assert cause in again(name, "out.json", *more, code=1)
    again("five.json")
    assert "only estimates" in run("photos/2.png", "out.json", "photos", "--out", "new.json", code=1)
    with pytest.raises(SystemExit, match="2"):
        run("photos", "--out", "out.json")


@every_format
@pytest.mark.parametrize(
    ("written", "on_disk"),
    [
        ("one.PNG", "one.png"),
        ("élytre.png", unicodedata.normalize("NFD", "élytre.png")),
        ("élytre.png", os.fsdecode("élytre.png".encode("latin-1"))),
        ("-10C_wing.png", "-10C_wing.png"),
        ("./#1;=a.png", "#1;=a.png"),
    ],
    ids=["case", "accent", "latin-1", "minus", "formula"],
)
def test_an_image_is_found_however_its_name_is_spelled(again, estimator, out, written, on_disk):
    Path("photos/0.png").rename(Path("photos", on_disk))
    write("one.tps", [(written, TRUTH[0])])
    again("one.tps", out)
    Path(f"{out}.estimates").unlink()  # so that the name alone finds it
    again(out, "new.json")
    assert len(points_in(out)) == len(annotations("new.json")) == 6
    if written.startswith("-"):
        assert all(Path("photos", name).is_file() for name, _ in points_in(out))


@every_format
def test_any_name_of_a_point_reads_back(again, estimator, out):
    names = ["left\neye", "=right, eye", ' "nose" ', "1", "a;-b\r\nc"]
    write("one.json", [0], names)
    again("one.json", out)
    again("one.json", out)
    assert not estimator.requests and points_in(out)[0][1] == TRUTH[0]
    if out.endswith(".csv"):
        assert not any(cell.startswith("=") for row in table(out) for cell in row)


def test_a_copy_of_a_photo_in_the_folder_gets_its_own_row(again):
    shutil.copy("photos/0.png", "photos/copy.png")
    write("one.json", [0])
    for _ in range(2):
        again("one.json")
        assert [name for name, _ in points_in("out.json")] == [*(f"{i}.png" for i in range(6)), "copy.png"]


def test_a_frame_of_one_video_is_not_taken_for_its_namesake_in_another(again, estimator):
    for video, photo in ("v1", 0), ("v2", 1):
        Path("labeled-data", video).mkdir(parents=True)
        Path("labeled-data", video, "0.png").write_bytes(PHOTOS[photo])
    first, second = (f"labeled-data/{video}/CollectedData_me.csv" for video in ("v1", "v2"))
    write(first, [("labeled-data/v1/0.png", TRUTH[0])])
    again(first, second, images="labeled-data/v2")
    assert estimator.requests[0].a.image == PHOTOS[0]
    assert [name for name, _ in points_in(second)] == ["labeled-data/v2/0.png"]


def test_a_second_animal_joins_the_first_even_under_its_id(again):
    left, right = ([[x / 3 + shift, y] for x, y in TRUTH[0]] for shift in (0, 200))
    write("left.json", [("0.png", left)])
    write("right.json", [("0.png", right)])
    again("left.json")
    again("out.json", "out.json", "--templates", "right.json")
    assert [points for name, points in points_in("out.json") if name == "0.png"] == [left, right]


def test_a_template_that_is_no_longer_given_stays_in_the_output_and_serves_no_more(again, estimator):
    write("few.json", [0, 1])
    again("few.json")
    write("few.json", [0])
    again("few.json")
    assert estimator.templates == [TRUTH[0]] and points_in("out.json")[1][1] == TRUTH[1]


@every_format
def test_an_object_whose_points_are_all_deleted_stays_without_any(run, again, out):
    write("one.json", [0])
    again("one.json", out)
    assert "only estimates" in run("photos/2.png", out, "photos", "--out", "new.json", code=1)
    for index in range(5):
        move(out, 1, index, None)
    for tolerance in "23":
        again(out, out, "--tolerance", tolerance)
        assert points_in(out)[1] == ("1.png", [None] * 5)


def test_a_folders_readable_images_go_along_unlabelled_and_small(again, estimator):
    write("few.json", [0])
    Path("photos/broken.png").write_text("?")
    Image.open("photos/5.png").resize((2000, 1500)).save("photos/5.png")
    again("few.json", code=1)
    first, *others = (one.templates for one in estimator.requests)
    assert [one.keypoints for one in first] == [None] * 5 and all(one == first for one in others)
    assert max(displayed_size(one.image) for one in first) == (1024, 768)
