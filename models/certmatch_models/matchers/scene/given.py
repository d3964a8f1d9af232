"""How likely pairs are to be right that another matcher made, between two views of a scene."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import bdtrc

from certmatch.notices import notice
from certmatch_models.matchers.protocol import Judgement
from certmatch_models.matchers.scene.rule import LIMIT
from certmatch_models.matchers.scene.signals import match_signals
from certmatch_models.pair.analysis import Analysis

BY_CHANCE = 1e-4


def judged(analysis: Analysis, starts: np.ndarray, ends: np.ndarray, tolerance: float) -> Judgement:
    """Pairs are (k, 2) on a and on b, and a point may repeat. The tolerance is in b's pixels."""
    if analysis.fit is None or not len(starts):
        return Judgement(np.zeros(len(starts)), analysis.same_scene, analysis.scene_doubt)
    landed, limit = analysis.warp(starts), LIMIT * analysis.unit
    missed = np.linalg.norm(landed - ends, axis=1)
    if _is_chance(landed, ends, missed, max(tolerance, analysis.tolerance)):
        return Judgement(
            np.zeros(len(starts)),
            analysis.same_scene,
            analysis.scene_doubt or notice("chance_matches", "matches"),
        )
    confidence = analysis.errors_at(starts).within((tolerance - missed).clip(min=1e-9)) * (missed < tolerance)
    # That two points were paired and also meet under the fitted warp says more than either does alone.
    near = np.linalg.norm(analysis.fit.warp(starts) - ends, axis=1) < limit
    if near.any() and tolerance >= analysis.tolerance:
        scored = analysis.scorers.match(match_signals(analysis.fit, analysis.unit, starts[near], ends[near]))
        confidence[near] = np.maximum(
            confidence[near], scored * analysis.same_scene * (missed[near] < tolerance)
        )
    return Judgement(confidence * analysis.shows(starts, ends), analysis.same_scene, analysis.scene_doubt)


def _is_chance(landed: np.ndarray, ends: np.ndarray, missed: np.ndarray, tolerance: float) -> bool:
    """Most pairs miss, and as many would hit if they were shuffled. Such hits say nothing of the matcher."""
    hits, count = int((missed < tolerance).sum()), len(missed)
    if 2 * hits >= count:
        return False
    chance = KDTree(landed).count_neighbors(KDTree(ends), tolerance) / count**2
    return bool(not hits or bdtrc(hits - 1, count, chance) > BY_CHANCE)
