"""What a worker does with a message that does not come from our API."""

from pathlib import Path

from celery import Celery

from benchmarks.cluster import wait_until
from certmatch_worker.processes.broker import TASK, queue_name
from tests.helpers import ended, submit


class TouchesWhenUnpickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickled_message_is_refused_unopened(distributed, tmp_path):
    witness = tmp_path / "unpickled"
    with Celery(broker=distributed.redis_url, set_as_current=False) as sender:
        sender.send_task(
            TASK, [TouchesWhenUnpickled(witness)], queue=queue_name("keypoints"), serializer="pickle"
        )
    wait_until(lambda: witness.exists() or "Refusing to deserialize" in distributed.log())
    assert not witness.exists()
    assert ended(distributed, submit(distributed, samples=0))["status"] == "succeeded"
