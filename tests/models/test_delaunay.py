from itertools import combinations

import numpy as np
import pytest
import torch

from certmatch_models.matchers.solvers.delaunay import delaunay


def edges(points):
    adjacency = delaunay(torch.tensor(points, dtype=torch.float64)[None])[0]
    assert torch.equal(adjacency, adjacency.T)
    return {(i, j) for i, j in adjacency.nonzero().tolist() if i <= j}


def test_edges_are_those_of_triangles_with_empty_circumcircles():
    points, expected = np.random.default_rng(0).random((12, 2)), set()
    for triangle in combinations(range(12), 3):
        first, *others = points[list(triangle)]
        centre = np.linalg.solve(2 * (others - first), np.square(others).sum(axis=1) - first @ first)
        if np.linalg.norm(points - centre, axis=1).min() > np.linalg.norm(first - centre) - 1e-9:
            expected |= set(combinations(triangle, 2))
    assert edges(points) == expected


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([[0, 0], [1, 1]], {(0, 1)}),
        ([[0, 0], [2, 2], [1, 1], [3, 3]], {(0, 2), (1, 2), (1, 3)}),
        ([[5, 2], [5, 0], [5, 1]], {(0, 2), (1, 2)}),
        ([[1, 1]] * 3, {(0, 1), (0, 2), (1, 2)}),
        ([[0, 0], [1, 0], [1, 0], [2, 0]], {(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)}),
        ([[0, 0], [1, 0], [0, 1], [0, 1]], set(combinations(range(4), 2))),
    ],
)
def test_collinear_and_duplicate_points(points, expected):
    assert edges(points) == expected


def test_each_sample_gets_its_own_graph():
    wide = torch.tensor([[-2.0, 0], [2, 0], [0, 1], [0, -1]])
    assert delaunay(torch.stack([wide, wide * torch.tensor([1, 4])]))[:, 0, 1].tolist() == [0, 1]
