"""Jobs that plainly cannot end by their deadline: told before they start, or else from their first minute."""

from math import floor, log10, prod

from certmatch.errors import InputError
from certmatch.notices import Notice, notice
from certmatch.request import JobRequest, fewest_samples
from certmatch_worker.jobs.records import JobRecord, Lane
from certmatch_worker.jobs.workers import WorkerRecord, current

PLAINLY = 2  # times the deadline
WATCHED_SECONDS, WATCHED_RANGES = 60, 10
SAFE_SHARE = 0.5  # of the deadline, for the number of samples that we suggest


def require_time(
    request: JobRequest, model: str, lane: Lane, workers: list[WorkerRecord], deadline: float
) -> None:
    """With every worker on the job. It is given the benefit of any doubt: an unknown pace, or a target."""
    able = [one for one in workers if one.lane == lane and model in [offered.name for offered in one.models]]
    if request.lacks_keypoints or not able or not all(model in one.paces for one in current(able)):
        return
    pairs = prod(sum(point is not None for point in side.keypoints or []) for side in (request.a, request.b))
    rate = sum(1 / (pace.seconds * pairs**pace.power) for pace in (one.paces[model] for one in current(able)))
    counted = request.samples if request.target_radius is None else 0
    if (seconds := (request.selection + counted) / rate) > PLAINLY * deadline:
        field = "samples" if counted >= request.selection else "selection_samples"
        cause = _too_slow(seconds, rate, deadline)
        if (samples := cause.facts["fitting"]) >= fewest_samples(request.alpha, anytime=True):
            also = {"selection_samples": None} if request.selection_samples else {}
            cause = cause.with_facts(retry_with={"samples": samples} | also)
        raise InputError(cause).at(field)


def hopeless_pace(record: JobRecord, workers: list[WorkerRecord], deadline: float) -> Notice | None:
    """Of a long job at work, if every worker were on it at the pace of its quickest range."""
    sharing = record.sharing
    if not (sharing and sharing.seconds > WATCHED_SECONDS and sharing.ranges_timed >= WATCHED_RANGES):
        return None
    rate = sharing.best_rate * max(sum(one.is_alive and one.offers(record) for one in workers), 1)
    seconds = record.sure_samples / rate
    is_hopeless = seconds > 2 * PLAINLY * deadline  # a wider margin, since its work is lost
    return _too_slow(seconds, rate, deadline) if is_hopeless else None


def _too_slow(seconds: float, rate: float, deadline: float) -> Notice:
    fitting = max(SAFE_SHARE * deadline * rate, 1)
    step = 10 ** floor(log10(fitting))
    samples = int(fitting // step * step)
    return notice("too_slow", "samples", seconds=round(seconds, 3), deadline=deadline, fitting=samples)
