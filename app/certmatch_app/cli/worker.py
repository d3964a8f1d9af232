import multiprocessing
import signal
from argparse import Namespace
from multiprocessing.connection import wait

import billiard

from certmatch_app.cli.preflight import check_named_device, check_store
from certmatch_worker.jobs.records import LANES
from certmatch_worker.processes.celery_worker import is_ready_here, work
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
    check_store(settings)
    check_named_device(settings)
    if arguments.queue:
        work(settings, arguments.queue)
    # A worker for each queue, so that a slow pixel job never holds up keypoint jobs. Most services
    # get no pixel jobs, so that one holds no models until it must.
    workers = [
        multiprocessing.get_context("fork").Process(target=work, args=(settings, lane, lane == "pixels"))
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
