import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from benchmarks.cluster import EXAMPLE_FILES
from certmatch.cli import main
from tests.helpers import TRUTH

FILES = [str(path) for path in EXAMPLE_FILES]

pytestmark = pytest.mark.usefixtures("_backbones_load_once")


def pixels_of_trusted_blue(path):
    return (np.array(Image.open(path).convert("RGB")) == (0x56, 0xB4, 0xE9)).all(axis=2).sum()


def test_help_imports_nothing_heavy():
    code = "import sys, certmatch.cli; certmatch.cli.build_parser(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_in_process_and_remote_agree(embedded, capsys):
    outputs = []
    for where in ([], ["--url", embedded.url]):
        assert main(["certify", *FILES, "--json", "--seed", "1", *where]) == 0
        outputs.append(json.loads(capsys.readouterr().out))
    assert outputs[0] == outputs[1] | {"job_id": None}
    assert [match["b"] for match in outputs[0]["matches"]] == TRUTH


def test_two_files_find_points_and_three_carry_them_with_flags_anywhere(embedded, capsys, tmp_path):
    remote, plot = ["--url", embedded.url, "--seed", "1"], tmp_path / "plot.png"
    assert main(["certify", FILES[0], *remote, FILES[2], "--samples", "100", "--plot", str(plot)]) == 0
    assert "exact radius" in capsys.readouterr().out and pixels_of_trusted_blue(plot) > 2000
    assert main(["certify", *FILES[:2], *remote, FILES[2], "--plot", str(plot)]) == 0
    assert "drift" in capsys.readouterr().out and pixels_of_trusted_blue(plot) > 200
    assert main(["certify", *FILES[:2], "--samples", "0", *FILES[2:], *remote]) == 0
    assert "Trusted: 10 of 10" in capsys.readouterr().out


def test_exit_codes_tell_certified_abstained_and_error_apart(embedded, capsys, tmp_path):
    remote = ["--url", embedded.url, "--seed", "1"]
    assert main(["certify", *FILES, *remote, "--plot", str(tmp_path / "plot.png")]) == 0
    printed = capsys.readouterr().out
    assert "Certified: most noisy matches keep 9 of these 10" in printed
    assert "Trusted: 10 of 10, at a confidence of 0.9 or more." in printed
    assert [line.split()[-1] for line in printed.splitlines()[:11]] == ["trusted", *["yes"] * 10]
    trusting = pixels_of_trusted_blue(tmp_path / "plot.png")
    assert (
        main(["certify", *FILES, *remote, "--plot", str(tmp_path / "plot.png"), "--min-confidence", "1"]) == 3
    )
    assert trusting > pixels_of_trusted_blue(tmp_path / "plot.png") + 200
    assert main(["certify", *FILES, *remote, "--sigma", "80"]) == 3
    assert "Abstained" in capsys.readouterr().out
    assert main(["certify", *FILES, *remote, "--target-radius", "12"]) == 3
    assert "falls short of the target" in capsys.readouterr().out
    assert main(["certify", *FILES[:3], "nowhere.csv", *remote]) == 1
    assert "nowhere.csv" in capsys.readouterr().err


def test_batch_never_overwrites_another_file(tmp_path, capsys):
    (tmp_path / "pairs.csv").write_text(",".join(FILES))
    assert main(["batch", str(tmp_path / "pairs.csv"), "--out", str(tmp_path / "pairs.csv")]) == 1
    assert (tmp_path / "pairs.csv").read_text() == ",".join(FILES)
