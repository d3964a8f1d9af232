import csv
import io
import json
import subprocess

import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.cluster import EXAMPLE, Cluster, wait_until
from tests.helpers import POINTS_A, POINTS_B, TRUTH, ended, submit


def test_a_result_is_linked_to_the_picture_and_marked_when_it_is_old(user, embedded):
    page, posts = user.page, []
    page.on("request", lambda request: request.url.endswith("/upload") and posts.append(request))
    page.dblclick("#run")
    user.sees("#status", "Certified")
    result = embedded.http.get(f"/v1/jobs/{user.job_id}").json()["result"]
    assert (len(posts), user.column("b")) == (1, [str(partner) for partner in TRUTH])
    for shown, match in zip(user.column("joint radius, px"), result["matches"], strict=True):
        assert 0 <= match["radius"]["joint"] - float(shown) < 0.001
    red, _, blue = user.colour_at(user.place("a", POINTS_A[1]))
    assert blue > red + 60  # as trusted matches are drawn

    page.mouse.click(*user.place("b", (330, 230)))
    page.mouse.click(*user.place("b", POINTS_B[TRUTH[8]]))
    expect(page.locator("[aria-selected=true] td").first).to_have_text("8")
    page.click("#matches tbody tr:nth-child(3)")
    page.keyboard.press("ArrowDown")
    user.sees("#selection", "a 3 at")
    user.sees_no("#old")

    user.sets(sigma=0.5, model="transport")
    user.sees("#old", "This result is old")
    user.sees("#provenance", f"Model otgm · sigma {result['noise']['sigma'][0]:.4g} px")
    page.click("#restore")
    user.sees_no("#old")
    page.click("#side-b [name=clear]")
    user.sees("#old", "This result is old")
    user.runs("Transferred 10 points")
    transferred = json.loads(user.saves("#save-json"))["transferred"]
    assert user.points("b") == [pytest.approx(one["point_b"], abs=0.01) for one in transferred]
    page.click("#undo")
    user.sees("#status", "Certified")


def test_found_points_are_filtered_sorted_and_paged(user):
    for key in "ab":
        user.page.click(f"#side-{key} [name=clear]")
    user.sets(samples=0)
    user.runs("Matched")
    result = json.loads(user.saves("#save-json"))
    user.sees("#drawn", f"of {len(result['matches'])} pairs")
    user.sees("#trust", f"Unmatched: {len(result['unmatched']['a'])} on a")
    user.page.fill("[name=least]", "0.92")
    kept = sorted(match["confidence"] for match in result["matches"] if match["confidence"] >= 0.92)
    user.page.click("th >> text=confidence")
    user.page.click("#later")
    user.sees("#rows", f"101–200 of {len(kept)}; the filters hide")
    assert [*map(float, user.column("confidence"))] == pytest.approx(kept[100:200], abs=0.001)
    assert user.points("a") == result["detected"]["a"]


def test_what_is_saved_or_copied_is_the_job_and_labels_stay_text(user, embedded, tmp_path, monkeypatch):
    labels, name = ["<b>beak</b>", "=1+1", "it's $(true)", *"abcdefg"], "my 'left';type=x, $0.jpg"
    user.loads("a", "image", name, (EXAMPLE / "left.jpg").read_bytes())
    user.loads("a", "points", "named.json", json.dumps(dict(zip(labels, POINTS_A, strict=True))))
    user.sees("#side-a [name=reading]", "named.json")
    result = embedded.http.get(f"/v1/jobs/{user.runs()}").json()["result"]
    assert (user.column("a")[0], json.loads(user.saves("#save-json"))) == ("0 <b>beak</b>", result)
    rows = [*csv.DictReader(io.StringIO(user.saves("#save-csv").decode("utf-8-sig")))]
    assert ([int(row["b"]) for row in rows], rows[1]["label_a"]) == (TRUTH, "'=1+1")
    assert Image.open(io.BytesIO(user.saves("#save-overlay"))).format == "PNG"

    monkeypatch.chdir(tmp_path)
    for copy, original in ((name, "left.jpg"), ("right.jpg", "right.jpg")):
        (tmp_path / copy).write_bytes((EXAMPLE / original).read_bytes())
    texts, names = {language: user.copies(language) for language in ("curl", "python")}, {}
    by_curl = json.loads(subprocess.run(["sh", "-c", texts["curl"]], capture_output=True, check=True).stdout)
    exec(texts["python"], names)
    assert (
        by_curl["result"]["matches"]
        == names["result"].model_dump(mode="json")["matches"]
        == result["matches"]
    )


def test_a_running_job_outlives_a_reload_and_failed_polls_and_is_listed(user, embedded):
    page, first = user.page, user.runs()
    user.sets(model="slow", samples=100_000)
    job_id = user.starts()
    page.reload()
    user.sees("#way", "of 110000 samples")
    expect(page.locator("#run")).to_be_disabled()
    page.route("**/v1/jobs/*", lambda route: route.abort())
    user.sees("[data-for=run]", "cannot be reached. Trying again")
    page.unroute("**/v1/jobs/*")
    user.sees_no("[data-for=run]")
    page.click("#cancel")
    user.sees("[data-for=run]", "The job was canceled.")
    assert embedded.http.get(f"/v1/jobs/{job_id}").json()["status"] == "canceled"

    page.click("#show-recent")
    user.sees("#recent li:first-child", "canceled")
    page.click(f"#recent a[href$='{first}']")
    user.sees("#status", "Certified")
    page.reload()
    user.sees("#status", "Certified")
    assert (user.job_id, page.is_hidden("#old"), page.input_value("[name=samples]")) == (first, True, "100")


