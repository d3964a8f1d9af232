"""Two very similar things that face opposite ways."""

import numpy as np
import pytest

from benchmarks.data import dataset
from benchmarks.scores import with_b_mirrored
from certmatch_models.features.pose import Pose, pose_search
from certmatch_models.features.view import View
from certmatch_models.training.datasets.protocols import class_pairs
from certmatch_models.training.evaluation.scores import recall


@pytest.fixture
def salmon(data):
    return class_pairs(dataset("salmon20"), "train", per_class=3)


@pytest.mark.parametrize("model", ["otgm", "dense"])
def test_fish_that_swim_apart_are_matched_head_to_head(engine, salmon, model):
    matcher = engine.registry.load(model).matcher
    shares = [
        recall(matcher.prepare(pair.a, pair.b).match_once(pair.points_a, pair.points_b), pair)
        for pair in with_b_mirrored(salmon)
    ]
    assert np.median(shares) >= 0.9


def test_a_guessed_mirror_makes_no_pair_more_confident(engine, salmon):
    matcher, pair = engine.registry.load("otgm").matcher, with_b_mirrored(salmon)[0]
    guessed, points = matcher.prepare(pair.a, pair.b), (pair.points_a, pair.points_b)
    search = pose_search(pair.a, pair.b, matcher.backbone, matcher.crop_size)
    as_given = matcher.prepare_in(Pose(), search, guessed.views, guessed.analysis, False)
    assert guessed.features[1].pose.is_mirrored
    assert (guessed.confidences(*points)[0] <= as_given.confidences(*points)[0]).all()


def test_a_symmetric_thing_tilted_the_other_way_is_not_mirrored(engine, data):
    matcher = engine.registry.load("otgm").matcher
    faces = [one.framed[0].image for one in dataset("willow").instances("train") if one.category == "Face"]
    for a, b in zip(faces[:2], faces[2:4], strict=True):
        prepared = matcher.prepare(View.whole(a.rotate(25)), View.whole(b.rotate(-25)))
        assert not prepared.features[1].pose.is_mirrored


def test_half_a_turn_is_not_taken_for_a_mirror(engine, salmon):
    matcher = engine.registry.load("otgm").matcher
    for pair in salmon:
        prepared = matcher.prepare(pair.a, View.whole(pair.b.image.rotate(180)))
        assert recall(prepared.match_once(pair.points_a, 256 - pair.points_b), pair) >= 0.9
