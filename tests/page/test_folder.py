"""A folder becomes one file of labels, and none of a person's is lost on the way."""

import json
import random
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from certmatch.cli import main
from tests.labels.helpers import NAMES, PHOTOS, TRUTH, annotations, edit, points_in, write
from tests.page.user import User

SIZE = 300, 300


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for index in 1, 2, 3:
        Path(f"photos/{index}.png").write_bytes(PHOTOS[index])
    return tmp_path / "photos"


def opens(user, folder, count=3):
    user.chooses_folder(folder)
    user.sees("#folder output", f"1 of {count}")


def transfers_to_all(user, outcome="Transferred to"):
    user.page.click("#transfer-all")
    user.sees("[data-for=folder]", outcome)
    user.sees("#transfer-all", "Transfer to all")


def shows(user, name):
    user.page.select_option(
        "#folder-list", user.page.locator("#folder-list option", has_text=name).get_attribute("value")
    )
    user.sees("#side-b [name=about]", name)


def nudges(user, index=0, key="ArrowRight"):
    """On b."""
    for one in "Escape", *"n" * (index + 1), key:
        user.page.press("#side-b .pane", one)


def saved(user, name="labels.json"):
    user.page.select_option("#label-file", name)
    Path(name).write_bytes(user.saves("#save-labels"))
    assert len(dict(points_in(name))) == len(points_in(name))
    return dict(points_in(name))


def labels(user):
    """By image and landmark, the points that the saved file gives as a person's."""
    points = saved(user)
    return {
        (name, index): points[name][index]
        for name, one in zip(points, annotations("labels.json"), strict=True)
        for index, mark in enumerate(one.get("estimate", [None] * len(points[name])))
        if mark is None
    }


def test_a_folder_is_stepped_through_and_a_corrected_point_becomes_a_template(labeller, embedded, folder):
    user, page = labeller, labeller.page
    Path("photos/1.png").rename("photos/10.png")
    Path("photos/4.png").write_text("broken")
    Path("photos/notes.txt").touch()
    if user.is_in_firefox:
        pytest.skip("only Chromium can be made to drop a folder")
    # A real drop, which alone gives the page a folder's entries.
    x, y = user.place("b", (150, 150), SIZE)
    drag = {"x": x, "y": y, "data": {"items": [], "files": [str(folder)], "dragOperationsMask": 1}}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, **drag})
    user.sees("[data-for=folder]", "4.png was not loaded")
    user.sets(tolerance=0.02)
    user.runs("Transferred 5 points")
    nudges(user, 1)
    nudges(user, 3, "a")
    user.sees("#folder-list", "2.png · 3 to review, 2 yours")
    user.sees("#folder output", "1 of 3 · 1 with points · 0 checked")
    expect(page.locator("#checked")).not_to_be_checked()
    corrected = user.points("b")

    with page.expect_request("**/jobs/upload"):
        page.click("#next")
    user.sees("#side-b [name=about]", "3.png, 300 × 300 · 5 points")
    assert len(embedded.http.get(f"/v1/jobs/{user.job_id}").json()["result"]["provenance"]["templates"]) == 1
    assert (
        f'{[None, corrected[1], None, corrected[3], None]}, "partial": True, "image": "2.png"'
        in user.copies("python")
    )
    page.check("#checked")
    page.check("#worst-first")
    expect(page.locator("#folder-list option")).to_contain_text(
        ["2.png", "10.png · no points", "3.png · checked"]
    )
    page.reload()
    page.click("#previous")
    user.sees("#folder output", "1 of 3 · 2 with points · 1 checked")

    assert [*saved(user)] == ["template.png", "2.png", "3.png"] and saved(user)["2.png"] == corrected
    assert len(json.loads(Path("labels.json").read_text())["images"]) == 4
    assert len(labels(user)) == 12
    assert [*saved(user, "labels.tps")] == ["template.png", "2.png", "3.png", "10.png"]


