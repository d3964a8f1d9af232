import numpy as np
import pytest
import torch

from certmatch_models.catalogue.entries import catalogue
from certmatch_models.matchers.pairwise import pairwise
from certmatch_models.matchers.prepared import prepared_by, valid_or_unmatched


def answer_of(function):
    match = pairwise(function)("cpu").prepare(None, None)
    return valid_or_unmatched(match(torch.zeros(1, 2, 2), torch.zeros(1, 3, 2)), 1, 2, 3)[0].tolist()


@pytest.mark.parametrize(
    ("answer", "partners"),
    [
        ([2, 0], [2, 0]),
        ([[0, 0, 1], [0, 0, 0]], [2, -1]),
        (torch.tensor([1, -1]), [1, -1]),
        ([1, 1], [-1, -1]),
        ([[1, 1, 0], [0, 0, 1]], [-1, -1]),
        ([[0.9, 0.1, 0], [0, 0, 1]], [-1, -1]),
        ([0, 1, 2], [-1, -1]),
        (None, [-1, -1]),
        ([[0], [1, 2]], [-1, -1]),
    ],
)
def test_the_adapter_takes_lists_and_matrices_and_voids_the_rest(answer, partners):
    assert answer_of(lambda *_: answer) == partners


def test_a_numerical_failure_voids_one_sample():
    assert answer_of(lambda *_: np.linalg.inv(np.zeros((2, 2)))) == [-1, -1]


def test_jobs_that_take_turns_do_not_share_what_a_plug_in_keeps_on_itself():
    class Keeping:
        def prepare(self, a, b, allow_unmatched=False):
            self.partner = a
            return lambda *points: torch.tensor([[self.partner]])

    matcher = Keeping()
    first, second = (prepared_by(matcher, (image, None)) for image in (0, 1))
    assert [job(None, None).item() for job in (first, second, first)] == [0, 1, 0]


def test_an_installed_entry_point_is_listed(tmp_path, monkeypatch):
    (folder := tmp_path / "mine-1.0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (folder / "entry_points.txt").write_text("[certmatch.matchers]\nmine = tests.plug_ins:Identity\n")
    monkeypatch.syspath_prepend(tmp_path)
    abilities = catalogue()["mine"].read().abilities
    assert (abilities.pixel_noise, abilities.allow_unmatched) == (False, False)


def test_a_plug_in_that_cannot_be_imported_is_named():
    with pytest.raises(ValueError, match="mine cannot be imported from nowhere:Thing"):
        catalogue(plug_ins={"mine": "nowhere:Thing"})["mine"].read()


def test_the_manual_shows_the_plug_in_that_the_tests_run(pytestconfig):
    source = (pytestconfig.rootpath / "examples/patch_matcher.py").read_text()
    assert source in (pytestconfig.rootpath / "docs/matchers.md").read_text()
