"""One job on many workers. Most tests step the workers by hand, over a real store."""

import gc
import random
import time
import weakref
from types import SimpleNamespace

import pytest

from benchmarks.cluster import Cluster, wait_until
from certmatch.notices import notice
from certmatch_models.matchers import prepared
from certmatch_worker.engine import sampling
from certmatch_worker.engine import tally as tallies
from certmatch_worker.engine.match import MatchJob
from certmatch_worker.scheduling import leased_job
from certmatch_worker.scheduling import runner as runner_rules
from certmatch_worker.scheduling.ranges import Ranges
from certmatch_worker.scheduling.runner import MOST_LONG_JOBS, Runner
from tests.helpers import (
    PLUG_INS_ONLY,
    ended,
    executor_for,
    in_process,
    job_when,
    request_for,
    result_in,
    submit,
    under_way,
)
from tests.plug_ins import Slow

LONG = {"model": "slow", "samples": 400, "selection_samples": 60, "noise": {"sigma": 2}}
STOPS_EARLY = LONG | {"samples": 5000, "noise": {"sigma": 0.5}, "target_radius": 0.6}
SHORT = {"model": "slow", "samples": 0}


@pytest.fixture(autouse=True)
def _short_ranges(monkeypatch, taken):
    """By a clock on which a sample takes a millisecond, however busy the machine is."""
    monkeypatch.setattr(sampling, "time", SimpleNamespace(perf_counter=lambda: len(taken) / 1000))
    monkeypatch.setattr(sampling, "RANGE_SECONDS", 0.02)
    monkeypatch.setattr(sampling, "LEAST_SECONDS", 0.005)


@pytest.fixture
def taken(monkeypatch):
    """The numbers of all samples that any worker draws."""
    numbers, take = [], tallies.take

    def noted(plan, tally, samples, on_batch):
        numbers.extend(samples)
        return take(plan, tally, samples, on_batch)

    monkeypatch.setattr(tallies, "take", noted)
    return numbers


@pytest.fixture
def worker(jobs, engine):
    made = []

    def make(**signature):
        made.append(
            Runner(jobs, "keypoints", executor_for(engine, "slow", **signature), f"worker{len(made)}")
        )
        return made[-1]

    yield make
    for one in made:
        one.run_until_idle(lambda: True)


def queue(jobs, owner="me", **options):
    return jobs.submit(request_for(**options), owner).job.id


def job_of(jobs, job_id):
    return jobs.with_result(jobs.store.get(job_id))


def result_of(jobs, job_id):
    return result_in(job_of(jobs, job_id).model_dump(mode="json"))


def step(runner, times):
    for _ in range(times):
        assert runner.run_next()


def joined(jobs, engine, options, count):
    """A claimed job, and that many workers' parts in it."""
    executor, job_id = executor_for(engine, "slow"), queue(jobs, **options)
    held = jobs.claim(job_id, "keypoints", executor.signatures())
    return job_id, [part_in(jobs, executor, held) for _ in range(count)]


def part_in(jobs, executor, held):
    run = executor.start(executor.decode(jobs.request(held)))
    ranges = Ranges(jobs, held, executor.signatures()["slow"])
    assert ranges.join(run.fingerprint(), run.sampling.first_tally().to_json(), 0)
    return ranges, run


def take_one(ranges, run):
    tally, samples = ranges.acquire(run.sampling)
    ranges.deliver(run.sampling, samples, run.sampling.take(tally, samples))


@pytest.mark.slow
@pytest.mark.parametrize("options", [LONG, STOPS_EARLY], ids=["all samples", "early stop"])
def test_ranges_delivered_in_any_order_and_twice_give_the_one_certificate(jobs, engine, options):
    expected, (_, parts), rng = (
        in_process(engine, **options),
        joined(jobs, engine, options, 4),
        random.Random(0),
    )
    assert (expected["certificate"]["samples"] < options["samples"]) == (options is STOPS_EARLY)
    out, delivered = {}, []
    while True:
        ranges, run = rng.choice(parts)
        if ranges in out:
            delivered.append(out.pop(ranges))
            for samples, piece in (delivered[-1], rng.choice(delivered)):
                ranges.deliver(run.sampling, samples, piece)
        elif acquired := ranges.acquire(run.sampling):
            tally, samples = acquired
            if not samples:
                break
            out[ranges] = samples, run.sampling.take(tally, samples)
    starts = [samples.start for samples, _ in delivered]
    assert starts != sorted(starts)
    assert run.result(tally).model_dump(mode="json") == expected


