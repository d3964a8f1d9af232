import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import missing
from tests.labels.helpers import NAMES, PHOTOS, TRUTH
from tests.page.user import User

expect.set_options(timeout=40_000)


# For one module, since Playwright holds this thread's event loop while it runs.
@pytest.fixture(scope="module")
def browser(request, tmp_path_factory):
    in_firefox = request.config.getoption("--firefox")
    name = "firefox-esr" if in_firefox else "chromium"
    path = shutil.which(name) or missing(f"needs {name} on the PATH")
    with sync_playwright() as playwright:
        kind, channel = (playwright.firefox, "moz-firefox") if in_firefox else (playwright.chromium, None)
        downloads = tmp_path_factory.mktemp("downloads")
        browser = kind.launch(executable_path=path, channel=channel, downloads_path=downloads)
        browser.downloads = downloads
        yield browser


@pytest.fixture
def visit(browser, embedded):
    """Opens an address in a browser that has never been there. No script may fail, or call another host."""
    contexts, faults = [], []

    def visit(path="", service=embedded, **device):
        if device.get("has_touch") and browser.browser_type.name == "firefox":
            pytest.skip("only Chromium emulates a phone")
        contexts.append(
            context := browser.new_context(**{"viewport": {"width": 1100, "height": 1100}} | device)
        )
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on(
            "request",
            lambda request: (
                request.url.startswith((service.url, "blob:", "data:")) or faults.append(request.url)
            ),
        )
        page = context.new_page()
        page.goto(f"{service.url}/{path}")
        return User(page)

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def phone(visit):
    user = visit(viewport={"width": 390, "height": 664}, is_mobile=True, has_touch=True)
    user.page.tap("#example")
    user.sees("#side-b [name=about]", "10 points")
    return user


@pytest.fixture
def user(visit):
    """With the example loaded, and settings that make a job quick and repeatable."""
    user = visit()
    user.page.click("#example")
    user.sees("#side-b [name=about]", "10 points")
    user.page.click("#show-settings")
    user.sets(seed=1, samples=100)
    return user


@pytest.fixture
def labeller(visit):
    """With a template on a."""
    user = visit()
    user.loads("a", "image", "template.png", PHOTOS[0])
    user.loads("a", "points", "template.json", json.dumps(dict(zip(NAMES, TRUTH[0], strict=True))))
    user.sees("#side-a [name=about]", "5 points")
    user.page.click("#show-settings")
    user.sets(model="otgm")
    user.page.click("#show-settings")
    return user
