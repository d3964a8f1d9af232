"""Jobs that plainly cannot end by their deadline: told before they start, or else from their first minute."""

from math import floor, log10, prod

from certmatch.errors import InputError
from certmatch.request import JobRequest
from certmatch_worker.jobs.records import JobRecord, Lane
from certmatch_worker.jobs.workers import WorkerRecord, current

PLAINLY = 2  # times the deadline
WATCHED_SECONDS, WATCHED_RANGES = 60, 10
SAFE_SHARE = 0.5  # of the deadline, for the number of samples that we suggest
UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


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
        raise InputError(field, _cause(seconds, rate, deadline))


def hopeless_pace(record: JobRecord, workers: list[WorkerRecord], deadline: float) -> str | None:
    """Of a long job at work, if every worker were on it at the pace of its quickest range."""
    sharing = record.sharing
    if not (sharing and sharing.seconds > WATCHED_SECONDS and sharing.ranges_timed >= WATCHED_RANGES):
        return None
    rate = sharing.best_rate * max(sum(one.is_alive and one.offers(record) for one in workers), 1)
    seconds = record.sure_samples / rate
    return _cause(seconds, rate, deadline) if seconds > 2 * PLAINLY * deadline else None  # its work is lost


def _cause(seconds: float, rate: float, deadline: float) -> str:
    fitting = max(SAFE_SHARE * deadline * rate, 1)
    step = 10 ** floor(log10(fitting))
    return (
        f"the job would need about {_spoken(seconds)} on the present workers, and the deadline is "
        f"{_spoken(deadline)}; {int(fitting // step * step)} samples would fit, or more with fewer points"
    )


def _spoken(seconds: float) -> str:
    name, length = next((one for one in UNITS if seconds >= 2 * one[1]), ("seconds", 1))
    return f"{seconds / length:.0f} {name}" if seconds >= 2 else f"{seconds:.2g} seconds"
