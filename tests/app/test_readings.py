"""A file's format and frame through every client, and what the result says of them."""

import json

import pytest

from benchmarks.soak.service import FILES, WAIT
from certmatch import Client
from certmatch.cli import main
from tests.client.test_cases import CASES, PICTURES
from tests.helpers import LEFT, POINTS_A, POINTS_B, RIGHT

TPS = "LM=11\n" + "".join(f"{x} {250 - y}\n" for x, y in POINTS_A) + "-1 -1\nIMAGE=other.jpg\n"
PER_CENT = "".join(f"{x / 3.7} {y / 2.5}\n" for x, y in POINTS_B)
OPTIONS = {
    "samples": 0,
    "seed": 1,
    "a": {"image_name": "left.jpg"},
    "b": {"format": "CSV", "frame": "percent"},
}


def test_every_client_says_what_was_read_converted_and_dropped(service):
    files = FILES | {"keypoints_a": TPS.encode(), "keypoints_b": PER_CENT.encode()}
    uploaded = service.http.post(
        "/v1/jobs/upload", files=files, data={"options": json.dumps(OPTIONS)}, headers=WAIT
    )
    result = uploaded.json()["result"]
    assert result["readings"]["b"] == {
        "format": "table",
        "frame": "percent",
        "notices": [],
        "notes": ["percent coordinates were scaled to the 370 x 250 image"],
        "warnings": [],
    }
    assert [note[:22] for note in result["readings"]["a"]["notes"]] == [
        "point 10 was taken as ",
        "y ran up from the bott",
    ]
    assert [(one["code"], one["field"], one["labelled_on"]) for one in result["notices"]] == [
        ("other_image_name", "a.keypoints", "other.jpg")
    ]
    assert result["warnings"] == [result["notices"][0]["message"]]
    assert [match["point_a"] for match in result["matches"]] == [pytest.approx(one) for one in POINTS_A]

    stored = service.http.post("/v1/images", content=files.pop("image_b")).json()["id"]
    options = json.dumps(OPTIONS | {"b": OPTIONS["b"] | {"image_id": stored}})
    by_id = service.http.post("/v1/jobs/upload", files=files, data={"options": options}, headers=WAIT).json()
    with Client(service.url) as client:
        by_client = client.certify(LEFT, TPS.encode(), RIGHT, PER_CENT.encode(), **OPTIONS).model_dump(
            mode="json"
        )
    assert (
        result == by_id["result"] | {"job_id": result["job_id"]} == by_client | {"job_id": result["job_id"]}
    )


def test_the_command_takes_a_frame_and_prints_the_reading(embedded, tmp_path, capsys):
    (points := tmp_path / "b.txt").write_text(PER_CENT)
    files = map(str, (LEFT, LEFT.with_suffix(".json"), RIGHT, points))
    assert main(["certify", *files, "--frame-b", "percent", "--samples", "0", "--url", embedded.url]) == 0
    assert "Read b as table; percent coordinates were scaled" in capsys.readouterr().out


def test_the_sandbox_decodes_every_kind_of_picture(embedded):
    for name in PICTURES:
        assert embedded.http.post("/v1/images", content=(CASES / name).read_bytes()).json()["size"] == [
            64,
            16,
        ]
