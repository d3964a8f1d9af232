"""An attack on the mutual-nearest rule. It searches the warp itself, and trusts no Lipschitz bound."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from certmatch_models.matchers.scene.rule import Rule

DIRECTIONS = np.exp(2j * np.pi * np.arange(24) / 24)[:, None].view(float)
MOVES = np.vstack([DIRECTIONS, DIRECTIONS / 2, [0, 0]])  # in the unit disc; a warp may turn back within it


@dataclass(frozen=True)
class RuleAttack:
    """Points are (n, 2) and (m, 2), and shifts are (n + m, 2), all in pixels."""

    rule: Rule
    a: np.ndarray
    b: np.ndarray

    def shifts(self, i: int, j: int, radius: float) -> np.ndarray:
        """(3, n + m, 2): the worst found for the pair (i, j), with no point moving by more than `radius`.
        They pull it apart, bring up another of b's points, and bring up another of a's."""
        n, moves = len(self.a), radius * MOVES
        shifts, landed = np.zeros((3, n + len(self.b), 2)), self.rule.warp(self.a[:, None] + moves)
        own = np.linalg.norm(landed[i] - self.b[j], axis=1)

        others_b = cdist(landed[i], self.b)
        others_b[:, j] = np.inf
        for threat, move in enumerate((own.argmax(), (others_b.min(axis=1) - own).argmin())):
            shifts[threat, i], at = moves[move], landed[i, move]
            shifts[threat, n + j] = _stride(self.b[j] - at, radius)
        rival = others_b[move].argmin()
        towards = at - self.b[rival]
        shifts[1, n + rival] = _stride(towards, min(radius, float(np.linalg.norm(towards))))

        # (b's move, a's point, that point's move)
        apart = cdist(self.b[j] + moves, landed.reshape(-1, 2)).reshape(len(moves), n, len(moves))
        farthest, own_moves = apart[:, i].max(axis=1), apart[:, i].argmax(axis=1)
        apart[:, i] = np.inf
        move, rival, rival_move = np.unravel_index((apart - farthest[:, None, None]).argmin(), apart.shape)
        shifts[2, [n + j, i, rival]] = moves[[move, own_moves[move], rival_move]]
        return shifts

    def breaks(self, i: int, j: int, radius: float, rng: np.random.Generator, draws: int = 4) -> bool:
        """Whether the rule loses the pair under those shifts, or when all points move so far at random."""
        angles = rng.uniform(0, 2 * np.pi, (draws, len(self.a) + len(self.b), 1))
        shifts = np.vstack([self.shifts(i, j, radius), radius * np.exp(1j * angles).view(float)])
        return bool((self._partners(shifts)[:, i] != j).any())

    def direction(self, rows: np.ndarray, partners: np.ndarray, to_break: int) -> np.ndarray:
        """Shifts against the weakest `to_break` of those rows' pairs, each by its nearest threat."""
        only = np.where(np.isin(np.arange(len(partners)), rows), partners, -1)
        terms = np.array([*self.rule.terms(self.a, self.b, only).values()])[:3]
        total = np.zeros((len(self.a) + len(self.b), 2))
        for pair in np.argsort(terms.min(axis=0))[:to_break]:
            i, need = np.sort(rows)[pair], max(terms[:, pair].min(), 0.1)
            total += self.shifts(i, partners[i], need)[terms[:, pair].argmin()]
        return total

    def _partners(self, shifts: np.ndarray) -> np.ndarray:
        return self.rule.match(self.a + shifts[:, : len(self.a)], self.b + shifts[:, len(self.a) :])


def _stride(direction: np.ndarray, length: float) -> np.ndarray:
    norm = np.linalg.norm(direction)
    return length * (direction / norm if norm else DIRECTIONS[0])
