"""Transferred points are corrected, and a folder becomes one file of labels."""

import json
from hashlib import sha256

import numpy as np
import pytest

from certmatch.keypoints import read_objects
from tests.helpers import encoded
from tests.specimens import NAMES, specimen

SPECIMENS, SIZE = [specimen(seed) for seed in range(4)], (300, 300)


@pytest.fixture
def labeller(visit):
    user, (image, points) = visit(), SPECIMENS[0]
    user.loads("a", "image", "template.png", encoded(image))
    user.loads("a", "points", "template.json", json.dumps(dict(zip(NAMES, points, strict=True))))
    user.sees("#side-a [name=about]", "5 points")
    user.page.click("#show-settings")
    user.sets(model="otgm")
    user.page.click("#show-settings")
    return user


def test_transferred_points_are_bs_own_to_drag_delete_place_again_and_save(labeller):
    user, page, (image, truth) = labeller, labeller.page, SPECIMENS[1]
    user.loads("b", "image", "new.png", encoded(image))
    user.sets(tolerance=0.02)
    user.runs("Transferred 5 points")
    user.sees("#side-b [name=about]", "5 points, 5 to check")
    saved = json.loads(user.saves("#side-b [name=save]"))
    assert saved["labels"] == NAMES and np.abs(np.subtract(saved["keypoints"], truth)).max() < 1

    page.evaluate("scrollTo(0, 0)")
    user.drags(user.place("b", truth[0], SIZE), user.place("b", (30, 30), SIZE))
    page.mouse.click(*user.place("b", truth[2], SIZE))
    page.keyboard.press("Delete")
    user.sees("#side-b [name=about]", "4 points, 1 missing, 3 to check")
    user.sees("#side-b [name=slot]", "2 nose")
    page.mouse.click(*user.place("b", (270, 270), SIZE))
    user.sees_no("#old")
    assert (user.points("a"), user.column("trusted")[:3]) == (
        SPECIMENS[0][1],
        ["set by you", "no: low confidence", "set by you"],
    )

    user.sets(tolerance=20)
    user.runs("Transferred 5 points")
    user.sees("#summary", "within 20 px")
    page.reload()
    saved = json.loads(user.saves("#side-b [name=save]"))
    assert saved["labels"] == NAMES
    assert np.abs(np.subtract(saved["keypoints"], [(30, 30), truth[1], (270, 270), *truth[3:]])).max() < 1


def test_a_folder_is_stepped_through_and_corrected_images_become_templates(labeller, embedded, tmp_path):
    user, page = labeller, labeller.page
    for name, (image, _) in zip(("2.png", "10.png", "11.png"), SPECIMENS[1:], strict=True):
        image.save(tmp_path / name)
    (tmp_path / "3.png").write_text("broken")
    (tmp_path / "notes.txt").touch()
    # A real drop, which alone gives the page a folder's entries.
    x, y = user.place("b", (150, 150), SIZE)
    drag = {"x": x, "y": y, "data": {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, **drag})
    user.sees("#folder output", "1 of 4")
    user.runs("Transferred 5 points")
    page.evaluate("scrollTo(0, 0)")
    page.mouse.click(*user.place("b", SPECIMENS[1][1][1], SIZE))
    page.keyboard.press("ArrowRight")
    user.sees("#folder output", "1 labelled · 1 checked")
    corrected = user.points("b")

    page.click("#next")
    user.sees("[data-for=folder]", "3.png was not loaded")
    page.click("#next")
    user.sees("#side-b [name=about]", "10.png, 300 × 300 · 5 points")
    assert len(embedded.http.get(f"/v1/jobs/{user.job_id}").json()["result"]["provenance"]["templates"]) == 1
    assert '"image": "2.png"' in user.copies("python")
    page.reload()
    page.click("#previous")
    user.sees("#folder output", "1 of 3 · 2 labelled · 1 checked")
    assert user.points("b") == corrected

    content = user.saves("#save-labels")
    objects = [*read_objects(content).values()]
    assert [(one.image_name, one.labels) for one in objects] == [
        (one, NAMES) for one in ("template.png", "2.png", "10.png")
    ]
    assert [*map(list, objects[1].points)] == corrected
    assert ["estimate" in one for one in json.loads(content)["annotations"]] == [False, False, True]
    page.select_option("#label-file", "labels.tps")
    assert user.saves("#save-labels").count(b"LM=5") == 3


