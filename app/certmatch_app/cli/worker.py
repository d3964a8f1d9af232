import multiprocessing
import signal
from argparse import Namespace
from multiprocessing.connection import wait

import billiard

from certmatch_app.cli.preflight import check_named_device, check_redis
from certmatch_worker.process import start_worker
from certmatch_worker.queue.celery_app import is_ready_here, work
from certmatch_worker.queue.records import LANES
from certmatch_worker.settings import Settings


def run(arguments: Namespace) -> int:
    settings = Settings()
    if not settings.redis_url:
        raise ValueError(
            "a worker needs CERTMATCH_REDIS_URL; without Redis, `certmatch serve` runs the jobs itself"
        )
    if arguments.check:
        return int(not is_ready_here(settings))
    if billiard.get_start_method() != "fork":
        raise ValueError(
            "a worker needs Celery to fork its children, as it does on Linux, and not to spawn them"
        )
    check_redis(settings.redis_url)
    check_named_device(settings)
    if arguments.queue:
        work(settings, arguments.queue, start_worker)
    # A worker for each queue, so that a slow pixel job never holds up keypoint jobs.
    workers = [
        multiprocessing.get_context("fork").Process(target=work, args=(settings, lane, start_worker))
        for lane in LANES
    ]
    for worker in workers:
        worker.start()

    def stop(*_: object) -> None:
        for worker in workers:
            worker.terminate()

    signal.signal(signal.SIGTERM, stop)
    wait([worker.sentinel for worker in workers])
    stop()
    for worker in workers:
        worker.join()
    return int(any(worker.exitcode for worker in workers))