@pytest.mark.slow
def test_the_page_and_the_command_go_on_from_each_other(visit, embedded, folder, capsys):
    def command(name):
        assert main(["transfer", "--templates", name, "photos", "--out", name, "--url", embedded.url]) == 0
        return capsys.readouterr().err

    Path("photos/3.png").rename("photos/-10C_wing.png")
    write("all.json", [1])
    edit("all.json", lambda notes: notes[0].update(bbox=[5, 5, 290, 290], mine="kept"))
    user = visit()
    user.loads("a", "image", "1.png", PHOTOS[1])
    user.loads("a", "points", "all.json", Path("all.json").read_bytes())
    opens(user, folder)
    transfers_to_all(user, "Transferred to 2 images")
    shows(user, "2.png")
    nudges(user)
    transfers_to_all(user)
    assert all(Path("photos", name).is_file() for name in saved(user, "CollectedData_certmatch.csv"))
    on_the_page = saved(user)
    assert len(on_the_page) == 3 and annotations("labels.json")[0]["mine"] == "kept"

    assert "estimates on 2 were up to date" in command("labels.json")
    edit("labels.json", lambda notes: [one.pop("basis", None) for one in notes], "again.json")
    assert "Each of the 2 templates" in command("again.json")
    assert all(np.allclose(points, on_the_page[name], atol=0.011) for name, points in points_in("again.json"))

    assert (
        main(
            [
                "transfer",
                "--templates",
                "again.json",
                "photos",
                "--out",
                "photos/mine.tps",
                "--url",
                embedded.url,
            ]
        )
        == 0
    )
    other = visit()
    opens(other, folder)
    other.sees("[data-for=folder]", "Read mine.tps")
    transfers_to_all(other, "All estimates are up to date")
    assert labels(other) == labels(user)


def test_labels_are_saved_and_used_by_name_and_a_stray_point_is_no_landmark(labeller, folder):
    user, page = labeller, labeller.page
    opens(user, folder)
    user.loads(
        "b",
        "points",
        "other.json",
        json.dumps(dict(zip(["fin", "gill", "lip", "scale", "tail"], TRUTH[1], strict=True))),
    )
    user.sees("[data-for='b.points']", "shares no point's name")
    named = {name.upper(): point for name, point in zip(NAMES[:0:-1], TRUTH[1][:0:-1], strict=True)}
    user.loads("b", "points", "1.json", json.dumps(named))
    user.sees("#side-b [name=about]", "4 points")
    page.click("#next")
    user.sees("#status", "Transferred 5 points")
    page.evaluate("scrollTo(0, 0)")
    page.check("[value=add]")
    page.mouse.click(*user.place("b", (20, 280), SIZE))
    user.sees("[data-for='b.points']", "pick it under")
    page.mouse.click(*user.place("a", (20, 280), SIZE))
    user.sees("#side-a [name=about]", "6 points")
    page.keyboard.press("Delete")
    points = saved(user)
    assert (
        points["1.png"] == [None, *TRUTH[1][1:]]
        and np.abs(np.subtract(points["2.png"], TRUTH[2])).max() < 1.5
    )

    nudges(user, 2, "Delete")
    user.runs("Transferred 5 points")
    expect(page.locator("#side-b [name=slot]")).to_have_value("none")
    page.select_option("#side-b [name=slot]", "2")
    page.evaluate("scrollTo(0, 0)")
    page.mouse.click(*user.place("b", (20, 280), SIZE))
    assert np.allclose(labels(user)["2.png", 2], (20, 280), atol=1)


def test_a_photo_is_known_by_its_content_and_not_by_its_name(labeller, folder):
    Path("photos/1.png").rename("photos/template.png")
    opens(labeller, folder)
    transfers_to_all(labeller)
    assert [*saved(labeller)] == ["template/template.png", "2.png", "3.png", "template.png"]
    labeller.loads("b", "image", "copy.png", PHOTOS[0])
    labeller.sees("#side-b [name=about]", "copy.png, 300 × 300 · 5 points")
    assert saved(labeller)["copy.png"] == TRUTH[0] and len(saved(labeller)) == 4
    images = json.loads(Path("labels.json").read_text())["images"]
    assert {one["file_name"]: one["sha256"] for one in images}["template.png"] == sha256(
        PHOTOS[1]
    ).hexdigest()


def test_a_fault_drops_no_image_and_closing_asks_first(labeller, folder):
    user, page, asked = labeller, labeller.page, []
    page.route("**/page/size", lambda route: route.fulfill(status=500), times=1)
    opens(user, folder)
    page.route("**/page/picture", lambda route: route.fulfill(status=500), times=1)
    page.click("#next")
    user.sees("[data-for=folder]", "2.png was not loaded")
    shows(user, "2.png")
    user.sees("#side-b [name=about]", "5 points")
    user.sees("#folder output", "2 of 3")

    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    page.click("#close-folder")
    saved(user)
    user.sees("#folder output", "2 of 3")
    page.click("#close-folder")
    user.sees_no("#folder")
    assert len(asked) == 1 and "not saved" in asked[0]


