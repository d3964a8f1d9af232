import csv
import json
import shutil
import signal
import subprocess

import pytest

from benchmarks.cluster import COMMAND, EXAMPLE, wait_until
from certmatch.cli import main
from certmatch.cli.pair_list import read_pair_list
from tests.helpers import POINTS_A, POINTS_B, TRUTH

HEADER, FILES = "image_a,keypoints_a,image_b,keypoints_b", "left.jpg,left.json,right.jpg,right.json"

pytestmark = pytest.mark.usefixtures("_backbones_load_once")


@pytest.fixture
def batch(embedded, tmp_path, monkeypatch):
    """Runs on those rows, and gives the exit code and the lines."""
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True))

    def run(rows, *flags):
        (tmp_path / "pairs.csv").write_text("\n".join(rows))
        code = main([*run.command, *flags])
        return code, run.lines()

    run.command = [
        "batch",
        "pairs.csv",
        "--out",
        "out.jsonl",
        "--url",
        embedded.url,
        "--samples",
        "0",
        "--seed",
        "1",
    ]
    run.out = tmp_path / "out.jsonl"
    run.lines = lambda: [*map(json.loads, run.out.read_text().splitlines())] if run.out.exists() else []
    return run


def test_it_resumes_and_retries_only_what_failed_or_changed(batch, tmp_path, capsys):
    rows = [
        "My pairs",
        "Image A;Keypoints A;Image B;Keypoints B",
        FILES.replace(",", ";"),
        "",
        "left.jpg;left.json;right.jpg;late.json",
    ]
    code, lines = batch(rows)
    (finished,) = [line for line in lines if "result" in line]
    printed = capsys.readouterr().err
    assert (
        code == 1
        and "late.json" in printed
        and "1 matched, 1 failed" in printed
        and "certified" not in printed
    )
    shutil.copy("right.json", "late.json")
    batch.out.write_text(batch.out.read_text() + json.dumps(finished)[:300])  # as a kill leaves it
    code, (first, second) = batch(rows)
    assert (code, first, second["keypoints_b"]) == (0, finished, "late.json")
    assert batch(rows, "--samples", "60") == (1, [first, second])
    (tmp_path / "late.json").write_text(json.dumps(POINTS_B[::-1]))
    code, (kept, redone) = batch(rows)
    assert (code, kept, redone["result"]["matches"][0]["b"]) == (0, first, 9 - TRUTH[0])


def test_each_row_has_its_own_box_object_options_and_columns(batch, tmp_path):
    objects = [{"id": n, "keypoints": [at for point in POINTS_A[:n] for at in (*point, 2)]} for n in (4, 6)]
    (tmp_path / "two.json").write_text(json.dumps({"annotations": objects}))
    rows = [
        f"id,{HEADER},box_a,object_a,samples",
        f'#1,{FILES},"0,20,370,250",,30',
        "transferred,left.jpg,left.json,right.jpg,,,,",
    ]
    rows += [f"same,{FILES.replace('left.json', 'two.json')},,{n}," for n in (4, 6)]
    code, lines = batch(rows, "--concurrency", "1")
    boxed, transferred, four, six = (line["result"] for line in lines)
    assert (code, [line["id"] for line in lines]) == (0, ["#1", "transferred", "same", "same"])
    assert (boxed["provenance"]["a"]["box"], boxed["certificate"]["samples"]) == ([0, 20, 370, 250], 30)
    assert [len(transferred["transferred"]), len(four["matches"]), len(six["matches"])] == [10, 4, 6]

    edited = [row.replace("0,20,", "0,10,").replace("transferred,", "renamed,") for row in rows[:-1]]
    _, (renamed, *kept, redone) = batch(edited)
    assert (renamed, kept) == (lines[1] | {"id": "renamed"}, lines[2:])
    assert redone["result"]["provenance"]["a"]["box"] == [0, 10, 370, 250]


