import json
from argparse import Namespace
from collections import Counter
from dataclasses import asdict
from itertools import product
from math import inf
from statistics import median

from tqdm import tqdm

from certmatch.outputs import replacing
from certmatch_app.training.labelled_data import certify_sample, load_model
from certmatch_models.matchers.dense.matcher import DenseMatcher
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_models.matchers.scene.matcher import SceneMatcher
from certmatch_models.training.datasets.scene_pairs import detected_views
from certmatch_models.training.evaluation.audit import Finding, audit_pair


def run(arguments: Namespace) -> int:
    loaded = load_model(arguments.model, or_scene=True)
    matcher, views = loaded.matcher, None
    if isinstance(matcher, SceneMatcher):
        views = detected_views(arguments.data, arguments.split, arguments.pairs, arguments.seed)
    elif not isinstance(matcher, DenseMatcher) and not (
        isinstance(matcher, NetworkMatcher) and matcher.network.differentiable
    ):
        raise ValueError(f"{loaded.model.name} has no soft plan for the attack to follow")
    print("pair  claim     moving  radius  inside     smoothed breaks  plain breaks   (px)")
    findings = []
    for index, certified in enumerate(
        tqdm(certify_sample(arguments, loaded, views), "attacking", disable=None)
    ):
        for one in audit_pair(matcher, certified, arguments.seed * arguments.pairs + index):
            smoothed, plain = (
                "-" if px is None else f"{px:.1f}" for px in (one.smoothed_break, one.plain_break)
            )
            tqdm.write(
                f"{index:<6}{one.claim:10}{one.moving:8}{one.radius:<8.1f}{one.inside:11}{smoothed:17}{plain}"
            )
            findings.append((index, one))
    for claim, moving in product(("subspace", "match", "exact"), ("a", "both")):
        if group := [one for _, one in findings if (one.claim, one.moving) == (claim, moving)]:
            print(f"{claim}, moving {moving}: {_summary(group)}")
    if arguments.json:
        with replacing(arguments.json) as file:
            json.dump([{"pair": index, **asdict(one)} for index, one in findings], file, indent=1)
    if views and not findings:
        raise ValueError("no pair had a warp and a match, so nothing was attacked")
    return int(any(one.inside == "broken" for _, one in findings))


def _summary(group: list[Finding]) -> str:
    inside = Counter(one.inside for one in group)
    # An attack that never succeeded counts as infinitely far.
    smoothed = median((one.smoothed_break or inf) / one.radius for one in group)
    plain = median((inf if one.plain_break is None else one.plain_break) / one.radius for one in group)
    if group[0].claim == "exact":
        return (
            f"inside the radius {inside['held']} held, {inside['broken']} broken; "
            f"median distance over radius {plain:.2f}"
        )
    return (
        f"inside the radius {inside['held']} held, {inside['undecided']} undecided, "
        f"{inside['broken']} broken; "
        f"{sum(one.smoothed_break is not None for one in group)} broken at some distance; "
        f"median distance over radius {smoothed:.2f} smoothed, {plain:.2f} plain"
    )
