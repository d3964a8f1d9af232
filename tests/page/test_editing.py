import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.cluster import wait_until
from tests.client.writers import lines
from tests.helpers import LEFT, POINTS_A, POINTS_B, encoded, read_keypoints


def test_mouse_and_keys_edit_points_and_undo_undoes_all_of_it_after_a_reload(user):
    page, keys = user.page, user.page.keyboard
    page.mouse.click(*user.place("a", (300, 200)))
    user.drags(user.place("a", POINTS_A[2]), user.place("a", (200, 30)))
    for key in ("n", "ArrowRight", "Shift+ArrowDown", "n", "Delete"):
        keys.press(key)
    page.select_option("#side-a [name=slot]", "")
    page.press("#side-a .pane", "Enter")
    page.fill("#name", "middle")
    page.check("[value=box]")
    user.drags(user.place("a", (350, 240)), user.place("a", (10, 20)))
    page.reload()
    saved = json.loads(user.saves("#side-a [name=save]"))
    edited = [*POINTS_A[:2], (200, 30), np.add(POINTS_A[3], (1, 10)), *POINTS_A[5:], (300, 200), (185, 125)]
    assert read_keypoints(json.dumps(saved).encode()).image_size == (370, 250)
    assert (saved["keypoints"].pop(4), saved["labels"]) == (None, [None] * 11 + ["middle"])
    assert np.abs(np.subtract(saved["keypoints"], edited)).max() < 1
    assert saved["box"] == pytest.approx([10, 20, 350, 240], abs=1)

    page.click("#side-a [name=clear]")
    for _ in range(8):
        keys.press("Control+z")
    assert (user.points("a"), page.input_value("#side-a [name=box]")) == (POINTS_A, "")
    page.click("#redo")
    user.sees("#side-a [name=about]", "11 points")


def test_a_click_moves_neither_a_point_nor_the_pictures_at_any_width(user):
    page = user.page
    for width in range(770, 1000, 25):
        page.set_viewport_size({"width": width, "height": 900})
        page.press("#side-a .pane", "Escape")
        before, (x, y) = user.panes(), user.place("a", POINTS_A[1])
        user.drags((x, y), (x + 1, y))
        user.sees("#selection", "a 1 at 177.2, 150.2")
        assert user.panes() == before
    page.mouse.down()
    page.evaluate("document.querySelector('#show-recent').click()")  # whatever does move the page
    page.mouse.move(x, y)
    page.mouse.up()
    assert user.panes() != before and user.points("a") == POINTS_A


def test_a_run_ends_a_row_of_nudges(user):
    page = user.page
    for key in "n", "ArrowRight", "ArrowRight":
        page.press("#side-a .pane", key)
    user.runs()
    page.press("#side-a .pane", "ArrowRight")
    user.sees("#old", "This result is old")
    page.click("#undo")
    user.sees_no("#old")
    assert user.points("a")[0] == pytest.approx(np.add(POINTS_A[0], (2, 0)), abs=0.01)
    page.click("#undo")
    assert user.points("a") == POINTS_A


@pytest.mark.parametrize("index", [2, 9])
def test_a_point_that_is_deleted_during_its_drag_stays_deleted(user, index):
    mouse = user.page.mouse
    mouse.move(*user.place("a", POINTS_A[index]))
    mouse.down()
    mouse.move(*user.place("a", (200, 30)))
    user.page.keyboard.press("Delete")
    user.colour_at(user.place("a", (200, 30)))
    mouse.up()
    assert [*filter(None, user.points("a"))] == POINTS_A[:index] + POINTS_A[index + 1 :]


def test_shift_and_an_arrow_move_a_point_visibly_on_a_large_photo(visit):
    user = visit()
    user.loads("a", "image", "large.jpg", encoded(Image.new("L", (6000, 4000)), "JPEG"))
    user.sees("#side-a [name=about]", "6000 × 4000")
    for key in "Enter", "Shift+ArrowRight", "ArrowDown":
        user.page.press("#side-a .pane", key)
    (point,) = user.points("a")
    start, end = (user.place("a", one, (6000, 4000)) for one in ((3000, 2000), point))
    assert (end[0] - start[0], point[1]) == (pytest.approx(10, abs=0.1), 2001)


def test_zoom_keeps_what_is_under_the_pointer_and_a_drag_pans(user):
    page, place = user.page, user.place("b", (100, 200))
    page.mouse.move(*place)
    page.mouse.wheel(0, -150)
    user.drags(place, np.add(place, (-30, 0)).tolist())
    page.mouse.click(*place)
    moved = 30 / 1.5 / (user.place("b", (101, 200))[0] - place[0])
    assert user.points("b")[10:] == [pytest.approx([100 + moved, 200], abs=1)]


