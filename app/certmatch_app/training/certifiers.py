"""The engine for scores, searches and audits, which bring decoded pairs and read the counts themselves."""

from collections.abc import Sequence

from certmatch.request import Options
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.certify.smoothing import Evidence, certify
from certmatch_models.matchers.protocol import Matcher
from certmatch_models.training.datasets.instances import Pair
from certmatch_models.training.evaluation.scores import CertifiedPair, Certifier
from certmatch_worker.engine.radius_units import KeypointUnits
from certmatch_worker.engine.resolve import Inputs, Plan, resolve

NOT_SEARCHED = DefaultNoise()


def evidence_of(plan: Plan) -> Evidence:
    return certify(plan.sampler, plan.smoothing, plan.batch_size)


def certifier_of(matcher: Matcher, default_noise: DefaultNoise = NOT_SEARCHED) -> Certifier:
    def certify_pair(pair: Pair, options: Options) -> CertifiedPair:
        inputs = Inputs((pair.a, pair.b), (pair.points_a, pair.points_b))
        plan = resolve(options, inputs, matcher, default_noise)
        noises = plan.units.noises if isinstance(plan.units, KeypointUnits) else None
        return CertifiedPair(pair, evidence_of(plan), noises)

    return certify_pair


def certifier_for(trials: Sequence[tuple[Matcher, Pair]]) -> Certifier:
    """For pairs that each have a matcher of their own, as in a cross-validation."""
    matchers = {id(pair): matcher for matcher, pair in trials}
    return lambda pair, options: certifier_of(matchers[id(pair)])(pair, options)
