"""The engine for scores, searches and audits, which bring decoded pairs and read the counts themselves."""

from collections.abc import Sequence

from certmatch.request import Options
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.datasets.instances import Pair
from certmatch_models.evaluation.scores import CertifiedPair, Certifier
from certmatch_models.matchers.protocol import Matcher
from certmatch_models.scene.matcher import SceneMatcher
from certmatch_worker.engine.plan import Inputs, resolve
from certmatch_worker.engine.rulers import KeypointRuler
from certmatch_worker.engine.sampling import gather_evidence

NOT_SEARCHED = DefaultNoise()


def certifier_of(matcher: Matcher, default_noise: DefaultNoise = NOT_SEARCHED) -> Certifier:
    def certify_pair(pair: Pair, options: Options) -> CertifiedPair:
        inputs = Inputs((pair.a, pair.b), (pair.points_a, pair.points_b))
        scene = matcher.prepare(pair.a, pair.b) if isinstance(matcher, SceneMatcher) else None
        plan = resolve(options, inputs, matcher, default_noise, prepared=scene)
        noises = plan.ruler.noises if isinstance(plan.ruler, KeypointRuler) else None
        return CertifiedPair(pair, gather_evidence(plan), noises)

    return certify_pair


def certifier_for(trials: Sequence[tuple[Matcher, Pair]]) -> Certifier:
    """For pairs that each have a matcher of their own, as in a cross-validation."""
    matchers = {id(pair): matcher for matcher, pair in trials}
    return lambda pair, options: certifier_of(matchers[id(pair)])(pair, options)
