"""What `serve` and `worker` refuse at the start, rather than at the first job."""

import subprocess
import sys

from certmatch_worker.settings import Settings
from certmatch_worker.stores.redis import RedisStore
from certmatch_worker.stores.sqlite import SqliteStore


def check_store(settings: Settings) -> None:
    """Refuses a Redis Cluster, and a store of a later version."""
    if settings.redis_url:
        store = RedisStore(settings.redis_url)
        with store.connection:
            store.check_suitable()
    else:
        SqliteStore(settings.data_dir)


def check_named_device(settings: Settings) -> None:
    """In a process of its own, since CUDA that was touched before a fork is unusable after it."""
    if settings.device in ("auto", "cpu"):
        return
    command = [sys.executable, "-P", "-m", "certmatch_models.devices.selection", settings.device]
    if (probe := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise ValueError(
            probe.stdout.strip() or f"trying CERTMATCH_DEVICE={settings.device} ended the process"
        )
