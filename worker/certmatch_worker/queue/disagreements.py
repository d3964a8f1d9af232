"""Models that live workers run with different weights, so that a request's answer depends on who takes it."""

from collections import defaultdict

from certmatch_worker.queue.records import WorkerRecord


def disagreements(workers: list[WorkerRecord], lane: str | None = None) -> dict[str, str]:
    """A warning for each such model, by its name."""
    versions: dict[tuple[str, str], set[str]] = defaultdict(set)
    for worker in workers:
        if worker.is_alive and worker.state == "ready" and lane in (None, worker.lane):
            for model in worker.models:
                if version := model.weights_sha256 or worker.identities.get(model.name):
                    versions[worker.lane, model.name].add(version)
    return {
        name: f"Workers run different versions of {name} ({', '.join(sorted(one[:12] for one in found))}), "
        "so its answers depend on which takes the job. Give all of them the same weights."
        for (_, name), found in versions.items()
        if len(found) > 1
    }