def opens(user, folder, specimens):
    for name, index in specimens.items():
        (folder / name).write_bytes(encoded(SPECIMENS[index][0]))
    user.page.set_input_files("#side-b [name=folder]", folder)
    user.sees("#folder output", f"1 of {len(specimens)}")


def saved_points(user):
    return {one.image_name: one.points for one in read_objects(user.saves("#save-labels")).values()}


def test_labels_are_saved_and_used_by_name_whatever_their_order(labeller, tmp_path):
    user, truth = labeller, SPECIMENS[1][1]
    opens(user, tmp_path, {"1.png": 1, "2.png": 2})
    named = {name.upper(): point for name, point in zip(NAMES[:0:-1], truth[:0:-1], strict=True)}
    user.loads("b", "points", "1.json", json.dumps(named))
    user.sees("#side-b [name=about]", "4 points")
    user.page.click("#next")
    user.sees("#side-b [name=about]", "2.png, 300 × 300 · 5 points")
    saved = saved_points(user)
    assert saved["1.png"] == [None, *map(tuple, truth[1:])]
    assert np.abs(np.subtract(saved["2.png"], SPECIMENS[2][1])).max() < 1.5


def test_a_photo_is_known_by_its_content_and_not_by_its_name(labeller, tmp_path):
    user = labeller
    opens(user, tmp_path, {"copy.png": 0, "template.png": 1})
    user.runs("Transferred 5 points")
    assert user.points("b") == SPECIMENS[0][1]
    user.page.click("#next")
    user.sees("#side-b [name=about]", "template.png, 300 × 300 · 5 points")
    user.page.check("#checked")
    saved, images = saved_points(user), json.loads(user.saves("#save-labels"))["images"]
    assert [*saved] == ["template/template.png", "template.png"]
    assert saved["template/template.png"] == [*map(tuple, SPECIMENS[0][1])]
    assert [one["sha256"] for one in images] == [sha256(encoded(one)).hexdigest() for one, _ in SPECIMENS[:2]]


def test_estimates_stay_estimates_through_a_swap_and_a_saved_file(labeller, tmp_path):
    user, page = labeller, labeller.page
    opens(user, tmp_path, {"1.png": 1})
    user.sets(tolerance=0.02)
    user.runs("Transferred 5 points")

    def annotations():
        notes = json.loads(user.saves("#save-labels"))["annotations"]
        return sorted(("estimate" in one, len(one["needs_review"])) for one in notes)

    for _ in range(2):
        page.click("#swap")
        assert annotations() == [(False, 0), (True, 5)]
    user.loads("b", "points", "labels.json", user.saves("#save-labels"))
    user.sees("#side-b [name=reading]", "labels.json was read")
    assert annotations() == [(False, 0), (True, 5)]

    page.evaluate("scrollTo(0, 0)")
    user.drags(user.place("b", SPECIMENS[1][1][0], SIZE), user.place("b", (30, 30), SIZE))
    page.uncheck("#checked")
    assert annotations() == [(False, 0), (False, 4)]


def test_the_service_looks_at_no_file_that_a_label_names(embedded):
    images = [{"name": __file__, "size": SIZE, "landmarks": [{"at": [1, 2]}]}]
    reply = embedded.http.post(
        "/v1/page/labels", json={"file_name": "a.json", "names": ["x"], "images": images}
    )
    assert reply.json()["images"] == [{"id": 1, "file_name": __file__, "width": 300, "height": 300}]


def test_names_do_not_cover_each_other(labeller):
    crowd = {f"a long name {index}": (140 + 3 * index, 150 + index) for index in range(12)}
    labeller.loads("a", "points", "crowd.json", json.dumps(crowd))
    labeller.sees("#side-a [name=about]", "12 points")
    boxes = labeller.page.evaluate(
        """async () => {
            const pen = document.querySelector("canvas").getContext("2d"), boxes = new Map();
            pen.fillText = (text, x, y) => boxes.set(text, [x, x + pen.measureText(text).width, y]);
            document.querySelector("#fit").click();
            await new Promise(requestAnimationFrame);
            return [...boxes.values()];
        }"""
    )
    overlaps = [
        a[0] < b[1] and b[0] < a[1] and abs(a[2] - b[2]) < 12 for i, a in enumerate(boxes) for b in boxes[:i]
    ]
    assert len(boxes) >= 4 and not any(overlaps)