@pytest.mark.slow
def test_no_tab_hides_or_deletes_anothers_work(labeller, folder, embedded):
    def new_tab():
        (page := labeller.page.context.new_page()).goto(embedded.url)
        return User(page)

    opens(labeller, folder)
    labeller.runs("Transferred 5 points")
    stale = new_tab()
    stale.sees("#folder output", "1 of 3")
    stale.page.goto("about:blank")
    nudges(labeller)
    wanted, live = labels(labeller), new_tab()
    stale.page.goto(embedded.url)
    assert labels(stale) == labels(live) == wanted
    nudges(live, 1)
    labeller.sees("#folder-list", "2 yours")
    wanted = labels(labeller)
    for user in labeller, stale, live:
        user.page.close()

    (user := new_tab()).page.evaluate(
        """async () => {
            const { NOTHING } = await import("./web/work.js"), { store } = await import("./web/storage.js");
            const now = { ...NOTHING, madeAt: Date.now() };
            for (const id of "123456789") await store("works", { id, past: [], now, future: [] });
        }"""
    )
    user.page.close()
    user = new_tab()
    user.page.click("#show-others")
    user.page.click("#others-work button:text('Open')")
    user.sees("#folder-list", "2 yours")
    assert labels(user) == wanted


def test_a_folder_that_release_0_3_kept_in_the_browser_opens(labeller, folder):
    opens(labeller, folder)
    labeller.page.evaluate(
        """async (points) => {
            const { work } = await import("./web/work.js"), { store } = await import("./web/storage.js");
            const { key, estimates, ...a } = work().a, guess = { confidence: 0.5, radius: 4, trusted: false };
            const side = { ...a, image: work().b.image, points, estimates: [null, ...Array(4).fill(guess)] };
            const folder = work().folder.labels.objects.slice(0, 3).map(({ image }, index) => (
                { id: image.location, name: image.name, side: index ? null : side }));
            const now = { a, b: side, options: {}, folder };
            await store("works", { id: sessionStorage.tab, past: [], now, future: [] });
        }""",
        TRUTH[1],
    )
    labeller.page.reload()
    labeller.sees("#folder-list", "1.png · 4 to review, 1 yours")
    labeller.page.click("#next")
    labeller.sees("#side-b [name=about]", "2.png, 300 × 300 · 5 points")
    assert labels(labeller) == {("1.png", 0): TRUTH[1][0]} | {
        ("template.png", i): TRUTH[0][i] for i in range(5)
    }


def test_the_service_looks_at_no_file_that_a_label_names(embedded):
    image = {"name": __file__, "location": __file__, "relative_path": __file__, "size": SIZE}
    body = {
        "file_name": "a.json",
        "labels": {"names": ["x"], "objects": [{"image": image, "points": [{"at": [1, 2]}]}]},
    }
    text = embedded.http.post("/v1/page/labels/write", json=body).json()["a.json"]
    assert "sha256" not in json.loads(text)["images"][0]
    body["labels"]["objects"][0]["kept"] = {"coco": 7}
    assert embedded.http.post("/v1/page/labels/write", json=body).status_code == 422


@pytest.mark.slow
def test_a_persons_points_change_only_by_a_persons_edit(labeller, folder):
    """Every action comes once or twice, in a seeded order, each after an edit."""
    user, page, rng, names = labeller, labeller.page, random.Random(0), ["1.png", "2.png", "3.png"]
    own = {("template.png", index): at for index, at in enumerate(TRUTH[0])}
    opens(user, folder)
    first_job = user.runs("Transferred 5 points")
    transfers_to_all(user)

    def swap():
        page.click("#swap")
        user.runs("Transferred")

    def earlier_job():
        page.evaluate("id => location.hash = `job=${id}`", first_job)
        user.sees("#side-b [name=about]", "1.png")

    def one_more_image():
        user.loads("b", "image", "4.png", PHOTOS[4])
        user.sees("#folder output", "4 of 4")

    def another_template():
        user.loads("a", "image", "5.png", PHOTOS[5])
        user.loads("a", "points", "5.json", json.dumps(dict(zip(NAMES, TRUTH[5], strict=True))))
        user.sees("#side-a [name=about]", "5.png, 300 × 300 · 5 points")
        own.update({("5.png", index): at for index, at in enumerate(TRUTH[5])})

    def save_and_load(name):
        before = saved(user, name)
        user.loads("b", "points", name, Path(name).read_bytes())
        user.sees("#side-b [name=reading]", f"{name} was read")
        assert saved(user, name) == before

    def interrupted_run():
        with page.expect_request("**/jobs/upload"):
            page.click("#transfer-all")
        page.reload()

    formats = ("labels.json", "labels.csv", "labels.tps", "CollectedData_certmatch.csv")
    actions = [
        swap,
        earlier_job,
        one_more_image,
        another_template,
        interrupted_run,
        lambda: transfers_to_all(user),
    ]
    actions += [lambda name=name: save_and_load(name) for name in formats]
    for action in rng.sample(actions, len(actions)):
        shows(user, name := rng.choice(names))
        nudges(user, index := rng.randrange(5))
        own[name, index] = user.points("b")[index]
        action()
        assert labels(user) == own