def test_workers_draw_each_sample_once_and_progress_covers_them_all(jobs, engine, worker, taken):
    job_id, workers, shares = queue(jobs, **LONG), [worker(), worker(), worker()], [0, 0, 0]
    while not (job := job_of(jobs, job_id)).result:
        assert job.progress.done == len(taken)
        for index, one in enumerate(workers):
            before = len(taken)
            one.run_next()
            shares[index] += len(taken) - before
    assert sorted(taken) == list(range(460))
    assert min(shares) > 50
    assert result_of(jobs, job_id) == in_process(engine, **LONG)


def test_a_worker_that_dies_costs_only_its_range(jobs, engine, worker, taken):
    jobs.settings.lease_seconds = 0.7
    job_id, ((ranges, run),) = joined(jobs, engine, LONG, 1)
    while len(taken) < 100:
        tally, lost = ranges.acquire(run.sampling)
        piece = run.sampling.take(tally, lost)
        if len(taken) < 100:
            ranges.deliver(run.sampling, lost, piece)
    worker().run_until_idle()
    assert sorted(taken) == sorted([*range(460), *lost])
    assert result_of(jobs, job_id) == in_process(engine, **LONG)


def test_a_range_that_keeps_killing_its_worker_fails_the_job(jobs, engine):
    jobs.settings.lease_seconds = 0
    job_id, parts = joined(jobs, engine, LONG, 4)
    assert [ranges.acquire(run.sampling)[1] for ranges, run in parts[:3]] == [range(1)] * 3
    with pytest.raises(leased_job.LeaseLost):
        parts[3][0].acquire(parts[3][1].sampling)
    assert job_of(jobs, job_id).error == notice("worker_died", tries=3)


def test_a_job_that_was_handed_back_keeps_its_ranges(jobs, engine, worker, taken):
    job_id, first = queue(jobs, **LONG), worker()
    step(first, 5)
    first.run_until_idle(lambda: True)
    assert (job_of(jobs, job_id).status, job_of(jobs, job_id).progress.done) == ("queued", len(taken))
    worker().run_until_idle()
    assert sorted(taken) == list(range(460))
    assert result_of(jobs, job_id) == in_process(engine, **LONG)


@pytest.mark.parametrize("end", ["cancel", "delete", "deadline"])
def test_an_end_reaches_every_worker(jobs, worker, taken, end):
    job_id, workers = queue(jobs, **LONG | {"samples": 100_000}), [worker(), worker()]
    for one in workers:
        step(one, 3)
    if end == "deadline":
        jobs.settings.deadline_seconds = 0.001
        jobs.recover()
        assert job_of(jobs, job_id).error.code == "past_deadline"
    else:
        (jobs.cancel if end == "cancel" else jobs.store.delete)(job_id)
    before = len(taken)
    for one in workers:
        one.run_until_idle()
    assert len(taken) == before > 0
    assert jobs.store.blob(job_id, "tally") is None


def test_a_slow_preparation_is_not_taken_for_a_hopeless_pace(jobs, worker):
    job_id = queue(jobs, **LONG | {"samples": 10**6})
    step(worker(), 15)

    def after_an_hour(record):
        record.sharing.seconds = 3600
        return record

    assert jobs.store.update(job_id, after_an_hour).sharing.ranges_timed >= 10
    jobs.recover()
    assert job_of(jobs, job_id).status == "running"


def test_time_spent_behind_other_jobs_is_not_held_against_the_deadline(jobs, worker):
    job_id = queue(jobs, **LONG)
    step(worker(), 3)
    record = jobs.store.get(job_id)
    assert 0 < record.seconds_run(time.time()) == record.seconds_run(time.time() + 1000)


def test_a_short_job_goes_before_the_next_range_and_is_not_split(jobs, worker, taken, monkeypatch):
    long_id, runner = queue(jobs, **LONG), worker()
    step(runner, 3)
    monkeypatch.setattr(Ranges, "join", None)
    short_id, before = queue(jobs, **LONG | {"samples": 10, "selection_samples": 10}), len(taken)
    step(runner, 1)
    assert (job_of(jobs, short_id).status, taken[before:]) == ("succeeded", list(range(20)))
    for _ in range(4):  # and no stream of them stops the long one
        queue(jobs, **SHORT)
        step(runner, 1)
    assert job_of(jobs, long_id).progress.done > before


def test_more_long_jobs_than_a_worker_holds_all_finish_and_let_a_short_one_by(jobs, engine, worker):
    options = LONG | {"samples": 150, "selection_samples": 10}
    long_ids, runner = [queue(jobs, **options) for _ in range(MOST_LONG_JOBS + 1)], worker()
    step(runner, len(long_ids) + 1)
    short_id = queue(jobs, **SHORT)
    step(runner, 1)
    assert job_of(jobs, short_id).status == "succeeded"
    runner.run_until_idle()
    assert [result_of(jobs, one) for one in long_ids] == [in_process(engine, **options)] * len(long_ids)


