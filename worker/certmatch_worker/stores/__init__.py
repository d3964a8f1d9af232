"""The two job stores: SQLite for the embedded service, and Redis for Celery's workers."""

from certmatch_worker.jobs.lifecycle import Jobs
from certmatch_worker.settings import Settings
from certmatch_worker.stores.redis import RedisStore
from certmatch_worker.stores.sqlite import SqliteStore


def open_jobs(settings: Settings) -> Jobs:
    url = settings.redis_url
    return Jobs(settings, RedisStore(url) if url else SqliteStore(settings.data_dir))
