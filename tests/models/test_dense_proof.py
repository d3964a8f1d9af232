"""`dense`'s proof against brute force and attacks. Each check must also fail once a step is weakened."""

import inspect
from itertools import permutations, product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.interpolate import RegularGridInterpolator
from scipy.ndimage import gaussian_filter

from certmatch_models.features.view import View
from certmatch_models.matchers.dense import cover, cycles, matcher, proof
from certmatch_models.training.evaluation.assignment_attack import breaks

SIDE = 6
LINES = (np.arange(SIDE) + 0.5) / SIDE


def weakened(module, old, new):
    source, names = inspect.getsource(module), {"__name__": module.__name__}
    assert source.count(old) == 1
    exec(source.replace(old, new), names)
    return SimpleNamespace(**names)


def in_disc(rng, *shape):
    """Most lie on its rim."""
    lengths = rng.uniform(0, 3, (*shape, 1)).clip(max=1)
    return lengths * np.exp(1j * rng.uniform(0, 2 * np.pi, (*shape, 1))).view(float)


def escapes_from_the_cover(module):
    """By how much a table's lookup, as SciPy does it, somewhere in a disc exceeds all of the disc's cover."""
    rng, worst = np.random.default_rng(0), -np.inf
    for _ in range(60):
        point = rng.choice([*LINES, *rng.uniform(-0.2, 1.2, 12)], (1, 2))
        radii = rng.choice([0, 0.02, 0.1, 0.3]) * rng.uniform(0.5, 1.5, (1, 2))
        places = (point + radii * in_disc(rng, 1500)).clip(LINES[0], LINES[-1])
        # Saddles that peak inside a slanted edge, and random tables.
        x, y = LINES - point[0, 0], (LINES - point[0, 1])[:, None]
        tables = np.dstack([x * y, -x * y, *rng.normal(size=(30, SIDE, SIDE))])
        found = RegularGridInterpolator((LINES, LINES), tables)(places[:, ::-1]).max(axis=0)
        places, rows = module.Cover.of(point, radii, SIDE, "cpu"), torch.tensor(tables).flatten(0, 1).float()
        bound = places.look_up(rows).amax(dim=(0, 1)).numpy()
        worst = max(worst, (found - bound).max())
    return worst


def test_a_cover_bounds_any_table_over_its_disc():
    assert -1e-6 < escapes_from_the_cover(cover) < 1e-6  # in float32, which the proof's margin allows for


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("edges[..., None]).clip(0, 1)", "edges[..., None]) * 0"),
        ("> 1e-12).all(axis=1)", "> 9).all(axis=1)"),
        ("<= 1 + 1e-6", "<= -9"),
        (" / np.cos(np.pi / EDGES)", ""),
    ],
    ids=["corners alone", "no control points", "no inner crossings", "a polygon inside the disc"],
)
def test_a_weaker_cover_does_not(old, new):
    assert escapes_from_the_cover(weakened(cover, old, new)) > 1e-5


def verdicts_on_cycles(module):
    """For each node of some random graphs: whether it is cleared, and whether brute force clears it."""
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(300):
        n = rng.integers(2, 7)
        costs, is_clear = rng.normal(rng.uniform(0.5, 2), 1, (n, n)), np.ones(n, bool)
        for length in range(2, n + 1):
            tours = np.array([*permutations(range(n), length)])
            is_clear[tours[costs[tours, np.roll(tours, -1, axis=1)].sum(axis=1) < 0].ravel()] = False
        verdicts += zip(module.off_negative_cycles(costs, "cpu"), is_clear, strict=True)
    return np.array(verdicts).T


def test_no_node_on_a_negative_cycle_is_cleared_and_most_others_are():
    cleared, is_clear = verdicts_on_cycles(cycles)
    assert not (cleared & ~is_clear).any() and cleared[is_clear].mean() > 0.9 and is_clear.mean() < 0.9


def test_one_is_if_the_edges_that_leave_a_cycle_are_not_made_cheaper():
    cleared, is_clear = verdicts_on_cycles(weakened(cycles, "-= rise * (len(members) - 1)", "-= 0"))
    assert (cleared & ~is_clear).any()


def case(seed):
    """Unequal counts, boxes of other shapes, and points that coincide, or lie on lines or outside the box."""
    rng = np.random.default_rng(seed)
    table = 20 * gaussian_filter(rng.normal(size=(SIDE,) * 4), rng.choice([0, 0.7])).reshape(SIDE**2, -1)
    table = table.round() if seed % 5 == 0 else table  # for ties
    corners, extents = rng.uniform(0, 20, (2, 2)), rng.uniform(60, 200, (2, 2))
    views = tuple(
        View(Image.new("L", (1, 1)), (*at, *at + size)) for at, size in zip(corners, extents, strict=True)
    )
    points = [
        at + size * rng.choice([*LINES, *rng.uniform(-0.1, 1.1, 18)], (rng.integers(2, 6), 2))
        for at, size in zip(corners, extents, strict=True)
    ]
    if seed % 7 == 0:
        points[seed % 2][0] = points[seed % 2][1]
    return (
        matcher.PreparedDense(None, views, torch.tensor(table).float()),
        tuple(map(torch.from_numpy, points)),
        rng,
    )