@pytest.fixture
def _by_samples(monkeypatch, taken):
    """A sample takes a millisecond, and the queue is read at every step."""
    monkeypatch.setattr(runner_rules, "time", SimpleNamespace(monotonic=lambda: len(taken) / 1000))
    monkeypatch.setattr(runner_rules, "STALE_SECONDS", 0)


@pytest.mark.usefixtures("_by_samples")
def test_a_keys_job_passes_another_keys_whole_queue(jobs, worker):
    options, runner = LONG | {"samples": 20, "selection_samples": 5}, worker()
    flood = [queue(jobs, "flood", **options) for _ in range(8)]
    step(runner, 2)
    ours = queue(jobs, **options)
    step(runner, 1)
    assert [job_of(jobs, one).status for one in (ours, flood[2])] == ["succeeded", "queued"]


@pytest.mark.usefixtures("_by_samples")
def test_keys_get_equal_time_however_many_long_jobs_each_has(jobs, worker):
    options, runner = LONG | {"samples": 100_000}, worker()
    flood = [queue(jobs, "flood", **options) for _ in range(MOST_LONG_JOBS + 1)]
    step(runner, len(flood) + 1)
    ours, before = queue(jobs, **options), sum(job_of(jobs, one).progress.done for one in flood)
    step(runner, 30)
    theirs = sum(job_of(jobs, one).progress.done for one in flood)
    assert job_of(jobs, ours).progress.done == pytest.approx(theirs - before, abs=45)


@pytest.mark.usefixtures("_by_samples")
def test_more_keys_than_slots_for_long_jobs_all_get_on(jobs, worker, monkeypatch):
    monkeypatch.setattr(runner_rules, "MOST_LONG_JOBS", 1)
    monkeypatch.setattr(runner_rules, "SWAP_SECONDS", 0.05)
    job_ids = [queue(jobs, owner, **LONG | {"samples": 100_000}) for owner in "ab"]
    step(worker(), 25)
    assert min(job_of(jobs, one).progress.done for one in job_ids) > 90


def test_a_worker_with_other_weights_adds_nothing(jobs, worker, taken):
    queue(jobs, **LONG)
    step(worker(), 3)
    before = len(taken)
    assert not worker(**{"the model's weights": "other"}).run_next()
    assert len(taken) == before


def test_a_worker_whose_features_differ_adds_nothing(jobs, engine, worker, taken, monkeypatch):
    job_id, first = queue(jobs, **LONG), worker()
    step(first, 3)
    before, fingerprint = len(taken), MatchJob.fingerprint
    monkeypatch.setattr(MatchJob, "fingerprint", lambda run: [1.001 * one for one in fingerprint(run)])
    worker().run_until_idle()
    assert len(taken) == before
    first.run_until_idle()
    assert result_of(jobs, job_id) == in_process(engine, **LONG)


def test_ranges_of_other_weights_are_dropped_when_a_job_starts_again(jobs, worker, taken):
    jobs.settings.lease_seconds = 0.3
    job_id, first = queue(jobs, **LONG), worker()
    step(first, 3)
    first.run_until_idle(lambda: True)
    taken.clear()
    second = worker(**{"the model's weights": "other"})
    wait_until(lambda: second.run_until_idle() or job_of(jobs, job_id).result)
    assert sorted(taken) == list(range(460))
    assert "the model's weights" in result_of(jobs, job_id)["warnings"][-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after", "is_kept"), [("1", "1", True), ("1", "2", False), (None, None, False)]
)
def test_a_plug_in_goes_on_in_another_process_only_under_one_identity(
    jobs, worker, taken, monkeypatch, before, after, is_kept
):
    monkeypatch.setattr(Slow, "identity", before)
    job_id, first = queue(jobs, **LONG), worker()
    step(first, 3)
    monkeypatch.setattr(Slow, "identity", after)
    monkeypatch.setattr(prepared, "THIS_PROCESS", "another")
    done, second = len(taken), worker()
    step(second, 1)
    second.run_next()
    assert (len(taken) > done) == is_kept
    for one in first, second:
        one.run_until_idle(lambda: True)
    worker().run_until_idle()
    assert job_of(jobs, job_id).result
    assert len(taken) == 460 + (0 if is_kept else done)


