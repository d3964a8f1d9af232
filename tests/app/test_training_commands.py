"""`train`, `calibrate`, `evaluate` and `audit`, on a small data set and with small crops."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from benchmarks.cluster import EXAMPLE_FILES
from certmatch.cli import main
from certmatch_app.training.fine_tune import verdict
from certmatch_models.catalogue.backbones import RESNET18
from certmatch_models.catalogue.checkpoint import (
    Preprocessing,
    read_description,
    read_weights,
    save_checkpoint,
)
from certmatch_models.catalogue.entries import SHIPPED
from certmatch_models.matchers.scene.rule import Rule
from certmatch_models.training import noise_search
from certmatch_models.training.datasets.layouts import read_dataset
from certmatch_models.training.datasets.protocols import disjoint_pairs
from certmatch_models.training.evaluation.comparison import Comparison
from certmatch_models.training.held_out import digests, folds_of, pairs_among, photos_of
from certmatch_worker.engine.registry import ModelRegistry
from tests.helpers import LEFT, PLUG_INS, POINTS_A
from tests.releases.recorded import CHECKPOINTS

FILES = [str(path) for path in EXAMPLE_FILES]
QUICK = ["--pairs", "8", "--samples", "20", "--dense"]


@pytest.fixture(autouse=True)
def _backbones_load_once(loader, monkeypatch):
    monkeypatch.setattr(ModelRegistry, "loader", loader)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Writes a COCO file of those of 24 photos, each a crop of the example's left image."""
    folder = tmp_path_factory.mktemp("bikes")
    corners = [(number % 6 * 3, number // 6 * 8) for number in range(24)]
    for number, (x, y) in enumerate(corners):
        Image.open(LEFT).crop((x, y, x + 350, y + 225)).save(folder / f"{number}.jpg")

    def write(numbers, mislabelled=False):
        images = [{"id": number, "file_name": f"{number}.jpg"} for number in numbers]
        annotations = []
        for number in numbers:
            (left, top), first = corners[number], number % 8 * mislabelled
            points = POINTS_A[first:8] + POINTS_A[:first]
            flat = [value for x, y in points for value in (x - left, y - top, 2)]
            annotations.append({"image_id": number, "category_id": 1, "keypoints": flat})
        document = {"categories": [{"id": 1, "name": "bike"}], "images": images, "annotations": annotations}
        (folder / "keypoints.json").write_text(json.dumps(document))
        return ["--data", folder / "keypoints.json"]

    return write


@pytest.fixture
def small(tmp_path):
    """`otgm`, on a crop that costs an eighth."""
    shipped, path = SHIPPED / "otgm.safetensors", tmp_path / "small.safetensors"
    save_checkpoint(
        path, replace(read_description(shipped), preprocessing=Preprocessing(126, 0.5)), read_weights(shipped)
    )
    return path


@pytest.fixture
def run(capsys):
    def command(*arguments, code=0):
        assert main([str(one) for one in arguments]) == code
        return "".join(capsys.readouterr())

    return command


@pytest.fixture
def certify(run, monkeypatch):
    def with_model(path, *flags):
        monkeypatch.setenv("CERTMATCH_MODELS", json.dumps({"mine": str(path)}))
        return json.loads(run("certify", *FILES, "--model", "mine", "--json", *flags))

    return with_model


@pytest.mark.slow
def test_train_calibrate_evaluate_and_use_a_model_of_ones_own(photos, tmp_path, run, certify):
    path, scores, curve = (tmp_path / name for name in ("mine.safetensors", "scores.json", "curve.png"))
    tiny = ["--steps", 6, "--images", 8, "--warps", 1, "--backbone", "resnet18", "--set", "width=32"]
    run("train", *photos(range(8)), "--out", path, *tiny, "--set", "crop_size=128")
    assert "pairs of 10 photos" in run("calibrate", path, *photos(range(8, 18)), *QUICK, "--pairs", 30)
    run("calibrate", path, *photos(range(8, 18)), "--pairs", 12, "--samples", 10, "--pixels")
    description = read_description(path)
    assert (description.settings["width"], description.noise.counts) == (32, (8,))
    assert description.training["backbone_sha256"] == RESNET18.file_hash

    few = ["--pairs", 2, "--per-class", 4, "--samples", 100]
    assert "trained on 2 of the 5 photos" in run("evaluate", path, *photos([0, 1, 20, 21, 22]), *few)
    assert "Warning" not in run(
        "evaluate", path, *photos([20, 21, 22]), *few, "--json", scores, "--plot", curve
    )
    assert json.loads(scores.read_text())["certified_accuracy"]["2"] == 1
    assert Image.open(curve).width > 100
    result = certify(path, "--samples", 0)
    assert (result["related"], result["matches"][0]["confidence"] > 0.5) == (None, True)
    sigma = certify(path, "--samples", 20, "--similarity", 0.1)["noise"]["sigma"][0]
    assert sigma == pytest.approx(description.noise.sigma(10, Image.open(LEFT).size))


@pytest.mark.slow
def test_fine_tuning_gives_a_calibrated_model_and_scores_it_on_photos_held_back(
    photos, small, tmp_path, run, certify
):
    out, before = tmp_path / "mine.safetensors", small.read_bytes()
    printed = run("train", "--from", small, *photos(range(9)), "--out", out, "--steps", 3, "--images", 11)
    assert re.search(
        r"9 pairs of 9 photos, held back.*\n  before 100.0%\n  after  100.0%\n.*no better", printed
    )
    mine, parent = read_description(out), read_description(small)
    assert (mine.noise.counts, mine.preprocessing, small.read_bytes()) == ((8,), parent.preprocessing, before)
    assert (mine.confidence.related, mine.confidence.whole == parent.confidence.whole) == (
        parent.confidence.related,
        False,
    )
    assert (read_weights(out)["input.weight"] != read_weights(small)["input.weight"]).any()
    assert certify(out, "--samples", 0)["matches"][0]["confidence"] > 0.5
    assert "9 photos are left out" in run("calibrate", out, *photos(range(11)), "--precision", 0.9, code=3)


@pytest.mark.parametrize(
    ("flags", "count", "cause"),
    [
        (["--from", "transport"], 9, "no weights"),
        (["--from", "otgm"], 7, "7 different photos"),
        (["--from", "otgm", "--set", "width=8"], 9, "shape of the weights"),
        (["--from", "otgm", "--backbone", "resnet18"], 9, "does not go with"),
        (["--without", "bike"], 9, "not all"),
    ],
)
def test_training_refuses_before_it_works(photos, tmp_path, run, flags, count, cause):
    assert cause in run("train", *photos(range(count)), "--out", tmp_path / "mine", *flags, code=1)


@pytest.mark.parametrize(
    ("after", "words"), [(0.4, "is no better"), (0.53, "for certain"), (0.6, "is better")]
)
def test_a_gain_within_its_error_is_no_gain(after, words):
    assert words in verdict(Comparison(0.5, after, standard_error=0.02), "otgm")


def test_the_order_of_a_file_changes_no_sigma_and_out_need_not_exist(photos, small, tmp_path, run):
    first, second = tmp_path / "first", tmp_path / "second"
    printed = run("calibrate", small, *photos(range(10)), *QUICK, "--out", first)
    run("calibrate", small, *photos([7, 2, 9, 0, 4, 1, 8, 3, 6, 5]), *QUICK, "--out", second)
    assert re.search(r"Sigma for 8 points: [\d.]+, from 8 pairs of \d+ photos", printed)
    assert first.read_bytes() == second.read_bytes()
    assert (read_description(first).noise.counts, read_description(first).noise.correlation) == ((8,), 0)


@pytest.mark.parametrize(
    ("numbers", "mislabelled", "cause"),
    [(range(3), False, "3 pairs of 3 photos"), (range(8), True, "at no sigma")],
)
def test_thin_evidence_changes_nothing_and_says_why(
    photos, small, run, monkeypatch, numbers, mislabelled, cause
):
    monkeypatch.setattr(noise_search, "SIGMA_RANGE", (4, 8))
    before = small.read_bytes()
    printed = run("calibrate", small, *photos(numbers, mislabelled), *QUICK, "--pairs", 12, "--samples", 5)
    assert (cause in printed, "Stored" in printed, small.read_bytes()) == (True, False, before)


@pytest.mark.slow
def test_a_precision_is_proved_stored_carried_and_dropped_when_the_model_changes(
    photos, small, tmp_path, run, certify
):
    out, asked = tmp_path / "proved.safetensors", ["--precision", 0.6, "--delta", 0.1]
    printed = run("calibrate", small, *photos(range(6)), *asked, "--out", out, code=3)
    assert (bool(re.search(r"3 pairs are too few.* about \d+ pairs", printed)), out.exists()) == (True, False)
    assert "No threshold was" in run(
        "calibrate", small, *photos(range(8), True), *asked, "--out", out, code=3
    )

    run("calibrate", small, *photos(range(24)), *asked, "--out", out)
    result = certify(out, "--samples", 0)
    assert result["precision_guarantee"] | {"data": ""} == {
        "precision": 0.6,
        "delta": 0.1,
        "pairs": 12,
        "data": "",
    }
    assert result["min_confidence"] == read_description(out).guarantee.threshold == 0.5
    assert certify(out, "--samples", 0, "--min-confidence", 0.4)["precision_guarantee"] is None
    assert "holds another model" in run(
        "calibrate", "transport", *photos(range(4)), *asked, "--out", out, code=1
    )
    assert "name --out" in run("calibrate", "otgm", *photos(range(4)), *asked, code=1)
    assert "dropped" in run("calibrate", out, *photos(range(10)), *QUICK, "--pairs", 2, "--confidence")
    assert read_description(out).guarantee is None


def test_a_shipped_model_and_a_released_checkpoint_calibrate_into_a_copy(photos, tmp_path, run, certify):
    out, asked = tmp_path / "proved.safetensors", ["--precision", 0.3, "--delta", 0.3]
    run("calibrate", "transport", *photos(range(4)), *asked, "--out", out)
    assert certify(out, "--samples", 0)["precision_guarantee"]["pairs"] == 2
    released, out = CHECKPOINTS["on-resnet"], tmp_path / "judging.safetensors"
    assert "--confidence first" in run("calibrate", released, *photos(range(4)), *asked, "--out", out, code=1)
    run("calibrate", released, *photos(range(8)), *QUICK, "--confidence", "--out", out)
    assert read_description(out).noise == read_description(released).noise
    assert certify(out, "--samples", 0)["matches"][0]["confidence"] > 0.5


def test_no_photo_is_in_two_pairs_or_folds_and_no_group_in_two_folds(photos):
    instances = read_dataset(str(photos(range(12))[1])).instances("test")
    instances += [replace(one, box=(0, 0, 99, 99)) for one in instances[:5]]
    assert (len(pairs := disjoint_pairs(instances)), len(photos_of(pairs))) == (6, 12)
    assert sum(len(digests(fold)) for fold in folds_of(instances, 3, 0)) == 12
    grouped = [replace(one, group=str(index % 4)) for index, one in enumerate(instances[:12])]
    assert sorted(len({one.group for one in fold}) for fold in folds_of(grouped, 3, 0)) == [1, 1, 2]


@pytest.mark.parametrize("other", [{"keypoints": np.zeros((5, 2))}, {"point_names": tuple("hgfedcba")}])
def test_objects_of_one_name_with_other_points_never_pair_up(photos, other):
    instances = read_dataset(str(photos(range(8))[1])).instances("test")
    instances[4:] = [replace(one, **other) for one in instances[4:]]
    assert len(pairs_among(instances, 100, 0)) == 2 * 6
    for pair in disjoint_pairs(instances):
        assert sum(one in instances[4:] for one in pair.sources) in (0, 2)


def test_a_plug_in_works_in_certify_calibrate_and_evaluate(photos, monkeypatch, run):
    monkeypatch.setenv("CERTMATCH_MATCHERS", json.dumps(PLUG_INS))
    run("certify", *FILES, "--model", "patches", "--samples", 50, "--sigma", 1)
    assert '"counts": [8]' in run(
        "calibrate", "patches", *photos(range(8)), *QUICK, "--pairs", 12, "--objective", "paper"
    )
    run("evaluate", "patches", *photos(range(2)), "--samples", 30)


def test_audit_prints_each_attack_beside_its_radius(photos, run):
    printed = run("audit", "transport", *photos(range(2)), "--pairs", 1, "--samples", 100)
    assert "subspace, moving both: inside the radius 1 held, 0 undecided, 0 broken" in printed


@pytest.mark.slow
def test_audit_attacks_the_exact_radii_of_scene_and_notices_false_ones(tmp_path, capsys, monkeypatch):
    images = {"image_a": str(EXAMPLE_FILES[0]), "image_b": str(EXAMPLE_FILES[2])}
    pair = {"name": "motorcycle", "kind": "stereo", "points_a": [], "points_b": [], **images}
    (tmp_path / "pairs.json").write_text(json.dumps({"pairs": [pair]}))
    command = ["audit", "scene", "--data", str(tmp_path / "pairs.json"), "--samples", "50"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "exact, moving both: inside the radius 25 held, 0 broken" in printed
    assert "subspace, moving both: inside the radius 1 held" in printed
    honest = Rule.exact_radii
    monkeypatch.setattr(Rule, "exact_radii", lambda *arguments: 1.5 * honest(*arguments))
    assert main(command) == 1


def test_commands_for_labelled_objects_refuse_scene(photos, capsys):
    assert main(["evaluate", "scene", *map(str, photos(range(2)))]) == 1
    assert "views of one scene" in capsys.readouterr().err
