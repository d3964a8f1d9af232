"""Prometheus metrics, read from the store, so that they cover every worker and survive restarts."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from certmatch.result import Status
from certmatch_worker.jobs.lifecycle import DURATION_BUCKETS
from certmatch_worker.jobs.records import LANES
from certmatch_worker.processes.fleet import Fleet


class StoreCollector(Collector):
    def __init__(self, fleet: Fleet, owner: str | None) -> None:
        """With an `owner`, only its own figures, since the totals would tell it of the others' jobs."""
        self.fleet, self.owner = fleet, owner

    def collect(self) -> Iterator[Metric]:
        ready, sizes = sum(one.state == "ready" for one in self.fleet.alive()), self.fleet.store.usage().size
        yield GaugeMetricFamily("certmatch_workers_ready", "Workers with their models loaded", ready)
        stored = sizes[self.owner] if self.owner else sizes.total()
        yield GaugeMetricFamily("certmatch_stored_bytes", "Bytes counted against the quota", stored)
        depth = GaugeMetricFamily("certmatch_queue_depth", "Jobs waiting", labels=["lane"])
        for lane, count in self.fleet.queued(self.owner).items():
            depth.add_metric([lane], count)
        yield depth
        if not self.owner:
            yield from self._totals()

    def _totals(self) -> Iterator[Metric]:
        counters = defaultdict(float, self.fleet.store.counters())
        yield CounterMetricFamily(
            "certmatch_abstentions", "Jobs that ended without a certificate", counters["abstentions"]
        )

        ended = CounterMetricFamily("certmatch_jobs", "Jobs by final status", labels=["status"])
        for status in Status:
            if status.is_final:
                ended.add_metric([status], counters[f"jobs:{status}"])
        samples = CounterMetricFamily("certmatch_samples", "Noisy samples of succeeded jobs", labels=["lane"])
        speed = GaugeMetricFamily(
            "certmatch_samples_per_second", "Samples over running time, in all", labels=["lane"]
        )
        times = HistogramMetricFamily(
            "certmatch_job_seconds", "Running time of succeeded jobs", labels=["lane"]
        )
        for lane in LANES:
            drawn, seconds = counters[f"samples:{lane}"], counters[f"seconds:{lane}"]
            samples.add_metric([lane], drawn)
            speed.add_metric([lane], drawn / seconds if seconds else 0)
            totals = accumulate(counters[f"bucket:{lane}:{limit}"] for limit in DURATION_BUCKETS)
            times.add_metric(
                [lane], list(zip(map(floatToGoString, DURATION_BUCKETS), totals, strict=True)), seconds
            )
        yield from (ended, samples, speed, times)
