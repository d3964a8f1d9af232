"""What a user does on the page, and sees there."""

import json
import re
from base64 import b64encode
from pathlib import Path

from playwright.sync_api import expect


class User:
    def __init__(self, page):
        self.page = page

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
                self.page.fill(f"#options [name={name}]", str(value))
                self.page.press(f"#options [name={name}]", "Tab")

    def loads(self, key, kind, name, content):
        content = content.encode() if isinstance(content, str) else content
        self.page.set_input_files(
            f"#side-{key} [name={kind}]", {"name": name, "mimeType": "", "buffer": content}
        )

    def enters_key(self, key):
        self.page.fill("#key", key)
        self.page.press("#key", "Enter")

    def drops(self, key, files):
        dropped = self.page.evaluate_handle(
            """(files) => {
                const dropped = new DataTransfer();
                for (const [name, text] of files)
                    dropped.items.add(new File([Uint8Array.fromBase64(text)], name));
                return dropped;
            }""",
            [(name, b64encode(content).decode()) for name, content in files.items()],
        )
        self.page.dispatch_event(f"#side-{key} .pane", "drop", {"dataTransfer": dropped})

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
        with self.page.expect_download() as download:
            self.page.click(selector)
        self.page.wait_for_timeout(150)  # Chromium drops downloads past ten a second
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