def test_a_job_that_starts_from_nothing_after_each_death_runs_out_of_tries(jobs, engine, monkeypatch):
    jobs.settings.lease_seconds = 0
    job_id, executor = queue(jobs, **LONG), executor_for(engine, "slow")
    for identity in "123":
        monkeypatch.setattr(Slow, "identity", identity)
        ranges, run = part_in(jobs, executor, jobs.claim(job_id, "keypoints", executor.signatures()))
        take_one(ranges, run)
        jobs.recover()
    assert job_of(jobs, job_id).error == notice("worker_died", tries=3)


def test_an_announcement_that_is_repeated_changes_nothing(jobs, engine):
    job_id, ((ranges, run),) = joined(jobs, engine, LONG, 1)
    take_one(ranges, run)
    before = jobs.store.get(job_id)
    ranges.announce()
    assert jobs.store.get(job_id) == before


@pytest.mark.parametrize("jobs", ["redis"], indirect=True)
def test_heartbeats_during_a_slow_sum_do_not_starve_its_delivery(jobs, engine, monkeypatch):
    job_id, ((ranges, run), (other, _)) = joined(jobs, engine, LONG, 2)
    add, sums = tallies.add, []

    def slow_add(*arguments):
        sums.append(len(sums) < 5 and other.renew())
        return add(*arguments)

    monkeypatch.setattr(tallies, "add", slow_add)
    take_one(ranges, run)
    assert (sums, job_of(jobs, job_id).progress.done) == ([True], 1)


def test_a_helper_that_finds_nothing_to_match_does_not_end_the_job(jobs, engine, worker, monkeypatch):
    job_id, first = queue(jobs, **LONG), worker()
    step(first, 3)
    with monkeypatch.context() as patch:
        patch.setattr(prepared.PreparedPlugIn, "matches_nothing", True)
        worker().run_until_idle()
    first.run_until_idle()
    assert result_of(jobs, job_id) == in_process(engine, **LONG)


def test_a_job_whose_ranges_the_store_forgot_is_left_to_start_again(jobs, engine):
    job_id, ((ranges, run),) = joined(jobs, engine, LONG, 1)
    jobs.store.update(job_id, lambda record: record.model_copy(update={"sharing": None}))
    with pytest.raises(leased_job.LeaseLost):
        ranges.acquire(run.sampling)


@pytest.mark.parametrize("options", [SHORT, LONG], ids=["short", "long"])
def test_a_job_that_has_ended_frees_its_images_at_once(jobs, worker, options):
    runner, views = worker(), []
    decode = runner.executor.decode
    runner.executor.decode = lambda request: (
        views.append(weakref.ref((one := decode(request)).views[0])) or one
    )
    queue(jobs, **options)
    gc.disable()
    try:
        runner.run_until_idle()
        assert [view() for view in views] == [None]
    finally:
        gc.enable()


def test_the_next_jobs_are_decoded_while_one_runs(jobs, engine):
    executor, decoded = executor_for(engine, "slow"), []
    executor.read_ahead, decode = 2, executor.decode
    executor.decode = lambda request: decoded.append(request.seed) or decode(request)
    job_ids = [queue(jobs, **SHORT, seed=seed) for seed in range(5)]
    runner = Runner(jobs, "keypoints", executor)
    step(runner, 1)
    wait_until(lambda: sorted(decoded) == [0, 1, 2], 10)
    assert [job_of(jobs, one).status for one in job_ids] == ["succeeded"] + ["queued"] * 4
    jobs.cancel(job_ids.pop(1))
    runner.run_until_idle()
    assert sorted(decoded) == [0, 1, 2, 3, 4]
    assert [result_of(jobs, one) for one in job_ids] == [
        in_process(engine, **SHORT, seed=seed) for seed in (0, 2, 3, 4)
    ]


def test_a_short_job_passes_a_long_one_on_a_real_worker(service):
    under_way(service, location := submit(service, model="slow", samples=10**6))
    assert ended(service, submit(service, **SHORT))["status"] == "succeeded"
    assert service.http.post(f"{location}/cancel").json()["status"] == "canceled"


@pytest.mark.slow
def test_two_celery_workers_share_a_job_and_one_may_be_killed(engine, tmp_path, redis_server):
    options = LONG | {"samples": 5000}
    with Cluster(tmp_path, 2, **PLUG_INS_ONLY | {"lease_seconds": 2}) as cluster:
        cluster.wait_for_workers(2)
        location = submit(cluster, **options)
        wait_until(lambda: cluster.log().count("long job joined") == 2)
        job_when(cluster, location, lambda job: job["progress"]["done"] > 1000)
        cluster.kill("worker0")
        assert result_in(ended(cluster, location)) == in_process(engine, **options)
        assert cluster.log().count("job running") == 1
