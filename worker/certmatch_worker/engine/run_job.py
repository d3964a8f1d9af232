"""From a request to its result, by the kind of job that its keypoints make it."""

from certmatch.request import JobRequest
from certmatch.result import Result
from certmatch_worker.engine.advice import Adviser
from certmatch_worker.engine.choice import choose
from certmatch_worker.engine.decoding import Decoded, decode
from certmatch_worker.engine.detect import detect_job
from certmatch_worker.engine.given import GivenMatchesJob
from certmatch_worker.engine.match import MatchJob
from certmatch_worker.engine.registry import ModelRegistry
from certmatch_worker.engine.tally import OnBatch, unwatched
from certmatch_worker.engine.transfer import TransferJob

Job = MatchJob | TransferJob | GivenMatchesJob


def run_job(
    request: JobRequest, model: str, registry: ModelRegistry, on_batch: OnBatch = unwatched
) -> Result:
    job = start_job(decode(request, registry.load(model)), model, registry)
    return job.result(job.sampling.alone(on_batch)) if isinstance(job, MatchJob) else job.result()


def start_job(decoded: Decoded, model: str, registry: ModelRegistry) -> Job:
    """Does all that depends on the images alone. The samples are still to be drawn."""
    request = decoded.request
    choice = choose(model, registry, request, decoded.views, decoded.counts)
    adviser = Adviser(request, registry.offered(), registry.settings)
    if request.a.keypoints is None:
        return detect_job(decoded, choice, adviser)
    if request.b.keypoints is None:
        return TransferJob(decoded, choice, adviser, registry.fits)
    return (MatchJob if request.matches is None else GivenMatchesJob)(decoded, choice, adviser)
