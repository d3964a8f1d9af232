"""Never the wrong points, and never lost work."""

import json
import subprocess

import pytest
from PIL import Image

from benchmarks.cluster import EXAMPLE, wait_until
from tests.helpers import LEFT, POINTS_A, POINTS_B, RIGHT, TRUTH, encoded

OBJECTS = {
    "1.png": [[30, 40]],
    "2.png": [[50, 60]],
    "3.png": [[70, 80], [90, 100]],
    "4.png": [[110, 120], [130, 140]],
}
COCO = {
    "images": [{"id": name, "file_name": name} for name in OBJECTS],
    "annotations": [
        {"id": x, "image_id": name, "keypoints": [x, y, 2, x + 9, y + 20, 2], "bbox": [x - 9, y - 9, 50, 50]}
        for name, points in OBJECTS.items()
        for x, y in points
    ],
}


def photo(width):
    return encoded(Image.open(LEFT).resize((width, 250)))


def test_the_next_photo_of_a_coco_file_gets_its_own_points_and_objects(user):
    page = user.page
    user.loads("a", "image", "1.png", photo(370))
    user.loads("a", "points", "all.json", json.dumps(COCO))
    user.sees("#side-a [name=about]", "2 points")
    page.mouse.click(*user.place("a", (300, 200)))
    user.loads("a", "image", "2.png", photo(360))
    user.sees("#side-a [name=about]", "2.png")
    page.reload()
    user.sees("#side-a .standing", "dropped your edits")
    assert user.points("a") == [[50, 60], [59, 80]]
    for name, number in ("3.png", 90), ("4.png", 110):
        user.loads("a", "image", name, photo(360))
        user.sees("#side-a [name=about]", f"{name}, 360 × 250 · 0 points")
        assert page.locator("#side-a [name=object] option").count() == 3
        page.select_option("#side-a [name=object]", str(number))
        user.sees("#side-a [name=about]", "2 points")
        assert user.points("a")[0][0] == number

    user.loads("a", "image", "unlisted.png", photo(360))
    user.sees("#side-a .standing", "These are the points of 4.png")
    page.mouse.click(*user.place("a", (300, 200), (360, 250)))
    page.reload()
    user.sees("#side-a .standing", "These are the points of 4.png")
    assert user.points("a") and user.saved_name == "4.points.json"


def test_dropped_points_follow_their_images_name(visit):
    user = visit()
    user.drops("a", {name: (EXAMPLE / name).read_bytes() for name in ("left.jpg", "right.jpg", "right.json")})
    user.sees("#side-b [name=about]", "right.jpg, 370 × 250 · 10 points")
    user.sees("#side-a [name=about]", "left.jpg, 370 × 250 · 0 points")


