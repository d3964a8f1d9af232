import asyncio
import os
import re
import sys
import time

import psutil
import pytest

from benchmarks.cluster import wait_until
from certmatch.errors import InputError
from certmatch_app.sandbox.pool import Sandbox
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


def test_two_keys_cannot_hold_up_a_third_and_a_call_that_is_dropped_ends(sandbox):
    async def calls():
        first = await sandbox.run("flood", os.getpid)
        assert await sandbox.run("flood", os.getpid) == first
        stuck = [asyncio.create_task(sandbox.run(key, time.sleep, 600)) for key in ["flood", "more"] * 4]
        await asyncio.sleep(0.05)
        assert await asyncio.wait_for(sandbox.run("other", abs, -1), 60) == 1
        for one in stuck:
            one.cancel()
        await asyncio.wait(stuck)
        return first

    first = asyncio.run(calls())
    wait_until(lambda: not psutil.pid_exists(first), 20)


@pytest.mark.skipif(sys.platform != "linux", reason="only there has a thread a priority of its own")
def test_a_heavy_key_in_company_lowers_its_own_calls_alone(sandbox):
    async def niceness():
        await sandbox.run("heavy", time.sleep, 1)
        alone = await sandbox.run("heavy", os.nice, 0)
        await sandbox.run("light", abs, 0)
        await sandbox.run("heavy", time.sleep, 1)
        return [alone, *[await sandbox.run(key, os.nice, 0) for key in ("heavy", "light")]]

    assert [one > os.nice(0) for one in asyncio.run(niceness())] == [False, True, False]
