"""What a user does on the page, and sees there."""

import json
import re
from base64 import b64encode
from pathlib import Path

from playwright.sync_api import expect

from benchmarks.cluster import wait_until


class User:
    def __init__(self, page):
        self.page, self.is_in_firefox = page, page.context.browser.browser_type.name == "firefox"

    def sees(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)
        expect(self.page.locator(selector)).to_be_visible()

    def sees_no(self, selector):
        expect(self.page.locator(selector)).to_be_hidden()

    def sets(self, **settings):
        for name, value in settings.items():
            if name in ("model", "transform"):
                self.page.select_option(f"[name={name}]", value)
            else:
                self.types(f"#options [name={name}]", str(value))

    def types(self, selector, text):
        """In place of what the field holds, and then leaves it."""
        for key in "Control+a", "Delete":
            self.page.press(selector, key)
        self.page.keyboard.type(text)
        self.page.keyboard.press("Tab")

    def chooses_folder(self, folder):
        if not self.is_in_firefox:
            return self.page.set_input_files("#side-b [name=folder]", folder)
        # Playwright cannot choose a folder there.
        top = Path(folder).resolve()
        files = {
            str(one.relative_to(top.parent)): one.read_bytes() for one in top.rglob("*") if one.is_file()
        }
        return self.page.locator("#side-b [name=folder]").evaluate(
            "(input, { files }) => Object.assign(input, { files }).onchange()", self._transfer(files)
        )

    def loads(self, key, kind, name, content):
        content = content.encode() if isinstance(content, str) else content
        self.page.set_input_files(
            f"#side-{key} [name={kind}]", {"name": name, "mimeType": "", "buffer": content}
        )

    def enters_key(self, key):
        self.page.fill("#key", key)
        self.page.press("#key", "Enter")

    def drops(self, key, files):
        self.page.dispatch_event(f"#side-{key} .pane", "drop", {"dataTransfer": self._transfer(files)})

    def _transfer(self, files):
        return self.page.evaluate_handle(
            """(files) => {
                const transfer = new DataTransfer();
                for (const [path, text] of files) {
                    const file = new File([Uint8Array.fromBase64(text)], path.split("/").at(-1));
                    transfer.items.add(Object.defineProperty(file, "webkitRelativePath", { value: path }));
                }
                return transfer;
            }""",
            [(path, b64encode(content).decode()) for path, content in files.items()],
        )

    def swipes(self, *moments):
        """Each moment has the places of all the fingers."""
        self.fingers = getattr(self, "fingers", None) or self.page.context.new_cdp_session(self.page)
        for kind, places in zip(("Start", "Move", "Move", "End"), (*moments, moments[-1], []), strict=True):
            touches = [{"x": x, "y": y, "id": i} for i, (x, y) in enumerate(places)]
            self.fingers.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})

    def copies(self, language):
        self.page.click(f"#copy-{language}")
        self.page.click("#request button")
        return self.page.input_value("#request textarea")

    def starts(self):
        """The new job's id, once the address has it."""
        before = self.page.url
        self.page.click("#run")
        expect(self.page).not_to_have_url(before)
        expect(self.page).to_have_url(re.compile("#job="))
        return self.job_id

    def runs(self, outcome="Certified"):
        job_id = self.starts()
        self.sees("#status", outcome)
        return job_id

    @property
    def job_id(self):
        return re.search(r"#job=(\w+)", self.page.url)[1]

    def saves(self, selector):
        """The first file that the button gives. Its name is then `saved_name`."""
        browser = self.page.context.browser
        if self.is_in_firefox:  # whose downloads Playwright does not report
            before = {*browser.downloads.iterdir()}
            self.page.click(selector)
            wait_until(lambda: any(one.stat().st_size for one in {*browser.downloads.iterdir()} - before), 30)
            self.page.wait_for_timeout(300)
            path = min({*browser.downloads.iterdir()} - before, key=lambda one: len(one.name))
            self.saved_name = re.sub(r"\(\d+\)", "", path.name)
            return path.read_bytes()
        with self.page.expect_download() as download:
            self.page.click(selector)
        self.page.wait_for_timeout(150)  # Chromium drops downloads past ten a second
        self.saved_name = download.value.suggested_filename
        return Path(download.value.path()).read_bytes()

    def points(self, key):
        return json.loads(self.saves(f"#side-{key} [name=save]"))["keypoints"]

    def column(self, title):
        titles = self.page.locator("#matches th").all_text_contents()
        return self.page.locator(f"#matches td:nth-child({titles.index(title) + 1})").all_text_contents()

    def place(self, key, point, size=(370, 250)):
        """Where in the window an image's point is, while the whole image is shown."""
        pane = self.page.locator(f"#side-{key} .pane").bounding_box()
        scale = min(pane["width"] / size[0], pane["height"] / size[1])
        middle = pane["x"] + pane["width"] / 2, pane["y"] + pane["height"] / 2
        return [
            at + (value - length / 2) * scale for at, value, length in zip(middle, point, size, strict=True)
        ]

    def panes(self):
        return [self.page.locator(f"#side-{key} .pane").bounding_box() for key in "ab"]

    def drags(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def colour_at(self, place):
        return self.page.evaluate(
            """async ([x, y]) => {
                await new Promise(requestAnimationFrame);
                const canvas = document.querySelector("canvas");
                const { left, top } = canvas.getBoundingClientRect();
                return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data.slice(0, 3)];
            }""",
            place,
        )
