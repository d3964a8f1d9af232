import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.cluster import Cluster
from tests.helpers import LEFT, POINTS_A, POINTS_B, RIGHT, SERVICE_SETTINGS, TRUTH, missing

expect.set_options(timeout=40_000)

# The page has no field for one.
WITH_A_SEED = """{
    const append = FormData.prototype.append;
    FormData.prototype.append = function (name, value) {
        append.call(this, name, name === "options" ? JSON.stringify({...JSON.parse(value), seed: 1}) : value);
    };
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or missing("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, browser):
    with Cluster(tmp_path_factory.mktemp("page"), api_keys="secret", **SERVICE_SETTINGS) as cluster:
        yield cluster


@pytest.fixture
def page(browser, keyed):
    page, errors, urls = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: urls.append(request.url))
    page.add_init_script(WITH_A_SEED)
    page.goto(keyed.url)
    expect(page.locator("#status")).to_contain_text("needs a valid API key")
    page.fill("#key", "secret")
    page.press("#key", "Tab")
    expect(page.locator("select")).to_have_value("auto")
    yield page
    page.close()
    assert (errors, [url for url in urls if keyed.url not in url]) == ([], [])


def load_example(page):
    page.click("#example")
    expect(page.locator("#side-b output")).to_have_text("10 points")


def column(page, number):
    return page.locator(f"#matches td:nth-child({number})").all_text_contents()


def text_file(text):
    return {"name": "points.csv", "mimeType": "text/csv", "buffer": text.encode()}


def test_the_example_shows_matches_radii_to_scale_and_subspaces(page):
    load_example(page)
    page.click("#run")
    expect(page.locator("#status")).to_contain_text("Certified")
    assert column(page, 2) == [str(partner) for partner in TRUTH]
    assert (page.locator("line.trusted").count(), page.locator("#subspaces tbody tr").count()) == (10, 10)
    drawn = float(page.locator(".radius").first.get_attribute("r"))
    scale = float(page.locator("image").first.get_attribute("width")) / 370
    assert drawn / scale == pytest.approx(min(map(float, column(page, 6))), abs=0.002)
    assert (min(map(float, column(page, 7))) >= 0.9, set(column(page, 8))) == (True, {"yes"})
    expect(page.locator("#trust")).to_contain_text("Trusted: 10 of 10")
    page.fill("[name=min_confidence]", "1")
    page.click("#run")
    expect(page.locator("line.certified")).to_have_count(10)
    assert set(column(page, 8)) == {"no"}
    page.click("#side-a [name=undo]")
    expect(page.locator("#tables")).to_be_hidden()


def test_own_images_with_a_file_and_with_clicks_and_labels_stay_text(page):
    page.set_input_files("#side-a [name=image]", LEFT)
    page.set_input_files("#side-b [name=image]", RIGHT)
    rows = "".join(f"<b>{i}</b>;{x};{y}\n".replace(".", ",") for i, (x, y) in enumerate(POINTS_A[:4]))
    page.set_input_files("#side-a [name=points]", text_file("Name;X;Y\n" + rows))
    expect(page.locator("#side-a output")).to_have_text("4 points")
    image = page.locator("image").nth(1)
    scale = image.bounding_box()["width"] / 370
    for x, y in (POINTS_B[partner] for partner in TRUTH[3::-1]):
        image.click(position={"x": x * scale, "y": y * scale})
    page.click("#run")
    expect(page.locator("#status")).to_contain_text("Certified")
    assert (column(page, 1)[0], column(page, 2)) == ("0 <b>0</b>", ["3", "2", "1", "0"])


def test_points_are_carried_over_or_found_where_a_side_has_none(page):
    load_example(page)
    page.click("#side-b [name=clear]")
    page.click("#run")
    expect(page.locator("#status")).to_have_text("Carried 10 points over.")
    assert (page.locator("#transferred tbody tr").count(), page.locator("line").count()) == (10, 10)
    page.click("#side-a [name=clear]")
    page.fill("[name=samples]", "0")
    page.click("#run")
    expect(page.locator("#status")).to_contain_text("Matched")
    assert len(column(page, 9)) > 200 > page.locator("line.trusted").count() > 10


def test_two_dropped_images_fill_both_sides(page):
    files = page.evaluate_handle(
        """async () => {
            const dropped = new DataTransfer();
            for (const name of ["left.jpg", "right.jpg"]) {
                const blob = await (await fetch(`web/example/${name}`)).blob();
                dropped.items.add(new File([blob], name, {type: "image/jpeg"}));
            }
            return dropped;
        }"""
    )
    page.dispatch_event("#picture", "drop", {"dataTransfer": files})
    expect(page.locator("image")).to_have_count(2)


def test_a_file_with_several_objects_asks_for_one(page, data):
    page.set_input_files("#side-a [name=points]", data / "exports/DSC_0281.json")
    expect(page.locator("#status")).to_contain_text("holds 2 objects")
    page.fill("#side-a [name=object]", "1")
    page.press("#side-a [name=object]", "Tab")
    expect(page.locator("#side-a output")).to_have_text("3 points")


def test_progress_shows_and_cancel_stops(page):
    load_example(page)
    page.select_option("select", "slow")
    page.fill("[name=samples]", "100000")
    page.click("#run")
    page.wait_for_function("() => document.getElementById('progress').value > 0")
    page.click("#cancel")
    expect(page.locator("#status")).to_have_text("The job was canceled.")
