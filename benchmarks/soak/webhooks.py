"""200 jobs with webhooks, while the API and the receiver are killed at random."""

import json
import random
import sys
import threading
import time
from collections import Counter

from benchmarks.cluster import EXAMPLE_FILES, Cluster, free_port, wait_until
from benchmarks.receiver import SECRET
from benchmarks.report import row
from benchmarks.soak.service import service
from certmatch import Client, Result

JOBS = 200
KILL_GAP_SECONDS, DOWN_SECONDS = (0.5, 4), (0, 3)


def keep_killing(cluster: Cluster, name: str, over: threading.Event, kills: Counter[str]) -> None:
    rng = random.Random(name)
    while not over.is_set():
        # The embedded worker dies with the API, and must get to work again.
        finished = cluster.log().count('"job succeeded"')
        while cluster.log().count('"job succeeded"') == finished and not over.wait(0.2):
            pass
        if not over.wait(rng.uniform(*KILL_GAP_SECONDS)):
            cluster.kill(name)
            time.sleep(rng.uniform(*DOWN_SECONDS))
            cluster.start(name)
            kills[name] += 1


def run(way: str, workers: int) -> None:
    url = f"http://127.0.0.1:{(port := free_port())}/hooks"
    with (
        service(workers, webhook_urls=url, webhook_secret=SECRET, lease_seconds=5) as cluster,
        Client(cluster.url, retry_seconds=300) as client,
    ):
        received = cluster.folder / "received.jsonl"
        cluster.commands["receiver"] = [sys.executable, "-m", "benchmarks.receiver", str(port), str(received)]
        cluster.start("receiver")
        over, kills = threading.Event(), Counter[str]()
        killers = [
            threading.Thread(target=keep_killing, args=(cluster, name, over, kills))
            for name in ("api", "receiver")
        ]
        for killer in killers:
            killer.start()
        results = client.certify_many([EXAMPLE_FILES] * JOBS, 2, progress=False, webhook=url, samples=4000)
        over.set()
        for killer in killers:
            killer.join()
        ids = [one.job_id or "" for one in results if isinstance(one, Result)]

        def deliveries() -> list[str]:
            return [hook.status for one in ids if (hook := client.get(one).webhook)]

        wait_until(lambda: "pending" not in deliveries(), 600)
        arrivals = Counter(json.loads(line)["data"]["id"] for line in received.read_text().splitlines())
        row(way, "kills", dict(kills))
        row(
            way,
            "jobs whose webhook arrived, rightly signed",
            f"{sum(one in arrivals for one in ids)} of {JOBS}",
        )
        row(way, "shown on their jobs", dict(Counter(deliveries())))
        row(
            way,
            "that needed a retry",
            sum(hook.attempts > 1 for one in ids if (hook := client.get(one).webhook)),
        )
        row(way, "that arrived more than once", sum(count > 1 for count in arrivals.values()))
