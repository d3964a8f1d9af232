"""Which jobs are spared the search for a warp, and the test for a mirror image."""

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

from benchmarks.data import dataset, willow_sample
from certmatch_models.features.view import View
from certmatch_models.pair import appearance
from certmatch_models.pair.analysis import analysis_of
from certmatch_models.pair.competition import Competition
from certmatch_models.pair.screening import shows_two_objects
from tests.helpers import LEFT, RIGHT, request_for

PHOTO = Image.open(LEFT).copy()


def appearance_of(engine, a, b):
    return analysis_of(View.whole(a), View.whole(b), engine.registry.load("otgm").backbone).appearance


@pytest.mark.parametrize(
    "other",
    [PHOTO, PHOTO.rotate(70), ImageOps.invert(PHOTO), PHOTO.filter(ImageFilter.GaussianBlur(4))],
    ids=["the same", "turned", "a negative", "blurred"],
)
def test_a_scene_is_always_searched(engine, other):
    assert not shows_two_objects(appearance_of(engine, PHOTO, other), only_specimens=False)


def test_ordinary_objects_are_spared_it_only_for_a_proof(engine, data):
    pairs = [appearance_of(engine, one.a.image, one.b.image) for one in willow_sample(5, "train")]
    assert sum(shows_two_objects(one, only_specimens=False) for one in pairs) >= 3
    assert not any(shows_two_objects(one, only_specimens=True) for one in pairs)


@pytest.mark.parametrize("proves", [False, True])
def test_two_shells_are_spared_it(engine, data, monkeypatch, proves):
    monkeypatch.setattr(Competition, "rounds", None)
    a, b = sorted(dataset("snails").instances("test"), key=lambda one: one.path)[2:4]
    options = {"points_b": b.keypoints, "a": {"max_error": 2}} if proves else {"points_b": None}
    result = engine.run(request_for(a.path, a.keypoints, b.path, model=None, samples=0, **options))
    assert (result.provenance.model, result.same_scene) == ("dense" if proves else "otgm", 0)
    assert "two things of one kind" in result.summary


def test_sift_is_asked_about_a_mirror_only_if_some_cells_lie_mirrored(engine, monkeypatch):
    right = Image.fromarray(np.asarray(Image.open(RIGHT)) | 1)  # which no other test has analysed
    assert appearance_of(engine, PHOTO, ImageOps.mirror(right)).is_mirror_image
    monkeypatch.delattr(appearance, "matches_both_ways")
    assert not appearance_of(engine, PHOTO, right).is_mirror_image
