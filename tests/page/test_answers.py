"""Proofs and transforms, as the page shows them."""

import io
import json

import numpy as np
from PIL import Image

from benchmarks.cluster import EXAMPLE, wait_until
from tests.helpers import encoded


def test_a_proof_shows_its_radii_and_says_why_confident_pairs_are_not_trusted(user):
    page = user.page
    page.set_viewport_size({"width": 1366, "height": 768})
    user.sets(max_error=1)
    user.runs()
    user.sees("#summary", "Every match is proved: no move within the stated error")
    user.sees("#terms", "while every point moves by less than this")
    assert user.column("proved") == ["yes"] * 10 and min(map(float, user.column("exact radius, px"))) >= 1
    assert page.evaluate("(one => one.scrollWidth <= one.clientWidth)(document.querySelector('.scroll'))")
    assert page.locator("#summary").bounding_box()["y"] < page.locator("#status").bounding_box()["y"]

    user.sets(max_error=40)
    user.starts()
    user.sees("#trust", "confident, but could change partner within the stated error")
    assert "no: not proved" in user.column("trusted")
    user.sees("#filters .certified", "certified but not trusted")
    page.evaluate("scrollTo(0, 0)")
    page.click("#side-b [name=clear]")
    page.click("#run")
    user.sees("[data-for=max_error]", "needs keypoints on both images")
    page.click("#undo")
    user.sees_no("[data-for=max_error]")


def test_a_proof_names_its_points_circles_all_and_can_show_the_unproved_alone(user):
    page, grid = user.page, [[x, y] for x in range(30, 350, 35) for y in range(25, 240, 30)]
    points = {f"p{index}": point for index, point in enumerate(grid)} | {"`twin`": [31, 25]}
    user.loads("b", "image", "left.jpg", (EXAMPLE / "left.jpg").read_bytes())
    for key in "ab":
        user.loads(key, "points", "grid.json", json.dumps(points))
    user.sets(max_error=2, samples=0, model="dense")
    user.runs("Matched 81")
    user.sees("#summary", "\"'twin'\"")
    user.sees("#summary", "'p0'")
    unproved = user.column("proved").count("no")

    def circles():
        return page.evaluate(
            """async () => {
                const pen = document.querySelector("canvas").getContext("2d"), colours = [];
                await new Promise(requestAnimationFrame);
                pen.stroke = () => colours.push(pen.strokeStyle);
                document.querySelector("#fit").click();
                await new Promise(requestAnimationFrame);
                return ["#2ee6a8", "#ff5ce1"].map((colour) => colours.filter((one) => one === colour).length);
            }"""
        )

    assert 0 < unproved < 81 and circles() == [2 * (81 - unproved), 2 * unproved]
    page.check("[name=unproved]")
    assert user.column("proved") == ["no"] * unproved and circles() == [0, 2 * unproved]


def test_a_transform_is_checked_by_eye_and_its_warped_image_is_saved(visit):
    user = visit()
    page = user.page
    user.drops("a", {name: (EXAMPLE / name).read_bytes() for name in ("left.jpg", "slanted.jpg")})
    user.sees("#side-b [name=about]", "slanted.jpg")
    user.sets(transform="homography")
    faults = [lambda route: route.fulfill(status=500), lambda route: route.abort()]
    page.route("**/warped.png", lambda route: faults.pop()(route) if faults else route.continue_())
    user.starts()
    user.sees("[data-for=warped]", "status 500")
    page.click("#reload-warped")
    page.wait_for_selector("#registration canvas")
    user.sees("#registration", "The saved image has 8 bits")
    user.sees("#summary", "The homography is trusted")
    user.sees("#judgement", "within the tolerance of 3 px")
    warped = np.asarray(Image.open(io.BytesIO(user.saves("#save-warped"))), float)
    b = np.asarray(Image.open(EXAMPLE / "slanted.jpg"), float)
    assert np.abs(255 - warped[..., :3] @ (0.299, 0.587, 0.114) - b)[warped[..., 3] > 0].mean() < 6

    def red_at(x, y):
        script = "(canvas, [x, y]) => canvas.getContext('2d').getImageData(x, y, 1, 1).data[0]"
        return page.locator("#registration canvas").evaluate(script, [x, y])

    wait_until(lambda: abs(red_at(160, 160) - (warped[160, 160, 0] + b[160, 160]) / 2) < 3, 20)
    page.check("[value=checkerboard]")
    assert (red_at(160, 160), red_at(200, 160)) == (warped[160, 160, 0], b[160, 200])


def test_a_result_that_the_browser_kept_without_codes_is_shown(user, embedded):
    user.sets(min_confidence=1)
    user.runs("Stable, but not trusted")
    assert set(user.column("trusted")) == {"no: low confidence"}
    user.page.evaluate("""async () => {
        const { held, store } = await import("./web/storage.js"), { work } = await import("./web/work.js");
        const record = structuredClone(held("jobs", work().jobId));
        record.job.result.matches.forEach((one) => delete one.distrust);
        await store("jobs", record);
    }""")
    user.page.reload()
    user.sees("#matches", "trusted")
    assert user.column("trusted") == ["no"] * 10
    assert embedded.http.get("/web/table.js").headers["Cache-Control"] == "no-cache"


def test_a_deformable_warp_shows_where_it_is_in_doubt(visit):
    user, photo = visit(), Image.open(EXAMPLE / "left.jpg")
    page, covered = user.page, photo.copy()
    covered.paste((90, 90, 90), (60, 60, 160, 160))
    user.drops("a", {"a.png": encoded(covered), "b.png": encoded(photo.rotate(10))})
    user.sees("#side-b [name=about]", "b.png")
    user.sets(transform="deformable")
    user.starts()
    user.sees("#summary", "The deformable warp is trusted")
    page.wait_for_selector("#registration canvas")

    def colours():
        script = (
            "(canvas, at) => at.map((one) => [...canvas.getContext('2d').getImageData(...one, 1, 1).data])"
        )
        return page.locator("#registration canvas").evaluate(script, [(108, 125), (260, 130)])

    with_the_map = colours()
    page.uncheck("#error-layer input")
    assert with_the_map[0] != colours()[0] and with_the_map[1] == colours()[1]
    assert not page.is_visible("#error-key")
