"""With API keys on, no key that is missing, wrong or another's loses anything or leaves the page stuck."""

import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.cluster import EXAMPLE, Cluster, wait_until
from tests.helpers import LEFT, POINTS_B, SERVICE_SETTINGS, body, encoded, ended

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    settings = SERVICE_SETTINGS | {"api_keys": "mine,other", "max_image_bytes": 2**20}
    with Cluster(tmp_path_factory.mktemp("keyed"), **settings) as keyed:
        keyed.http.headers["Authorization"] = "Bearer mine"
        yield keyed


@pytest.fixture
def owner(visit, keyed):
    user = visit(service=keyed)
    user.enters_key("mine")
    user.page.click("#example")
    user.sees("#side-b [name=about]", "10 points")
    user.page.click("#show-settings")
    user.sets(model="slow", samples=100_000, seed=1)
    return user


def job_from_elsewhere(keyed, **options):
    return ended(keyed, keyed.http.post("/v1/jobs", json=body(samples=0, **options)).headers["Location"])[
        "id"
    ]


def test_files_and_a_jobs_link_wait_for_the_right_key(visit, keyed):
    user = visit(f"#job={(job_id := job_from_elsewhere(keyed))}", keyed)
    user.sees("[data-for=key]", "needs an API key")
    user.loads("a", "image", "early.jpg", LEFT.read_bytes())
    user.enters_key("other")
    user.sees("#side-a [name=about]", "early.jpg")
    user.sees("[data-for=page]", "another key's")
    user.sees_no("[data-for=key]")
    user.enters_key("mine")
    user.sees("#status", "Matched")
    user.sees_no("[data-for=page]")
    assert user.job_id == job_id


def test_an_image_over_the_limit_takes_its_points_with_it(owner):
    large = encoded(Image.new("RGB", (900, 900)), "BMP")
    owner.drops("b", {"large.bmp": large, "large.csv": b"x,y\n1,2\n30,40\n"})
    owner.sees("[data-for='b.points']", "large.csv was not loaded")
    owner.sees("[data-for='b.image']", "limit of 1 MB")
    assert owner.points("b") == POINTS_B


def test_a_registration_in_a_new_tab_gets_its_blend_with_the_key(visit, keyed):
    slanted = {"image_b": EXAMPLE / "slanted.jpg", "points_a": None, "points_b": None}
    first = visit(f"#job={job_from_elsewhere(keyed, model='auto', transform='homography', **slanted)}", keyed)
    first.enters_key("mine")
    first.page.wait_for_selector("#registration canvas")
    user = type(first)(first.page.context.new_page())
    user.page.goto(first.page.url)
    user.sees("[data-for=key]", "needs an API key")
    user.enters_key("other")
    user.sees("[data-for=warped]", "another key's")
    user.enters_key("mine")
    user.page.wait_for_selector("#registration canvas")
    expect(user.page.locator(".message:not(:empty)")).to_have_count(0)


@pytest.mark.parametrize("key", ["other", "wrong"])
def test_a_job_is_followed_and_canceled_once_its_key_is_back(owner, keyed, key):
    job_id = owner.starts()
    for _ in range(2):
        owner.enters_key("mine")
        owner.sees("#way", "of 110000 samples")
        owner.enters_key(key)
        owner.sees("[data-for=run]", "enter that one to follow it")
    owner.page.click("#cancel")
    owner.sees("[data-for=run]", "enter that one to cancel it")
    expect(owner.page.locator("#run")).to_be_enabled()
    owner.enters_key("mine")
    owner.sees("[data-for=run]", "The job was canceled")
    wait_until(lambda: keyed.http.get(f"/v1/jobs/{job_id}").json()["status"] == "canceled")


@pytest.mark.parametrize("waits_for_a_file", [False, True])
def test_a_run_that_waits_for_a_key_can_be_canceled(owner, keyed, waits_for_a_file):
    before = keyed.http.get("/v1/jobs").json()
    owner.enters_key("wrong")
    if waits_for_a_file:
        owner.loads("a", "image", "left.jpg", LEFT.read_bytes())
    owner.page.click("#run")
    owner.sees("[data-for=key]", "does not accept")
    owner.page.click("#cancel")
    expect(owner.page.locator("#run")).to_be_enabled()
    owner.enters_key("mine")
    owner.loads("b", "points", "last.json", "[[1, 2], [30, 40]]")
    owner.sees("#side-b [name=about]", "2 points")
    assert keyed.http.get("/v1/jobs").json() == before


def test_the_click_that_submits_a_key_is_not_lost(owner):
    owner.enters_key("wrong")
    owner.page.click("#show-recent")
    owner.sees("[data-for=key]", "does not accept")
    owner.page.click("#show-recent")
    owner.page.fill("#key", "mine")
    owner.page.click("#side-a [name=clear]", delay=200)
    owner.sees("#side-a [name=about]", "· 0 points")


def test_transfer_to_all_stops_under_a_wrong_key_and_outlasts_a_change_of_key(owner):
    page, polls = owner.page, []
    owner.sets(model="otgm", samples=100)
    owner.drops("b", {f"{turn}.png": encoded(Image.open(LEFT).rotate(turn)) for turn in (1, 2, 3)})
    owner.sees("#folder output", "1 of 3")
    owner.enters_key("wrong")
    for text in "Stop", "Transfer to all":
        page.click("#transfer-all")
        owner.sees("#transfer-all", text)
    owner.enters_key("mine")
    page.route(re.compile("/v1/jobs/[0-9a-f]{32}$"), lambda route: polls.append(route), times=1)
    page.click("#transfer-all")
    wait_until(lambda: page.wait_for_timeout(20) or polls, 20)
    owner.enters_key("other")
    polls[0].abort()
    owner.sees("[data-for=folder]", "Transferred to 3 images")