def test_a_submit_whose_answer_is_lost_makes_one_job(user, embedded):
    user.page.evaluate(
        """() => {
            const send = fetch;
            window.fetch = async (path, init) => {
                const reply = await send(path, init);
                return path.endsWith("upload") ? Promise.reject() : reply;
            };
        }"""
    )
    before = embedded.http.get("/v1/jobs?limit=1").json()["jobs"]
    user.page.click("#run")
    user.sees("[data-for=run]", "Trying again")
    user.page.reload()
    user.sees("#status", "Certified")
    jobs = embedded.http.get("/v1/jobs?limit=2").json()["jobs"]
    assert [job["id"] for job in jobs] == [user.job_id, *(job["id"] for job in before)]


def test_a_job_from_elsewhere_opens_by_its_address(visit, embedded):
    job = ended(embedded, submit(embedded, samples=100, alpha=0.01, noise={"sigma": 3}))
    user = visit(f"#job={job['id']}")
    user.sees("#status", "Certified")
    assert (user.points("b"), user.page.input_value("[name=sigma]")) == (POINTS_B, "3")
    user.page.click("#copy-python")
    user.page.click("#request button")
    assert "alpha=0.01" in user.page.input_value("#request textarea")
    user.page.click("#run")
    user.sees("[data-for='a.image']", "Load the image itself")
    user.page.goto(f"{embedded.url}/#job={'0' * 32}")
    user.sees("[data-for=page]", "No such job")


@pytest.mark.parametrize("errors", [(1, 2), (None, 2), ([0.5] * 9 + [1.5], 1)], ids=str)
def test_a_job_from_elsewhere_keeps_each_sides_error(visit, embedded, errors):
    def errors_of(job_id):
        provenance = embedded.http.get(f"/v1/jobs/{job_id}").json()["result"]["provenance"]
        return tuple(provenance[key]["max_error"] for key in "ab")

    sides = {key: {"max_error": error} for key, error in zip("ab", errors, strict=True)}
    first = ended(embedded, submit(embedded, model="dense", samples=0, **sides))["id"]
    user = visit(f"#job={first}")
    user.sees("#others", "b.max_error")
    assert f'"max_error":{errors[1]}' in user.copies("curl")
    for key, name in ("a", "left.jpg"), ("b", "right.jpg"):
        user.loads(key, "image", name, (EXAMPLE / name).read_bytes())
    assert errors_of(user.runs("Matched")) == errors_of(first) == errors
    user.page.click("#swap")
    assert errors_of(user.runs("Matched")) == errors[::-1]
    user.sets(max_error=3)
    assert errors_of(user.runs("Matched")) == (3, 3)


def test_old_errors_go_with_the_next_result(visit):
    user = visit(f"#job={'0' * 32}")
    user.sees("[data-for=page]", "No such job")
    user.drops("a", {name: (EXAMPLE / name).read_bytes() for name in ("left.jpg", "right.jpg", "left.json")})
    user.runs("Transferred")
    user.page.route("**/overlay.png", lambda route: route.fulfill(status=500))
    user.page.click("#save-overlay")
    user.sees("[data-for=save]", "status 500")
    user.loads("a", "image", "notes.txt", "these are some notes")
    user.sees("[data-for='a.image']", "seems to be text")
    user.runs("Transferred")
    expect(user.page.locator(".message:not(:empty)")).to_have_count(0)


def test_a_refusal_stands_beside_its_cause(user):
    user.sets(samples=3)
    user.page.click("#show-settings")
    user.page.click("#run")
    user.sees("#settings [data-for=samples]", "3 can never certify")
    user.sets(samples=100)
    user.types("#side-b [name=box]", "300, 200, 900, 900")
    user.page.click("#run")
    user.sees("[data-for='b.box']", "The box lies far outside")
    user.types("#side-b [name=box]", "")
    user.page.click("#side-a [name=clear]")
    user.page.click("#run")
    user.sees("[data-for='a.points']", "swap the two sides")


def test_a_missing_key_and_a_wrong_one_read_differently(visit, tmp_path):
    keyed = Cluster(tmp_path, api_keys="secret", weights_dir=tmp_path)
    keyed.start("api")
    try:
        wait_until(lambda: keyed.http.get("/healthz").is_success)
        user = visit(service=keyed)
        user.sees("[data-for=key]", "needs an API key")
        for key in ("wr\u00f6ng \u2713", "secret"):
            user.enters_key(key)
            if key != "secret":
                user.sees("[data-for=key]", "does not accept this API key")
        user.page.reload()
        user.page.click("#example")
        user.sees("#side-b [name=about]", "10 points")
        user.page.click("#copy-curl")
        user.page.click("#request button")
        assert "Bearer $CERTMATCH_API_KEY" in user.page.input_value("#request textarea")
    finally:
        keyed.kill("api")


def test_the_api_docs_need_no_other_host(visit, embedded):
    visit("docs").sees("#operations-tag-jobs", "jobs")
    assert embedded.http.get("/redoc").status_code == 404
