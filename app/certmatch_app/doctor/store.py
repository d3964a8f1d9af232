"""Whether the store keeps jobs through a crash, and whether any worker takes them. No job is changed."""

import os
from contextlib import suppress

from certmatch_app.doctor.findings import Finding, Findings, fault
from certmatch_worker.jobs.records import LANES
from certmatch_worker.jobs.store import Store, StoreFull, StoreUnavailable, UnsuitableStore
from certmatch_worker.jobs.workers import disagreements, summary
from certmatch_worker.settings import MEGABYTE, Settings
from certmatch_worker.stores.redis import RedisStore
from certmatch_worker.stores.sqlite import FILE_NAME, SqliteStore


def check_store(settings: Settings) -> Findings:
    store: Store
    if settings.redis_url:
        try:
            store = RedisStore(settings.redis_url, upgrades=False)
            store.check_suitable()
        except ValueError as error:
            yield fault(f"{error}.")
            return
        given = store.client.connection_pool.connection_kwargs  # the URL may hold a password
        place = given.get("path") or f"{given.get('host')}:{given.get('port', 6379)}"
        try:
            yield from _check_redis(store, place)
        except StoreUnavailable as error:
            yield fault(f"Redis at {place} cannot be used, so check CERTMATCH_REDIS_URL: {error}")
            return
    else:
        folder = settings.data_dir.absolute()
        yield Finding(f"SQLite, in {folder}")
        nearest = next(one for one in (folder, *folder.parents) if one.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            yield fault(f"{nearest} is not a folder that this user can write. Set CERTMATCH_DATA_DIR.")
            return
        if not (folder / FILE_NAME).exists():
            yield Finding("No jobs and no workers yet: `certmatch serve` starts its own.")
            return
        try:
            store = SqliteStore(folder)
        except UnsuitableStore as error:
            yield fault(f"{error}.")
            return
    usage = store.usage()
    unfinished, size = usage.unfinished.total(), usage.size.total()
    used, limit = size / MEGABYTE, settings.max_stored_bytes / MEGABYTE
    yield Finding(f"{unfinished} unfinished jobs; {used:.0f} of {limit:.0f} MB used")
    if stranded := sum(size for owner, size in usage.size.items() if owner not in settings.owners):
        yield Finding(f"{stranded / MEGABYTE:.0f} MB belong to keys that are gone; see `certmatch keys`.")
    try:
        store.require_space(0)
    except StoreFull as error:
        yield fault(f"No job can be submitted, since {error}. Delete finished jobs, or give it more space.")
    yield from _check_workers(store, is_embedded=not settings.redis_url)


def _check_redis(store: RedisStore, place: str) -> Findings:
    info = store.client.info()
    yield Finding(f"Redis {info.get('redis_version')}, at {place}")
    if not info.get("aof_enabled"):
        yield fault(
            "Redis does not persist each job, so a restart loses accepted ones. Set `appendonly yes`."
        )
    else:
        with suppress(StoreUnavailable):  # a hosted Redis may forbid CONFIG
            if store.client.config_get("appendfsync").get("appendfsync", "always") != "always":
                yield fault("A power cut would lose Redis's latest jobs. Set `appendfsync always`.")
    if info.get("maxmemory_policy", "noeviction") != "noeviction":
        yield fault("Redis drops jobs when its memory is full. Set `maxmemory-policy noeviction`.")


def _check_workers(store: Store, is_embedded: bool) -> Findings:
    workers = [one for one in store.workers() if one.is_alive]
    for worker in workers:
        yield Finding(f"worker {worker.id}, for {worker.lane}: {worker.detail}", worker.state == "failed")
        if worker.device_fault:
            yield fault(f"On worker {worker.id}, {worker.device_fault}")
        if worker.failed and worker.state != "failed":
            yield fault(f"On worker {worker.id}, {summary(worker.failed)}")
    yield from (fault(one.message) for one in disagreements(workers).values())
    keypoints, pixels = (any(one.lane == lane for one in workers) for lane in LANES)
    if is_embedded:
        if not keypoints:
            yield Finding("No worker is running: `certmatch serve` starts its own.")
    elif not keypoints:
        yield fault("No worker is running for keypoint jobs, so they will wait. Start `certmatch worker`.")
    elif not pixels:
        yield Finding("No worker takes jobs with noise on pixels.")