def test_copied_requests_keep_images_of_one_name_apart_and_wait_for_a_long_job(user, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for key, path in ("a", LEFT), ("b", RIGHT):
        user.loads(key, "image", "0.jpg", path.read_bytes())
        (tmp_path / key).mkdir()
        (tmp_path / key / "0.jpg").write_bytes(path.read_bytes())
    user.sees("#side-b .standing", "These are the points of right.jpg")
    script, names = user.copies("curl").replace("wait=60", "wait=0.01"), {}
    assert "a/0.jpg and b/0.jpg" in user.page.text_content("#request p")
    result = json.loads(subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout)[
        "result"
    ]
    exec(user.copies("python"), names)
    assert [one["b"] for one in result["matches"]] == [one.b for one in names["result"].matches] == TRUTH
    assert result["provenance"]["a"]["image_sha256"] != result["provenance"]["b"]["image_sha256"]


@pytest.mark.parametrize("is_sending", [False, True], ids=["while it runs", "while its submit is unanswered"])
def test_a_cancel_during_a_network_cut_is_sent_afterwards(user, embedded, is_sending):
    page = user.page
    user.sets(model="slow", samples=100_000)
    if not is_sending:
        user.starts()
    page.evaluate(
        """() => {
            const send = fetch;
            window.isCut = true;
            window.fetch = async (path, init) => {
                const reply = (!isCut || path.endsWith("upload")) && (await send(path, init));
                return isCut ? Promise.reject() : reply;
            };
        }"""
    )
    if is_sending:
        page.click("#run")
    user.sees("[data-for=run]", "Trying again")
    page.click("#cancel")
    user.sees("#way", "canceling")
    page.evaluate("isCut = false")
    user.sees("[data-for=run]", "The job was canceled.")
    assert embedded.http.get("/v1/jobs?limit=1").json()["jobs"][0]["status"] == "canceled"


def test_a_duplicated_tab_keeps_its_own_work(user):
    with user.page.expect_popup() as opened:
        user.page.evaluate("open(location.href)")  # which copies the session, as duplicating does
    twin = type(user)(opened.value)
    twin.sees("#side-a [name=about]", "10 points")
    twin.page.mouse.click(*twin.place("a", (300, 200)))
    twin.sees("#side-a [name=about]", "11 points")
    user.page.click("#side-a [name=clear]")
    for one, count in (twin, "11 points"), (user, "· 0 points"):
        one.page.reload()
        one.sees("#side-a [name=about]", count)


def test_what_drops_edits_or_a_drawn_box_says_so_and_a_box_stays_with_its_photo(user):
    page, box = user.page, "#side-a [name=box]"

    def draws():
        page.check("[value=box]")
        user.drags(user.place("a", (350, 240)), user.place("a", (10, 20)))
        assert page.input_value(box)

    user.loads("a", "points", "plain.csv", "x,y\n20,30\n140,50\n")
    user.sees("#side-a [name=about]", "2 points")
    page.mouse.click(*user.place("a", (300, 200)))
    page.select_option("#side-a [name=frame]", "y_up")
    user.sees("#side-a .standing", "dropped your edits")
    draws()
    page.click("#side-a [name=clear]")
    assert not page.input_value(box)
    draws()
    user.loads("a", "image", "3.png", photo(370))
    user.sees("#side-a .standing", "dropped the box that you drew")
    assert not page.input_value(box)
    user.loads("a", "points", "all.json", json.dumps(COCO))
    user.sees("#side-a .standing", "several objects")
    draws()
    page.select_option("#side-a [name=object]", "70")
    user.sees("#side-a .standing", "dropped the box that you drew")


def test_the_page_loads_what_it_saves(user):
    page = user.page
    for text, cause in (
        ("300, 200, 900, 900", "far outside"),
        ("5, 5, 6, 90", "two pixels"),
        ("-9, 0, 380, 250", ""),
    ):
        user.types("#side-a [name=box]", text)
        user.sees("[data-for='a.box']", cause) if cause else user.sees_no("[data-for='a.box']")
    page.mouse.click(*user.place("a", POINTS_A[0]))
    page.focus("#name")
    page.keyboard.type("long " * 42)
    saved = user.saves("#side-a [name=save]")
    user.loads("b", "points", "saved.json", saved)
    user.sees("#side-b [name=reading]", "saved.json was read")
    assert user.saves("#side-b [name=save]") == saved and user.points("b") != POINTS_B


def test_two_photos_dropped_with_one_coco_file_each_get_their_points(visit):
    user = visit()
    user.drops("a", {"1.png": photo(370), "2.png": photo(360), "all.json": json.dumps(COCO).encode()})
    user.sees("#side-b [name=about]", "2.png, 360 × 250 · 2 points")
    assert [user.points(key)[0] for key in "ab"] == [[30, 40], [50, 60]]
    user = visit()
    user.drops("a", {"0.png": photo(370), "2.png": photo(360), "all.json": json.dumps(COCO).encode()})
    user.sees("#side-b [name=about]", "2 points")
    user.sees("#side-a [name=about]", "0 points")
    user.sees_no("#side-a .standing")


@pytest.mark.parametrize(
    ("name", "words"), [("other.jpg", "of left.jpg"), ("left.jpg", "of another left.jpg")]
)
@pytest.mark.parametrize("is_from_a_file", [True, False])
def test_points_on_another_photo_bar_a_run_until_they_are_kept(user, name, words, is_from_a_file):
    page = user.page
    if is_from_a_file:
        user.loads("a", "points", "points.json", json.dumps(POINTS_A))
    user.loads("a", "image", name, photo(370))
    user.sees("#side-a .standing", words)
    page.click("#run")
    user.sees("[data-for=run]", "Not run")
    if is_from_a_file:
        page.select_option("#side-a [name=frame]", "pixels")
        user.sees_no("[data-for=run]")
    page.click("#copy-curl")
    user.sees("[data-for=run]", words)
    user.loads("a", "image", "left.jpg", LEFT.read_bytes())
    user.sees_no("#side-a .standing")
    user.loads("a", "image", name, photo(370))
    page.click("#side-a [name=keep]")
    user.runs()
    assert user.points("a") == POINTS_A


def test_points_that_are_kept_after_a_folder_was_opened_are_its_template(user):
    user.loads("a", "image", "other.png", photo(370))
    user.drops("b", {f"{width}.png": photo(width) for width in (340, 350, 360)})
    user.sees("#folder output", "1 of 3")
    user.page.click("#side-a [name=keep]")
    user.runs("Transferred 10 points")


def test_an_image_of_an_unknown_kind_does_not_send_its_points_to_the_other_side(user):
    user.drops("a", {"scan.dcm": bytes(128) + b"DICM", "scan.json": b"[[1, 2], [30, 40]]"})
    user.sees("[data-for='a.points']", "Which side are scan.dcm and scan.json for?")
    assert user.points("b") == POINTS_B


def test_a_refused_image_does_not_bar_the_next_ones_points(user):
    page, held = user.page, []
    page.route("**/v1/page/picture", lambda route: held.append(route), times=1)
    user.drops("a", {"broken.png": b"\x89PNG"})
    user.drops("a", {"good.png": photo(370), "good.json": b"[[1, 2], [30, 40]]"})
    wait_until(lambda: page.wait_for_timeout(20) or held, 20)[0].continue_()
    user.sees("#side-a [name=about]", "good.png, 370 × 250 · 2 points")


def test_a_drawn_box_does_not_go_to_another_object(user):
    page, box = user.page, "#side-a [name=box]"
    user.loads("a", "points", "two.csv", "frame,x,y\n1,20,30\n1,50,60\n2,90,90\n2,320,210\n")
    user.sees("#side-a .standing", "several objects")
    user.types(box, "10, 10, 100, 100")
    page.select_option("#side-a [name=object]", "0")
    user.loads("a", "points", "corrected.csv", "frame,x,y\n1,21,30\n1,50,60\n2,90,90\n2,320,210\n")
    user.sees("#side-a .standing", "corrected.csv holds several objects")
    page.select_option("#side-a [name=object]", "0")
    user.sees("#side-a [name=reading]", "corrected.csv")
    assert page.input_value(box) == "10, 10, 100, 100"
    page.select_option("#side-a [name=object]", "1")
    user.sees("#side-a .standing", "dropped the box that you drew")
    user.types(box, "10, 10, 100, 100")
    user.loads("a", "points", "far.csv", "x,y\n200,200\n300,200\n")
    user.sees("#side-a [name=reading]", "far.csv")
    assert not page.input_value(box)


@pytest.mark.parametrize("is_dropped", [True, False], ids=["dropped", "chosen"])
def test_what_waited_for_a_refused_image_does_not_go_on_with_the_one_before(user, is_dropped):
    page, held, files = user.page, [], {"broken.png": b"\x89PNG", "broken.csv": b"x,y\n1,2\n30,40\n"}
    page.route("**/v1/page/picture", lambda route: held.append(route))
    if is_dropped:
        user.drops("b", files)
    else:
        for kind, file in zip(("image", "points"), files.items(), strict=True):
            user.loads("b", kind, *file)
    page.click("#run")
    wait_until(lambda: page.wait_for_timeout(20) or held, 20)[0].continue_()
    user.sees("[data-for=run]", "Not run: see the message by image b")
    user.sees("[data-for='b.points']", "broken.csv was not loaded")
    assert user.points("b") == POINTS_B
    page.mouse.click(*user.place("b", (300, 200)))
    user.sees("[data-for='b.image']", "broken.png was not loaded")
