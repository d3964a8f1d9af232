"""One contract for a job's life, over SQLite and over a real Redis."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from certmatch.errors import CodedError, failure_of
from certmatch.notices import notice
from tests.helpers import request_for

MODELS = {"otgm": {}}


@pytest.fixture(scope="module")
def result(engine):
    return engine.run(request_for(samples=20))


def queue(jobs, owner="me", key=None, **options):
    return jobs.submit(request_for(**options), owner, key).job.id


def claim(jobs, job_id):
    return jobs.claim(job_id, "keypoints", MODELS)


def status(jobs, job_id):
    return jobs.store.get(job_id).job.status


def at_once(action, times=8):
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(lambda _: action(), range(times)))


def test_a_job_round_trips_with_its_seed_fixed(jobs, result):
    job_id = queue(jobs, seed=None)
    stored = jobs.request(jobs.store.get(job_id))
    assert stored == request_for(seed=stored.seed)
    assert 0 <= stored.seed < 2**53
    jobs.succeed(claim(jobs, job_id), result)
    assert jobs.with_result(jobs.store.get(job_id)).result == result


def test_the_queue_is_oldest_first_and_a_claim_keeps_to_the_workers_lane_and_models(jobs):
    ids = [queue(jobs, noise={"on": "pixels"}), queue(jobs, model="other"), queue(jobs)]
    assert [record.job.id for record in jobs.store.unfinished()] == ids
    assert [claim(jobs, one) is not None for one in ids] == [False, False, True]
    assert jobs.claim(ids[0], "pixels", MODELS)


def test_only_one_of_many_workers_gets_a_job(jobs):
    job_id = queue(jobs)
    assert sum(one is not None for one in at_once(lambda: claim(jobs, job_id))) == 1


def test_an_idempotency_key_makes_one_job_for_each_owner(jobs):
    assert len({*at_once(lambda: queue(jobs, key="k")), queue(jobs, "you", "k")}) == 2


def test_a_final_state_is_never_overwritten(jobs, result):
    claimed = claim(jobs, job_id := queue(jobs))
    jobs.cancel(job_id)
    jobs.succeed(claimed, result)
    jobs.fail(claimed, failure_of(RuntimeError("late")))
    jobs.hand_back(claimed)
    assert (status(jobs, job_id), jobs.renew(claimed, 5)) == ("canceled", False)
    assert jobs.store.counters() == {"jobs:canceled": 1}


def test_a_silent_worker_loses_its_job_and_three_silences_fail_it(jobs, result):
    jobs.settings.lease_seconds, job_id = 1e-6, queue(jobs)
    for expected in ("queued", "queued", "failed"):
        stale = claim(jobs, job_id)
        jobs.recover()
        jobs.succeed(stale, result)
        assert status(jobs, job_id) == expected
    assert jobs.store.get(job_id).job.error == notice("worker_died", tries=3)


def test_handing_back_costs_no_try(jobs):
    job_id = queue(jobs)
    jobs.hand_back(claim(jobs, job_id))
    assert (status(jobs, job_id), jobs.store.get(job_id).attempts) == ("queued", 0)


def test_a_job_fails_at_its_deadline(jobs):
    claim(jobs, job_id := queue(jobs))
    jobs.recover()
    assert status(jobs, job_id) == "running"
    jobs.settings.deadline_seconds = 1e-6
    jobs.recover()
    assert jobs.store.get(job_id).job.error.code == "past_deadline"


def test_downtime_does_not_count_towards_the_deadline(jobs):
    jobs.settings.lease_seconds, jobs.settings.deadline_seconds = 1e-6, 0.05
    claim(jobs, job_id := queue(jobs))
    time.sleep(0.1)
    jobs.recover()
    assert status(jobs, job_id) == "queued"


def test_a_full_queue_or_store_refuses(jobs, result):
    jobs.settings.max_queued_jobs, job_id = 1, queue(jobs)
    with pytest.raises(CodedError, match="queue"):
        queue(jobs)
    jobs.settings.max_stored_bytes = jobs.store.usage().size.total()
    jobs.succeed(claim(jobs, job_id), result)
    assert (
        len(jobs.store.blob(job_id, "request") + jobs.store.blob(job_id, "result"))
        <= jobs.store.usage().size.total()
    )
    with pytest.raises(CodedError, match="store"):
        queue(jobs)


def test_ended_jobs_expire_and_the_space_comes_back(jobs, result):
    def occupied():
        if jobs.settings.redis_url:
            return jobs.store.client.info("memory")["used_memory"]
        return jobs.store.path.stat().st_size

    jobs.settings.retention_seconds, waiting = 0.01, queue(jobs)
    alone = jobs.store.usage()
    for number in range(40):
        jobs.succeed(claim(jobs, queue(jobs, key=str(number), image_a=bytes([number]) * 10**5)), result)
    before = occupied()
    time.sleep(0.02)
    jobs.remove_expired()
    assert [record.job.id for record in jobs.store.page("me", None, 200)] == [waiting]
    assert jobs.store.usage() == alone
    assert jobs.store.by_idempotency_key("me", "0") is None
    assert occupied() < before / 2
