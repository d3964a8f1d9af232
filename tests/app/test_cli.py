import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from benchmarks.cluster import EXAMPLE_FILES
from certmatch_app.cli import main
from certmatch_models.catalogue.backbones import RESNET18
from certmatch_models.catalogue.entries import Model
from tests.helpers import LEFT, PLUG_INS, POINTS_B, TRUTH

FILES = [str(path) for path in EXAMPLE_FILES]


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CERTMATCH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


def test_help_imports_nothing_heavy():
    code = "import sys, certmatch_app.cli; sys.exit(bool({'torch', 'numpy', 'fastapi'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_in_process_and_remote_agree(embedded, capsys):
    outputs = []
    for where in ([], ["--url", embedded.url]):
        assert main(["certify", *FILES, "--json", "--seed", "1", *where]) == 0
        outputs.append(json.loads(capsys.readouterr().out))
    assert outputs[0] == outputs[1]
    assert [match["b"] for match in outputs[0]["matches"]] == TRUTH


def test_exit_codes_tell_certified_abstained_and_error_apart(embedded, capsys, tmp_path):
    remote = ["--url", embedded.url]
    assert main(["certify", *FILES, *remote, "--plot", str(tmp_path / "plot.png")]) == 0
    assert "Certified: most noisy matches keep 9 of these 10" in capsys.readouterr().out
    assert (np.array(Image.open(tmp_path / "plot.png").convert("RGB")) == (0x56, 0xB4, 0xE9)).all(
        axis=2
    ).sum() > 200
    assert main(["certify", *FILES, *remote, "--sigma", "80"]) == 3
    assert "Abstained" in capsys.readouterr().out
    assert main(["certify", *FILES, *remote, "--target-radius", "12"]) == 3
    assert "falls short of the target" in capsys.readouterr().out
    assert main(["certify", *FILES[:3], "nowhere.csv", *remote]) == 1
    assert "nowhere.csv" in capsys.readouterr().err


def test_batch_resumes_and_retries_only_what_failed(embedded, tmp_path):
    pairs, out = tmp_path / "pairs.csv", tmp_path / "out.jsonl"
    rows = [
        "My pairs",
        "Image A;Keypoints A;Image B;Keypoints B",
        ";".join(FILES),
        "",
        ";".join([*FILES[:3], "late.json"]),
    ]
    pairs.write_text("\n".join(rows))
    command = ["batch", str(pairs), "--out", str(out), "--url", embedded.url, "--samples", "50"]
    assert main(command) == 1
    (finished,) = [line for line in out.read_text().splitlines() if "result" in json.loads(line)]
    (tmp_path / "late.json").write_bytes(EXAMPLE_FILES[3].read_bytes())
    out.write_text(out.read_text() + finished[:300])  # as a kill leaves it
    assert main(command) == 0
    first, second = out.read_text().splitlines()
    assert (first, json.loads(second)["keypoints_b"]) == (finished, "late.json")
    assert main([*command, "--samples", "60"]) == 1
    assert out.read_text().splitlines() == [first, second]
    (tmp_path / "late.json").write_text(json.dumps(POINTS_B[::-1]))
    assert main(command) == 0
    kept, redone = out.read_text().splitlines()
    assert (kept, json.loads(redone)["result"]["matches"][0]["b"]) == (first, 9 - TRUTH[0])


def test_batch_never_overwrites_another_file(tmp_path, capsys):
    (tmp_path / "pairs.csv").write_text(",".join(FILES))
    assert main(["batch", str(tmp_path / "pairs.csv"), "--out", str(tmp_path / "pairs.csv")]) == 1
    assert (tmp_path / "pairs.csv").read_text() == ",".join(FILES)


def test_train_calibrate_evaluate_and_use_a_model_of_ones_own(coco, tmp_path, monkeypatch, capsys):
    path, data = str(tmp_path / "mine.safetensors"), ["--data", str(coco)]
    small = ["--steps", "6", "--images", "8", "--warps", "1", "--backbone", "resnet18", "--set", "width=32"]
    assert main(["train", *data, "--out", path, *small]) == 0
    assert main(["calibrate", path, *data, "--samples", "30", "--dense"]) == 0
    assert main(["calibrate", path, *data, "--samples", "10", "--pixels"]) == 0
    description = Model.from_checkpoint("mine", tmp_path / "mine.safetensors").description
    assert (description.settings["width"], description.noise.counts) == (32, (8,))
    assert description.training["backbone_sha256"] == RESNET18.file_hash
    outputs = ["--json", str(tmp_path / "scores.json"), "--plot", str(tmp_path / "curve.png")]
    assert (
        main(["evaluate", path, *data, "--pairs", "2", "--per-class", "4", "--samples", "100", *outputs]) == 0
    )
    assert json.loads((tmp_path / "scores.json").read_text())["certified_accuracy"]["2"] == 1
    assert Image.open(tmp_path / "curve.png").width > 100
    monkeypatch.setenv("CERTMATCH_MODELS", json.dumps({"mine": path}))
    capsys.readouterr()
    main(["certify", *FILES, "--model", "mine", "--samples", "20", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["noise"]["sigma"][0] == pytest.approx(description.noise.sigma(10, Image.open(LEFT).size))


def test_a_plug_in_works_in_certify_calibrate_and_evaluate(coco, monkeypatch, capsys):
    monkeypatch.setenv("CERTMATCH_MATCHERS", json.dumps(PLUG_INS))
    data = ["--data", str(coco), "--pairs", "1", "--samples", "30"]
    assert main(["certify", *FILES, "--model", "patches", "--samples", "50", "--sigma", "1"]) == 0
    assert main(["calibrate", "patches", *data, "--dense"]) == 0
    assert main(["evaluate", "patches", *data, "--per-class", "2"]) == 0
    assert '"counts": [8]' in capsys.readouterr().out


def test_audit_prints_each_attack_beside_its_radius(coco, capsys):
    assert main(["audit", "transport", "--data", str(coco), "--pairs", "1", "--samples", "100"]) == 0
    assert "subspace, moving both: inside the radius 1 held, 0 undecided, 0 broken" in capsys.readouterr().out