def test_a_refused_file_loses_nothing_and_objects_and_frames_come_from_lists(user):
    user.loads("a", "points", "broken.csv", "x,y\n1,2\n3,4o\n")
    user.sees("#side-a .standing", "broken.csv was not read. Line 3: '4o' is not a number")
    user.loads("a", "image", "notes.txt", "these are some notes")
    user.sees("[data-for='a.image']", "seems to be text")
    user.page.click("#run")
    user.sees("[data-for=run]", "see the message by image a")
    user.page.click("#side-a [name=dismiss]")
    user.sees_no("[data-for=run]")
    assert user.points("a") == POINTS_A

    user.loads(
        "b",
        "points",
        "two.csv",
        lines([("frame", "x", "y"), *((n, 0.1 * n, y) for n in (1, 2) for y in (0.2, 0.4))]),
    )
    user.sees("#side-b .standing", "holds several objects")
    user.page.click("#run")
    user.sees("[data-for=run]", "see the message by image b")
    user.page.select_option("#side-b [name=object]", label="1: frame 2, 2 points from (0.2, 0.2)")
    user.sees("#side-b .standing", "state the frame above")
    user.page.select_option("#side-b [name=frame]", "normalised")
    user.sees("#side-b [name=reading]", "two.csv was read as table. Normalised coordinates were scaled")
    assert user.points("b") == [[74, 50], [74, 100]]
    user.page.click("#undo")
    assert user.points("b") == POINTS_B


def test_an_edit_does_not_get_a_file_past_the_check_that_it_fits_its_image(visit):
    user, labelled = visit(), json.dumps({"points": POINTS_A, "image_size": [370, 250]})
    user.loads("a", "points", "left.json", labelled)
    user.sees("#side-a .standing", "once its image is loaded")
    for key in "ab":
        user.loads(key, "image", "left.jpg", LEFT.read_bytes())
    user.sees("#side-a [name=about]", "10 points")
    user.page.mouse.click(*user.place("a", (300, 200)))
    user.loads("a", "image", "large.png", encoded(Image.open(LEFT).resize((740, 500))))
    user.sees("#side-a .standing", "labelled on a 370 x 250 image")
    user.page.mouse.click(*user.place("a", (320, 220)))
    user.sees("#side-a [name=about]", "12 points")
    user.page.click("#run")
    user.sees("[data-for=run]", "Not run")
    user.loads("a", "image", "left.jpg", LEFT.read_bytes())
    user.sees_no("#side-a .standing")


def test_dropped_pictures_are_shown_as_the_service_decodes_them(visit):
    user, exif, halves = visit(), Image.Exif(), np.zeros((40, 80, 3), np.uint8)
    exif[0x0112], halves[:, :40] = 6, 255  # turned, the white half is on top
    files = {
        "1.webp": encoded(Image.fromarray(halves), "WEBP", exif=exif, lossless=True),
        "2.tif": encoded(Image.fromarray(halves[..., 0].astype(np.float32) / 250), "TIFF"),
    }
    user.drops("b", files)
    user.sees("#side-b [name=about]", "2.tif, 80 × 40")
    user.sees("#side-a [name=about]", "1.webp, 40 × 80")
    places = [
        user.place("a", (30, 10), (40, 80)),
        user.place("a", (10, 70), (40, 80)),
        user.place("b", (10, 30), (80, 40)),
    ]
    wait_until(lambda: [user.colour_at(place)[0] for place in places] == [255, 0, 255], 20)


def test_a_phone_taps_drags_pinches_and_runs_with_nothing_off_its_edge(visit):
    user = visit(viewport={"width": 360, "height": 800}, is_mobile=True, has_touch=True)
    page, swipes = user.page, user.swipes
    page.tap("#example")
    user.sees("#side-b [name=about]", "10 points")
    page.touchscreen.tap(*user.place("a", (300, 200)))
    swipes([user.place("a", (300, 200))], [user.place("a", (300, 120))])
    assert user.points("a")[10] == pytest.approx([300, 120], abs=2)
    page.tap("#delete")
    page.evaluate("scrollTo(0, 0)")
    x, y = user.place("a", (240, 140))
    swipes([(x, y), (x + 30, y)], [(x, y), (x + 60, y)])
    page.touchscreen.tap(x + 60, y)
    assert user.points("a")[10] == pytest.approx([240 + 30 * 370 / 344, 140], abs=3)
    page.tap("#undo")
    page.tap("#show-settings")
    user.sets(seed=1, samples=100)
    user.runs()
    expect(page.locator("#save-csv")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