@pytest.mark.parametrize("seed", range(1, 5))
def test_the_match_is_the_best_of_all_assignments_on_scipys_lookup(seed):
    prepared, points, _ = case(seed)
    a, b = (
        ((one.numpy() - view.box[:2]) / view.extent).clip(LINES[0], LINES[-1])[:, ::-1]
        for one, view in zip(points, prepared.views, strict=True)
    )
    look_up = RegularGridInterpolator((LINES,) * 4, prepared.table.double().numpy().reshape((SIDE,) * 4))
    scores = look_up([[*p, *q] for p, q in product(a, b)]).reshape(len(a), len(b))
    partners = prepared.match_once(*points)
    wide = scores if len(a) <= len(b) else scores.T
    best = max(wide[range(len(wide)), one].sum() for one in permutations(range(wide.shape[1]), len(wide)))
    assert scores[partners >= 0, partners[partners >= 0]].sum() == pytest.approx(best)
    assert (partners >= 0).sum() == len(wide)


def proved_pairs_that_break(seeds):
    """Each point has an error of its own, which grows until nothing is proved."""
    for seed in seeds:
        prepared, points, rng = case(seed)
        partners, shares = (
            prepared.match_once(*points),
            [rng.choice([0, 0.3, 1, 1], len(one)) for one in points],
        )
        for scale in 0.5 * 1.5 ** np.arange(11):
            errors = scale * shares[0], scale * shares[1]
            if not (proved := prepared.proved(*points, partners, errors)).any():
                break
            moved = (
                one + torch.from_numpy(error[:, None] * in_disc(rng, 200, len(one)))
                for one, error in zip(points, errors, strict=True)
            )
            yield from (prepared(*moved).numpy() != partners).any(axis=0)[proved]


def test_no_proved_pair_breaks_under_random_moves():
    outcomes = list(proved_pairs_that_break(range(100)))
    assert len(outcomes) > 700 and not any(outcomes)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cheapest.flatten()).amax", "cheapest.flatten()).amin"),
        ("m).amin(dim=1).cpu()", "m).amax(dim=1).cpu()"),
        ("if n == m:", "if True:"),
        ("proved(errors_b, errors_a)", "proved(0 * errors_b, errors_a)"),
        ("- self._margin", "+ self._margin"),
    ],
    ids=["rivals at their weakest", "freed at its best", "no spare points", "b held still", "ties allowed"],
)
@pytest.mark.slow
def test_some_does_if_the_proof_is_weakened(monkeypatch, old, new):
    monkeypatch.setattr(matcher, "Proof", weakened(proof, old, new).Proof)
    assert any(proved_pairs_that_break(range(300)))


def steps_of(module, seed, precision=torch.float32):
    prepared, points, rng = case(seed)
    found = prepared._proof(*points)
    found = found._swapped if len(points[0]) > len(points[1]) else found
    radii = [rng.uniform(0, 0.3, one.points.shape) for one in (found.a, found.b)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "float", lambda tensor: tensor.to(precision))
        a, b = (
            cover.Cover.of(one.points, own, SIDE, "cpu")
            for one, own in zip((found.a, found.b), radii, strict=True)
        )
        return module.Proof(found.table.float(), found.a, found.b, found.partners)._steps(a, b)


def test_the_quick_bound_on_a_step_lies_under_the_tight_one():
    quick = weakened(proof, "max(TIGHT_PAIRS // len(a.owners), FEWEST_TIGHT)", "1")
    gaps = np.concatenate([(steps_of(proof, seed) - steps_of(quick, seed)).ravel() for seed in range(60)])
    assert gaps.min() > -1e-4 and gaps.max() > 1


def test_float32_moves_no_step_by_as_much_as_is_allowed_for():
    for seed in range(20):
        error = np.abs(steps_of(proof, seed) - steps_of(proof, seed, torch.float64)).max()
        assert 0 < error < proof.PRECISION * case(seed)[0].table.abs().max()


@pytest.mark.slow
def test_gradient_attacks_break_no_pair_inside_its_radius_and_most_at_twice_that():
    outcomes, generator = [], torch.Generator().manual_seed(0)
    for seed in range(25):
        prepared, points, _ = case(seed)
        partners = prepared.match_once(*points)
        radii = prepared.exact_radii(*points, partners)
        outcomes += [
            breaks(prepared, points, i, partners[i], radii[i] * torch.tensor([1.0, 2]).double(), generator)
            for i in np.flatnonzero(radii)
        ]
    inside, outside = np.mean(outcomes, axis=0)
    assert len(outcomes) > 40 and inside == 0 and outside > 0.5


def test_nothing_is_claimed_for_a_pair_that_the_plain_match_does_not_make():
    prepared, points, _ = case(1)
    partners, none = prepared.match_once(*points), tuple(np.zeros(len(one)) for one in points)
    others = (partners + 1) % len(points[1])
    assert prepared.proved(*points, partners, none).any() and not prepared.proved(*points, others, none).any()
    assert not prepared.exact_radii(*points, others).any()
