from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

from benchmarks.data import willow_sample
from benchmarks.scores import accuracy
from certmatch.request import Options
from certmatch_app.training.certifiers import certifier_of
from certmatch_models.matchers.architectures import ARCHITECTURES
from certmatch_models.matchers.losses import disagreement
from certmatch_models.matchers.otgm.gates import Gates, expected_l0
from certmatch_models.matchers.otgm.network import Otgm, OtgmSettings
from certmatch_models.training.batches import BatchSource
from certmatch_models.training.corpus import Corpus, Example
from certmatch_models.training.datasets.instances import Pair
from certmatch_models.training.evaluation import audit
from certmatch_models.training.evaluation.scores import certified_scores, certify_pairs
from certmatch_models.training.loop import batch_loss, train
from certmatch_models.training.noise_search import climb
from certmatch_models.training.settings import TrainingSettings
from tests.helpers import TRUTH
from tests.plug_ins import Identity


def test_gates_neither_all_close_nor_all_stay_open_and_close_more_around_corrupted_points(data, engine):
    matcher, rng, gates = engine.registry.load("otgm-willow").matcher, np.random.default_rng(0), []
    for pair in willow_sample(20):
        prepared, points = matcher.prepare(pair.a, pair.b), pair.points_a.clone()
        points[:3] = torch.from_numpy(rng.uniform(0, 256, (3, 2)))
        sides = zip(prepared.features, (points, pair.points_b[pair.truth]), strict=True)
        terms = matcher.network(*(seen.graph((at / 256).float()[None]) for seen, at in sides)).terms
        gates.append(terms["gates_across"][0])
    gates = torch.stack(gates)
    assert (gates < 0.1).float().mean() > 0.05
    assert (gates > 0.9).float().mean() > 0.05
    true_pairs = gates.diagonal(dim1=1, dim2=2)
    assert true_pairs[:, :3].mean() < true_pairs[:, 3:].mean() - 0.1


def test_expected_l0_is_the_share_of_sampled_gates_that_are_open():
    torch.manual_seed(0)
    gates, nodes = Gates(4).train(), torch.zeros(1, 300, 4)
    gates.bias.data.fill_(-1)
    sampled, logits = gates(nodes, nodes, torch.zeros(1, 300, 300))
    assert (sampled > 0).float().mean().item() == pytest.approx(expected_l0(logits).item(), abs=0.01)


def test_the_similarity_term_counts_ordered_pairs_of_different_copies():
    same, swapped = torch.eye(4), torch.eye(4)[[1, 0, 2, 3]]
    assert disagreement(torch.stack([same, same]), 2, 4) == 0
    assert disagreement(torch.stack([same, swapped]), 2, 4) == 2 * (1 - 2 / 4)


@pytest.mark.parametrize("architecture", ARCHITECTURES.values())
def test_a_settings_name_means_one_thing(architecture):
    assert not asdict(architecture.Settings()).keys() & asdict(TrainingSettings()).keys()


LONG = [pytest.param(name, marks=pytest.mark.slow) for name in ("ngmv2", "asar")]


@pytest.mark.parametrize("name", ["gmn", "pca-gm", "cie-h", "common", *LONG])
def test_each_published_solver_learns(name):
    rng, kind = np.random.default_rng(0), ARCHITECTURES[name]
    feature_map = torch.from_numpy(rng.standard_normal((4, 4, 16))).half()
    corpus = Corpus([Example("thing", feature_map, rng.random((6, 2)))], [])
    settings = TrainingSettings(steps=12, learning_rate=0.01, partial_share=0, node_dropout=0)
    batch = BatchSource(corpus, settings, rng).objects()

    def loss_after(steps):
        network = train(lambda: kind((16,), kind.Settings(12, 0)), [corpus], replace(settings, steps=steps))
        return batch_loss(network.train(), batch, settings).item()

    assert loss_after(settings.steps) < 0.95 * loss_after(0)


def test_training_is_seeded():
    rng = np.random.default_rng(0)
    corpus = Corpus([Example("thing", torch.randn(4, 4, 8).half(), rng.random((6, 2))) for _ in range(4)], [])
    first, again, other = (
        train(lambda: Otgm((8,), OtgmSettings()), [corpus], TrainingSettings(3, seed=seed)).input.weight
        for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("start", [0.5, 3, 20])
def test_the_search_finds_the_peak_also_from_where_all_abstain(start):
    assert climb(lambda sigma: max(sigma * (8 - sigma), 0), start) == pytest.approx(4, rel=0.1)


def test_a_wrong_core_scores_zero_however_stable(example):
    truths = [("x", [0, 1, 2, 3]), ("y", [1, 0, 2, 3]), ("y", [1, 0, 2, 3]), ("y", [1, 0, 2, 3])]
    pairs = [Pair(name, *example[0], *[torch.zeros(4, 2)] * 2, torch.tensor(truth)) for name, truth in truths]
    scores = certified_scores(
        certify_pairs(certifier_of(Identity("cpu")), pairs, Options(noise={"sigma": 2}))
    )
    assert accuracy(Identity("cpu"), pairs) == (1 + 0.5) / 2
    assert scores["certified_accuracy"] == {"0": 0.25, "1": 0.25, "2": 0.25, "4": 0.25, "8": 0}
    assert scores["mean_lower_radius"] == pytest.approx(2 * 2.463263 / 4)
    assert scores["acr"]["lower"] == pytest.approx((2 * 2.463263) ** 2 / 4)


@pytest.mark.slow
def test_the_audit_passes_true_radii_and_catches_inflated_ones(engine, example, monkeypatch):
    matcher, pair = (
        engine.registry.load("otgm").matcher,
        Pair("bike", *example[0], *example[1], torch.tensor(TRUTH)),
    )
    certified = certifier_of(matcher)(pair, Options(noise={"sigma": 5}, seed=0))
    assert [finding.inside for finding in audit.audit_pair(matcher, certified, 0)] == ["held"] * 4
    monkeypatch.setattr(audit, "BUDGETS", audit.BUDGETS[:2] * 8)
    assert "broken" in [finding.inside for finding in audit.audit_pair(matcher, certified, 0)]