def test_matches_are_flat_rows_whose_text_is_no_formula(batch, tmp_path):
    labels = ["=1+1", "+x", "-x", "@x", "\t=x", " =x", "a;=x", "-1.5", "nose", "a-b"]
    (tmp_path / "left.json").write_text(json.dumps({"keypoints": POINTS_A, "labels": labels}))
    _, (line,) = batch([f"{HEADER},=id,a", f"{FILES},=cmd(),mine"], "--matches", "matches.csv")
    rows = [*csv.DictReader((tmp_path / "matches.csv").read_text().splitlines())]
    assert [row["label_a"] for row in rows] == [
        *(f"'{one}" for one in labels[:4]),
        "'\t'=x",
        "' =x",
        "a;'=x",
        *labels[7:],
    ]
    assert [int(row["b"]) for row in rows] == TRUTH and float(rows[0]["x_b"]) == POINTS_B[TRUTH[0]][0]
    assert (rows[0]["'=id"], rows[0]["a_of_row"], rows[0]["job_id"]) == (
        "'=cmd()",
        "mine",
        line["result"]["job_id"],
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights_sha256": "other"}, "weights of the model otgm have changed"),
        ({"model": "sm"}, "come from sm"),
    ],
)
def test_it_does_not_resume_on_another_model(batch, capsys, change, cause):
    _, (line,) = batch([FILES])
    line["result"]["provenance"] |= change
    batch.out.write_text(json.dumps(line) + "\n")
    assert batch([FILES, "right.jpg,right.json,left.jpg,left.json"]) == (1, [line])
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--model", "typo"), "named 'typo'; there are"),
        (("--samples", "5"), "`samples` to 10 or more"),
        (("--out", "pairs.csv"), "other files"),
    ],
)
def test_a_wrong_flag_is_told_once_before_any_job(batch, capsys, flags, cause):
    assert (batch([FILES], *flags), capsys.readouterr().err.count(cause)) == ((1, []), 1)


def test_ctrl_c_keeps_what_ended_and_cancels_the_rest(batch, embedded, tmp_path):
    (tmp_path / "pairs.csv").write_text(
        "\n".join([f"{HEADER},samples", *(f"{FILES},{n}" for n in (0, 10**6, 999_999))])
    )
    with subprocess.Popen(
        [COMMAND, *batch.command, "--model", "slow"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: batch.out.exists() and batch.out.read_text().endswith("\n"))
        process.send_signal(signal.SIGINT)
        assert (process.wait(15), "2 left for the next run" in process.stderr.read()) == (130, True)
    assert len(batch.lines()) == 1 and all(
        job["finished_at"] for job in embedded.http.get("/v1/jobs?limit=3").json()["jobs"]
    )


@pytest.mark.parametrize(
    "text",
    [
        'image_a,keypoints_a,image_b,keypoints_b,box_a,sigma\na.jpg,a.csv,b.jpg,b.csv,"0,20.5,370,250",1.5',
        "\ufeffMy pairs;;\r\n;;\r\nSigma;Image A;KEYPOINTS_A;imageB;Keypoints-B;Box A\r\n"
        "1,5;a.jpg;a.csv;b.jpg;b.csv;0 20,5 370 250\r\n;;;",
        "image_a\tkeypoints_a\timage_b\tkeypoints_b\tbox_a\tsigma\n# a note\n"
        "a.jpg\ta.csv\tb.jpg\tb.csv\t[0, 20.5, 370, 250]\t1.5",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "pairs.csv").write_bytes(text.encode())
    (row,) = read_pair_list(tmp_path / "pairs.csv")
    assert (row.files, row.settings) == (
        ("a.jpg", "a.csv", "b.jpg", "b.csv"),
        {"sigma": 1.5, "box_a": [0, 20.5, 370, 250]},
    )


@pytest.mark.parametrize(
    ("more", "cells", "cause"),
    [
        ("box_a", "0,20,370,250", "line 2: it has more cells"),
        ("box_a", '"0,20,370"', "line 2: box_a .* four numbers"),
        ("bbox_a", "", "line 1: the column 'bbox_a' would not be used"),
        ("samples", '"1,000"', "one plain number"),
        ("seed,Seed", "1,2", "two columns for seed"),
    ],
)
def test_a_list_that_could_mislead_is_refused(tmp_path, more, cells, cause):
    (tmp_path / "pairs.csv").write_text(f"{HEADER},{more}\n{FILES},{cells}")
    with pytest.raises(ValueError, match=cause):
        read_pair_list(tmp_path / "pairs.csv")


def test_a_videos_frame_number_is_no_frame_of_coordinates(tmp_path):
    (path := tmp_path / "pairs.csv").write_text(f"{HEADER},frame_a,frame_b\n{FILES},120,y_up\n")
    (row,) = read_pair_list(path)
    assert (row.settings, row.notes) == ({"frame_b": "y_up"}, {"frame_a_number": "120"})


def test_a_row_that_left_the_list_keeps_its_line_and_has_no_flat_rows(batch, tmp_path, capsys):
    shutil.copy("left.jpg", "#1.jpg")
    batch([FILES])
    _, lines = batch([f"#{FILES}", FILES.replace("left.jpg", "#1.jpg")], "--matches", "matches.csv")
    assert [line["image_a"] for line in lines] == [
        "left.jpg",
        "#1.jpg",
    ] and "1 kept" in capsys.readouterr().err
    assert len((tmp_path / "matches.csv").read_text().splitlines()) == 11
