"""Whether each model loads, and whether the chosen device certifies the example as a plain CPU does."""

import time
from pathlib import Path

from certmatch.result import Result
from certmatch.sides import build_request
from certmatch_app.doctor.findings import Finding, Findings, fault
from certmatch_models.catalogue.entries import OBJECT_MODEL
from certmatch_models.devices.selection import fault_of
from certmatch_models.matchers.network_matcher import NetworkMatcher
from certmatch_worker.engine.registry import ModelFailed, ModelRegistry
from certmatch_worker.engine.run_job import run_job
from certmatch_worker.jobs.workers import summary
from certmatch_worker.settings import Settings

EXAMPLE = Path(__file__).parents[1] / "web/example"
# Wider than the default, so that some samples fail and the counts can differ. Both runs draw the same noise.
SIGMA, MOST_DIFFERENCE, MOST_BY_KERNELS = 20, 0.02, 0.005


def check_models(settings: Settings) -> Findings:
    registry = ModelRegistry(settings, warms_up=True)
    if settings.device != "auto" and fault_of(settings.device):
        yield Finding("Not loaded, for lack of the device.")
        return
    for name in registry.entries:
        try:
            loaded = registry.load(name)
        except ModelFailed:
            continue
        weights = (
            f"weights {loaded.model.weights_hash[:12]}"
            if loaded.model.weights_hash
            else "no weights of its own"
        )
        backbone = f", on {loaded.backbone.name} in {loaded.backbone.precision}" if loaded.backbone else ""
        yield Finding(f"{name}: {weights}{backbone}")
    if failed := registry.offered().failed:
        yield fault(summary(failed))
    if settings.default_model not in registry.entries:
        yield fault(f"CERTMATCH_DEFAULT_MODEL is {settings.default_model}, and no model has that name.")
    if OBJECT_MODEL in registry.loaded:
        yield from _check_example(registry)


def _check_example(registry: ModelRegistry) -> Findings:
    started = time.perf_counter()
    usual = _example(registry)
    seconds, certified = time.perf_counter() - started, sum(bool(match.certified) for match in usual.matches)
    outcome = f"The example: {certified} of {len(usual.matches)} matches certified, in {seconds:.2f} s."
    yield Finding(outcome) if certified else fault(f"{outcome} With the shipped otgm, all of them are.")

    ours = _example(registry, sigma=SIGMA)
    plain = ModelRegistry(registry.settings.model_copy(update={"device": "cpu", "precision": "float32"}))
    difference = disagreement(ours, _without_kernels(plain))
    # On the same features only rounding may differ, so that comparison is the finer one.
    if difference <= MOST_DIFFERENCE and disagreement(ours, _without_kernels(registry)) <= MOST_BY_KERNELS:
        yield Finding(f"Against the CPU in float32: the same matches, and counts within {difference:.1%}.")
    else:
        yield fault(
            f"The example's result on {ours.provenance.device} differs from plain torch's, so do not rely "
            "on its certificates. Try CERTMATCH_PRECISION=float32, and then CERTMATCH_DEVICE=cpu."
        )


def _without_kernels(registry: ModelRegistry) -> Result:
    if isinstance(matcher := registry.load(OBJECT_MODEL).matcher, NetworkMatcher):
        matcher.may_fuse = False
    return _example(registry, sigma=SIGMA)


def disagreement(ours: Result, theirs: Result) -> float:
    """The greatest difference of a match's count, as a share of the samples; 1 if the matches differ."""
    first, second = ({(one.a, one.b): one.count or 0 for one in result.matches} for result in (ours, theirs))
    if first.keys() != second.keys() or not (first and ours.certificate):
        return 1
    return max(abs(first[pair] - second[pair]) for pair in first) / ours.certificate.samples


def _example(registry: ModelRegistry, **noise: float) -> Result:
    files = [EXAMPLE / name for name in ("left.jpg", "left.json", "right.jpg", "right.json")]
    request = build_request(files[0], files[1], files[2], files[3], seed=0, noise=noise)
    return run_job(request, OBJECT_MODEL, registry)
