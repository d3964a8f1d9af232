"""The dense plan as a cost on `otgm`'s own."""

import numpy as np
import pytest
import torch
from scipy.interpolate import RegularGridInterpolator
from scipy.optimize import linear_sum_assignment

from certmatch_models.features.lookup import look_up_pairs
from certmatch_models.landmarks.plan import BALANCE, SWEEPS, log_plan_of
from certmatch_models.matchers.dense_cost import total_scores, worth
from certmatch_models.matchers.rounding import round_plans


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_each_sample_reads_its_own_table_as_scipy_does():
    tables, a, b = torch.randn(2, 25, 25), torch.rand(2, 3, 2) * 0.8 + 0.1, torch.rand(2, 4, 2) * 0.8 + 0.1
    for sample, scores in enumerate(look_up_pairs(tables, a, b)):
        read = RegularGridInterpolator(
            [np.linspace(0.1, 0.9, 5)] * 4, tables[sample].numpy().reshape([5] * 4)
        )
        expected = [[read([*p[::-1], *q[::-1]])[0] for q in b[sample].numpy()] for p in a[sample].numpy()]
        assert scores.numpy() == pytest.approx(np.array(expected), abs=1e-5)


def test_the_plan_is_that_of_sweeps_in_the_log_domain():
    a, b = torch.nn.functional.normalize(torch.randn(2, 6, 6, 3), dim=3) * 4
    scores, rows = a.flatten(0, 1) @ b.flatten(0, 1).T, 0
    for _ in range(SWEEPS):
        columns = -BALANCE * (scores + rows).logsumexp(dim=0, keepdim=True)
        rows = -BALANCE * (scores + columns).logsumexp(dim=1, keepdim=True)
    torch.testing.assert_close(log_plan_of(a, b), scores + rows + columns, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("n", "m"), [(6, 6), (4, 9), (9, 4)])
def test_the_match_has_the_best_total_score(n, m):
    plans, scores = torch.rand(20, n, m), -10 * torch.rand(20, n, m)
    for partners, total in zip(
        round_plans(worth(plans, scores, False)), total_scores(plans, scores), strict=True
    ):
        rows, columns = linear_sum_assignment(total, maximize=True)
        assert partners[rows].tolist() == columns.tolist()


def test_layout_decides_between_look_alikes_and_loses_to_a_clear_difference():
    crossed = torch.tensor([[[0.0, 1], [1, 0]]])
    assert round_plans(worth(crossed, -1 * crossed, False)).tolist() == [[1, 0]]
    assert round_plans(worth(crossed, -12 * crossed, False)).tolist() == [[0, 1]]


def test_a_pair_that_looks_unlike_is_left_out_of_a_partial_match():
    assert round_plans(worth(torch.eye(2)[None], torch.tensor([[[0, -9], [-9, -9]]]), True), 0).tolist() == [
        [0, -1]
    ]