@pytest.mark.slow
def test_undo_in_one_tab_keeps_anothers_edits_and_a_recent_job_shows_the_folders_object(
    labeller, folder, embedded
):
    opens(labeller, folder)
    transfers_to_all(labeller)
    (other := User(labeller.page.context.new_page())).page.goto(embedded.url)
    other.sees("#folder output", "1 of 3")
    saved(labeller)
    labeller.page.click("#close-folder")
    other.page.click("#show-recent")
    other.page.click("#recent a:text('template.png and 3.png') >> nth=0")
    other.sees("#folder output", "3 of 3")
    nudges(other)
    wanted = labels(other)
    labeller.page.click("#undo")
    assert ("3.png", 0) in wanted and labels(labeller) == labels(other) == wanted


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mine.json", "mine.tps"])
def test_a_template_that_was_edited_still_fits_its_file(visit, folder, name):
    write(name, [1, 2])
    page = (user := visit()).page
    user.loads("a", "image", "1.png", PHOTOS[1])
    user.loads("a", "points", name, Path(name).read_bytes())
    user.loads("b", "image", "5.png", PHOTOS[5])
    user.sees("#side-b [name=about]", "5.png")
    for key in "ba":
        page.mouse.click(*user.place(key, (20, 280), SIZE))
    page.mouse.click(*user.place("a", TRUTH[1][2], SIZE))
    page.fill("#name", "snout")
    opens(user, folder)
    user.sees("#side-b .standing", "dropped your edits on 5.png")
    before = user.saves("#save-labels")
    page.mouse.click(*user.place("a", (20, 280), SIZE))
    page.keyboard.press("Delete")
    expect(page.locator("#side-a [name=about]")).to_have_text("1.png, 300 × 300 · 5 points")
    page.mouse.click(*user.place("a", TRUTH[1][2], SIZE))
    page.fill("#name", "muzzle")
    assert saved(user) == {"1.png": TRUTH[1], "2.png": TRUTH[2]}
    user.loads("b", "points", "before.json", before)
    user.sees("#side-b [name=reading]", "before.json was read")
    names = json.loads(user.saves("#save-labels"))["categories"][0]["keypoints"]
    assert b"snout" in before and b"nose" not in before and (names[2], len(names)) == ("muzzle", 6)


@pytest.mark.slow
def test_a_record_counts_before_the_folder_and_after_its_file(visit, folder, embedded):
    write("one.json", [1])
    assert (
        main(["transfer", "--templates", "one.json", "photos", "--out", "a.tps", "--url", embedded.url]) == 0
    )
    user = visit()
    opens(user, folder)
    for name in "a.tps", "a.tps.estimates":
        user.loads("b", "points", name, Path(name).read_bytes())
    assert labels(user) == {("1.png", index): at for index, at in enumerate(TRUTH[1])}
    user = visit()
    user.drops(
        "a", {name: Path(name).read_bytes() for name in ("a.tps", "a.tps.estimates")} | {"2.png": PHOTOS[2]}
    )
    user.sees("#side-a [name=about]", "5 points")
    assert all(json.loads(user.saves("#side-a [name=save]"))["estimates"])


def test_two_folders_with_the_same_names_are_labelled_from_scratch(visit, folder):
    Path("more").mkdir()
    Path("more/1.png").write_bytes(PHOTOS[4])
    opens(user := visit(), folder)
    for point in TRUTH[1][:3]:
        user.page.mouse.click(*user.place("b", point, SIZE))
    user.chooses_folder("more")
    user.sees("#folder-list", "1.png (more/1.png)")
    transfers_to_all(user, "Transferred to 3")
    assert [*saved(user)] == ["photos/1.png", "2.png", "3.png", "1.png"] and len(labels(user)) == 3
