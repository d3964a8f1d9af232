"""Transferred points are corrected."""

import json

import numpy as np

from tests.helpers import encoded
from tests.labels.helpers import NAMES, SPECIMENS

SIZE = 300, 300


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

    assert json.loads(user.saves("#save-json"))["transferred"][0]["point_b"] == user.points("b")[0]
    first_job = user.job_id

    user.sets(tolerance=20)
    user.runs("Transferred 5 points")
    user.sees("#summary", "within 20 px")
    page.evaluate("id => location.hash = `job=${id}`", first_job)
    user.sees("#summary", "within 0.02 px")
    page.reload()
    saved = json.loads(user.saves("#side-b [name=save]"))
    assert saved["labels"] == NAMES
    assert np.abs(np.subtract(saved["keypoints"], [(30, 30), truth[1], (270, 270), *truth[3:]])).max() < 1

    user.loads("b", "points", "saved.json", json.dumps(saved))
    user.sees("#side-b [name=reading]", "saved.json was read")
    user.sees("#side-b [name=about]", "5 points, 3 to check")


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
