"""What a worker stores about itself: its state, and the models that it offers."""

import time
from collections import defaultdict
from typing import Literal

from pydantic import BaseModel

from certmatch.notices import Notice, notice
from certmatch.result import FailedModel, ModelInfo
from certmatch_worker.jobs.records import JobRecord, Lane


class Pace(BaseModel):
    """About how long a worker takes for a sample of n and m points: `seconds` x (n x m) ** `power`."""

    seconds: float
    power: float


class WorkerRecord(BaseModel):
    id: str
    lane: Lane
    models: list[ModelInfo]
    state: Literal["standby", "loading", "ready", "failed"] = "loading"
    detail: str = "the model's weights are downloading or loading"
    alive_until: float = 0
    failed: list[FailedModel] = []
    device_fault: str | None = None  # why it runs on the CPU, though the machine has a GPU
    loads_begun: dict[str, int] = {}  # for each model, those that its process did not live to end
    paces: dict[str, Pace] = {}  # of the models for which one is known
    identities: dict[str, str] = {}  # of each loaded model: equal where its answers are

    @property
    def is_alive(self) -> bool:
        return self.alive_until > time.time()

    def offers(self, job: JobRecord) -> bool:
        return job.lane == self.lane and job.model in {model.name for model in self.models}

    def can_serve(self, job: JobRecord) -> bool:
        """Now: the model is not only on offer, but loaded."""
        is_loaded = self.state == "ready" and all(one.name != job.model for one in self.failed)
        return self.is_alive and is_loaded and self.offers(job)


def current(workers: list[WorkerRecord]) -> list[WorkerRecord]:
    """Those that are alive or, while none is, those that were."""
    return [one for one in workers if one.is_alive] or workers


def summary(failures: list[FailedModel]) -> str:
    """Models that failed for one cause are named together."""
    names = defaultdict(list)
    for failure in failures:
        names[failure.error].append(failure.name)
    return "; ".join(str(FailedModel(name=", ".join(same), error=error)) for error, same in names.items())


def disagreements(workers: list[WorkerRecord], lane: str | None = None) -> dict[str, Notice]:
    """A warning for each model that live workers run with different weights, by its name."""
    versions: dict[tuple[str, str], set[str]] = defaultdict(set)
    for worker in workers:
        if worker.is_alive and worker.state == "ready" and lane in (None, worker.lane):
            for model in worker.models:
                if version := model.weights_sha256 or worker.identities.get(model.name):
                    versions[worker.lane, model.name].add(version)
    return {
        name: notice("workers_disagree", model=name, versions=sorted(one[:12] for one in found))
        for (_, name), found in versions.items()
        if len(found) > 1
    }
