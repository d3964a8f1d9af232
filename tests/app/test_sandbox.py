import asyncio
import os
import re
import time

import psutil
import pytest

from benchmarks.cluster import wait_until
from certmatch.errors import InputError
from certmatch_app.sandbox.pool import FOR_ONE_KEY, Sandbox
from certmatch_worker.settings import Settings


@pytest.fixture
def sandbox():
    yield (sandbox := Sandbox(Settings(max_reading_seconds=0.2)))
    sandbox.close()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ((re.match, "(a+)+b", "a" * 99), "limit of 0.2 s"),
        ((bytearray, 2**31), "MB of memory"),
        ((os.abort,), "crashed"),
    ],
)
def test_a_call_that_passes_a_cap_is_refused_by_it(sandbox, call, cause):
    with pytest.raises(InputError, match=cause):
        asyncio.run(sandbox.run("key", *call))


def test_one_key_cannot_hold_up_another_and_a_call_that_is_dropped_ends(sandbox):
    async def calls():
        first = await sandbox.run("flood", os.getpid)
        assert await sandbox.run("flood", os.getpid) == first
        stuck = [asyncio.create_task(sandbox.run("flood", time.sleep, 600)) for _ in range(4 * FOR_ONE_KEY)]
        await asyncio.sleep(0.05)
        assert await asyncio.wait_for(sandbox.run("other", abs, -1), 60) == 1
        for one in stuck:
            one.cancel()
        await asyncio.wait(stuck)
        return first

    first = asyncio.run(calls())
    wait_until(lambda: not psutil.pid_exists(first), 20)
