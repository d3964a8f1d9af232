"""Attack a pair's certificates, and judge each attack by the promise itself, on fresh samples."""

from dataclasses import dataclass
from itertools import compress, count, product
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from certmatch_models.certify.confidence_sequence import confidence_sequence
from certmatch_models.certify.noise import Stage
from certmatch_models.certify.radii import marginal_radii
from certmatch_models.certify.smoothing import joint_radius, keypoint_sampler
from certmatch_models.matchers.dense.matcher import DenseMatcher, PreparedDense
from certmatch_models.matchers.network_matcher import NetworkMatcher, PreparedPair
from certmatch_models.matchers.prepared import Prepared
from certmatch_models.matchers.scene.matcher import PreparedScene, SceneMatcher
from certmatch_models.training.datasets.instances import Pair
from certmatch_models.training.evaluation import assignment_attack
from certmatch_models.training.evaluation.attack import attack
from certmatch_models.training.evaluation.rule_attack import RuleAttack
from certmatch_models.training.evaluation.scores import CertifiedPair

Verdict = Literal["held", "broken", "undecided"]
# In certified radii. The first is just inside.
BUDGETS = torch.tensor([0.999, 1.25, 1.5, 2, 2.5, 3.25, 4.5, 7], dtype=torch.float64)
VERDICT_ALPHA = 1e-5
SAMPLES_INSIDE, SAMPLES_OUTSIDE = 16384, 256
EXACT_PAIRS = 25  # attacked in each pair of images


@dataclass(frozen=True)
class Finding:
    """Lengths are L2 norms in pixels over all moved points, or for "exact" the move of each; None where no
    attack succeeded."""

    claim: str  # "subspace"; "match", the one with the weakest certificate; or "exact", one exact radius
    moving: str  # "a", or "both"
    radius: float
    inside: Verdict
    smoothed_break: float | None
    plain_break: float | None


@dataclass
class Target:
    """The promise that most noisy matches keep at least `required` of `pairs`."""

    prepared: Prepared
    certified: CertifiedPair
    pairs: tuple[Tensor, Tensor]
    required: int
    seeds: "count[int]"

    def kept(self, partners: Tensor) -> Tensor:
        return (partners.cpu()[:, self.pairs[0]] == self.pairs[1]).sum(dim=1) >= self.required

    def moved(self, shifts: Tensor) -> tuple[Tensor, Tensor]:
        a, b = self.certified.pair.points_a, self.certified.pair.points_b
        return a + shifts[..., : len(a), :], b + shifts[..., len(a) :, :]

    def verdict(self, shift: Tensor, most_samples: int) -> Verdict:
        sampler = keypoint_sampler(self.prepared, self.moved(shift), self.certified.noises, next(self.seeds))
        kept = samples = 0
        while samples < most_samples:
            batch = min(max(samples, 32), 256)
            kept += int(self.kept(sampler.draw(Stage.COUNT, samples, samples + batch)).sum())
            samples += batch
            if confidence_sequence(kept, samples, VERDICT_ALPHA) > 0.5:
                return "held"
            if confidence_sequence(samples - kept, samples, VERDICT_ALPHA) > 0.5:
                return "broken"
        return "undecided"

    def smallest_plain_break(self, shifts: Tensor) -> float | None:
        scaled = (torch.linspace(0, 1, 17, dtype=torch.float64)[:, None, None, None] * shifts).flatten(0, 1)
        broken = ~self.kept(self.prepared(*self.moved(scaled)))
        return float(scaled[broken].norm(dim=(1, 2)).min()) if broken.any() else None


def audit_pair(
    matcher: NetworkMatcher | DenseMatcher | SceneMatcher, certified: CertifiedPair, seed: int
) -> list[Finding]:
    evidence, pair = certified.evidence, certified.pair
    prepared, generator = matcher.prepare(pair.a, pair.b), torch.Generator().manual_seed(seed)
    if not isinstance(prepared, PreparedPair | PreparedDense | PreparedScene):
        return []
    claims = [("subspace", evidence.matched, evidence.required, evidence.headline().radius)]
    if singles := [(radius, point) for point in evidence.matched if (radius := evidence.match(point).radius)]:
        claims.append(("match", [min(singles)[1]], 1, min(singles)[0]))
    # Far from the small seeds that certified the pairs, so that every verdict's samples are fresh.
    seeds = count(2**52 + seed * 2**16)

    findings = []
    for (name, rows, required, unitless), move_b in product(claims, (False, True)):
        if unitless is None:
            continue
        noises, pairs = certified.noises, (torch.tensor(rows), torch.tensor(evidence.core[rows]))
        radius = joint_radius(unitless, noises) if move_b else marginal_radii(unitless, noises[0]).lower
        target = Target(prepared, certified, pairs, required, seeds)
        points, to_break = (pair.points_a, pair.points_b), len(rows) - required + 1
        if isinstance(prepared, PreparedScene):
            direction = torch.from_numpy(
                _rule_attack(prepared, pair).direction(np.array(rows), evidence.core, to_break)
            )
            direction[len(pair.points_a) :] *= move_b
            smoothed = plain = (BUDGETS * radius)[:, None, None] * direction / (direction.norm() + 1e-30)
        else:
            smoothed, plain = (
                attack(prepared, points, pairs, to_break, BUDGETS * radius, move_b, noise, generator)
                for noise in (noises, None)
            )
        inside = target.verdict(smoothed[0], SAMPLES_INSIDE)
        outside = (shift for shift in smoothed[1:] if target.verdict(shift, SAMPLES_OUTSIDE) == "broken")
        breaking = smoothed[0] if inside == "broken" else next(outside, None)
        smoothed_break = None if breaking is None else float(breaking.norm())
        plain_break = target.smallest_plain_break(torch.cat([plain, smoothed]))
        findings.append(Finding(name, "both" if move_b else "a", radius, inside, smoothed_break, plain_break))
    if isinstance(prepared, PreparedScene | PreparedDense):
        findings += exact_findings(prepared, pair, evidence.core, seed)
    return findings


def exact_findings(
    prepared: PreparedScene | PreparedDense, pair: Pair, core: np.ndarray, seed: int
) -> list[Finding]:
    points, rng, generator = (
        (pair.points_a, pair.points_b),
        np.random.default_rng(seed),
        torch.Generator().manual_seed(seed),
    )
    radii, findings = prepared.exact_radii(*points, core), []
    for i in rng.permutation(np.flatnonzero(radii))[:EXACT_PAIRS]:
        moves = float(radii[i]) * BUDGETS
        if isinstance(prepared, PreparedScene):
            broken = (_rule_attack(prepared, pair).breaks(i, core[i], move, rng) for move in moves.tolist())
        else:
            broken = (one for one in assignment_attack.breaks(prepared, points, i, core[i], moves, generator))
        breaking = next(compress(moves.tolist(), broken), None)
        inside: Verdict = "broken" if breaking is not None and breaking < radii[i] else "held"
        findings.append(Finding("exact", "both", float(radii[i]), inside, None, breaking))
    return findings


def _rule_attack(prepared: PreparedScene, pair: Pair) -> RuleAttack:
    return RuleAttack(prepared.rule, pair.points_a.numpy(), pair.points_b.numpy())
