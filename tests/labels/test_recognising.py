"""Whatever else a tool changes in a file, its estimates become no templates."""

import csv
import json
import re
from pathlib import Path

import pytest
from PIL import Image

from tests.labels.helpers import NAMES, OUTPUTS, TRUTH, points_in, table, write

CHANGES = {
    "a landmark added": (lambda points: [*points, None], [*NAMES, "chin"]),
    "one removed": (lambda points: points[:4], NAMES[:4]),
    "one renamed": (list, [*NAMES[:4], "jowl"]),
    "all reordered": (lambda points: points[::-1], NAMES[::-1]),
    "rounded": (lambda points: [[round(x), round(y)] for x, y in points], NAMES),
    "cut off": (lambda points: [[int(x), int(y)] for x, y in points], NAMES),
    "one decimal": (lambda points: [[round(x, 1), round(y, 1)] for x, y in points], NAMES),
}


def sorted_points(points):
    return sorted(filter(None, points))


@pytest.fixture
def first(again):
    def first(out):
        write("one.json", [0])
        again("one.json", out)
        return points_in(out)

    return first


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("out", [*OUTPUTS, "marks kept"])
def test_after_the_landmarks_or_the_digits_have_changed(first, again, estimator, out, change):
    (changed, names), keeps_marks = CHANGES[change], out == "marks kept"
    out = "out.json" if keeps_marks else out
    objects = [(name, changed(points)) for name, points in first(out)]
    document = keeps_marks and json.loads(Path(out).read_text())
    write(out, objects, names)
    if keeps_marks:
        bare = json.loads(Path(out).read_text())
        document["categories"][0]["keypoints"] = names
        for one, other in zip(document["annotations"], bare["annotations"], strict=True):
            one["keypoints"] = other["keypoints"]
        Path(out).write_text(json.dumps(document))
    Path("photos/6.png").write_bytes(Path("photos/5.png").read_bytes() + b"\0")
    again(out, out, "--tolerance", "2")
    assert [*map(sorted_points, estimator.templates)] == [sorted_points(objects[0][1])]


def test_after_the_photos_were_converted(first, again, estimator):
    first("out.tps")
    for path in [*Path("photos").iterdir()]:
        Image.open(path).save(path.with_suffix(".jpg"))
        path.unlink()
    Path("out.tps").write_text(Path("out.tps").read_text().replace(".png", ".jpg"))
    again("out.tps", "out.tps")
    assert estimator.templates == [TRUTH[0]]


def test_after_the_individuals_were_renamed(again, estimator):
    write(name := "CollectedData_me.csv", [0])
    scorer, *rest = Path(name).read_text().splitlines()
    Path(name).write_text("\n".join([scorer, "individuals" + ",mouse" * 10, *rest]))
    for tolerance in "23":
        again(name, name, "--tolerance", tolerance)
    Path(name).write_text(re.sub("mouse", "Rex", Path(name).read_text()))
    again(name, name)
    assert estimator.templates == [TRUTH[0]] and {*table(name)[1]} == {"individuals", "Rex"}


def test_after_our_table_was_sorted_and_a_row_deleted(first, again, estimator):
    before, (header, *rows) = dict(first("out.csv")), table("out.csv")
    before["1.png"][0] = None
    with Path("out.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *sorted(rows[:5] + rows[6:], key=lambda row: row[2])])
    again("out.csv", "out.csv")
    assert not estimator.requests and dict(points_in("out.csv")) == before


def test_a_record_that_is_damaged_or_of_an_earlier_file_does_no_harm(first, again, estimator):
    first("out.tps")
    write("out.tps", [1])
    Path("out.tps").write_text(Path("out.tps").read_text() + "LM=0\nIMAGE=2.png\n")
    again("out.tps", "out.tps")
    assert estimator.templates == [TRUTH[1]] and all(dict(points_in("out.tps"))["2.png"])
    Path("out.tps.estimates").write_text("")
    assert "should say which points are estimates" in again("out.tps", "out.tps", code=1)
