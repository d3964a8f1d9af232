"""Prometheus metrics, read from the store, so that they cover every worker and survive restarts."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from certmatch.result import Status
from certmatch_worker.queue.fleet import Fleet
from certmatch_worker.queue.jobs import DURATION_BUCKETS
from certmatch_worker.queue.records import LANES


class StoreCollector(Collector):
    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet

    def collect(self) -> Iterator[Metric]:
        counters, queued = defaultdict(float, self.fleet.store.counters()), self.fleet.queued()
        ready = sum(worker.state == "ready" for worker in self.fleet.alive())
        yield GaugeMetricFamily("certmatch_workers_ready", "Workers with their models loaded", ready)
        yield GaugeMetricFamily(
            "certmatch_stored_bytes", "Bytes counted against the quota", self.fleet.store.usage().size.total()
        )
        yield CounterMetricFamily(
            "certmatch_abstentions", "Jobs that ended without a certificate", counters["abstentions"]
        )

        ended = CounterMetricFamily("certmatch_jobs", "Jobs by final status", labels=["status"])
        for status in Status:
            if status.is_final:
                ended.add_metric([status], counters[f"jobs:{status}"])
        depth = GaugeMetricFamily("certmatch_queue_depth", "Jobs waiting", labels=["lane"])
        samples = CounterMetricFamily("certmatch_samples", "Noisy samples of succeeded jobs", labels=["lane"])
        speed = GaugeMetricFamily(
            "certmatch_samples_per_second", "Samples over running time, in all", labels=["lane"]
        )
        times = HistogramMetricFamily(
            "certmatch_job_seconds", "Running time of succeeded jobs", labels=["lane"]
        )
        for lane in LANES:
            drawn, seconds = counters[f"samples:{lane}"], counters[f"seconds:{lane}"]
            depth.add_metric([lane], queued[lane])
            samples.add_metric([lane], drawn)
            speed.add_metric([lane], drawn / seconds if seconds else 0)
            totals = accumulate(counters[f"bucket:{lane}:{limit}"] for limit in DURATION_BUCKETS)
            times.add_metric(
                [lane], list(zip(map(floatToGoString, DURATION_BUCKETS), totals, strict=True)), seconds
            )
        yield from (ended, depth, samples, speed, times)
