"""Work other than sampling pauses for other jobs, and stops for a cancel. The worker is stepped by hand."""

import numpy as np
import pytest
import torch
from PIL import Image

from certmatch_models.landmarks.model import TransferModel
from certmatch_models.yielding import yielding_to
from certmatch_worker.engine.run_job import run_job
from certmatch_worker.scheduling import coroutine
from certmatch_worker.scheduling import runner as rules
from certmatch_worker.scheduling.runner import Runner
from tests.helpers import LEFT, POINTS_A, executor_for, in_process, request_for, result_in

SHORT = {"model": "slow", "samples": 0}
SCENE = {"model": "scene", "points_a": None, "points_b": None, "transform": "affine", "samples": 0}


@pytest.fixture
def runner(jobs, engine, monkeypatch):
    """On a clock by which every yield point ends a turn."""
    monkeypatch.setattr(coroutine, "time", type("Clock", (), {"monotonic": iter(range(10**9)).__next__}))
    vars(engine.registry).pop("fits", None)
    runner = Runner(jobs, "keypoints", executor_for(engine, "slow", "otgm", "scene"))
    yield runner
    runner.run_until_idle(lambda: True)


@pytest.fixture
def fits(monkeypatch):
    """Each fit that is begun, and then whether it ended."""
    ended, fit = [], TransferModel.fit

    def noted(*arguments):
        ended.append(False)
        templates = fit(*arguments)
        ended[-1] = True
        return templates

    monkeypatch.setattr(TransferModel, "fit", noted)
    return ended


def with_templates():
    points = np.array(POINTS_A)
    others = [{"image": LEFT, "keypoints": points + shift} for shift in (1, 2)]
    return {"model": "otgm", "points_b": None, "templates": others}


def queue(jobs, owner, **options):
    return jobs.submit(request_for(**options), owner).job.id


def status(jobs, job_id):
    return jobs.store.get(job_id).job.status


def run_until(runner, condition):
    while not condition():
        assert runner.run_next()


@pytest.mark.parametrize("kind", ["templates", "registration"])
def test_another_keys_job_overtakes_it_and_changes_nothing(jobs, engine, runner, kind):
    options = with_templates() if kind == "templates" else SCENE
    long = queue(jobs, "me", **options)
    runner.run_next()
    short = queue(jobs, "you", **SHORT)
    runner.run_next(), runner.run_next()
    assert (status(jobs, long), status(jobs, short)) == ("running", "succeeded")
    runner.run_until_idle()
    vars(engine.registry).pop("fits", None)
    found = result_in(jobs.with_result(jobs.store.get(long)).model_dump(mode="json"))
    assert found == in_process(engine, **options)


def test_a_cancel_stops_a_fit_at_its_next_turn(jobs, runner, fits):
    job_id = queue(jobs, "me", **with_templates())
    run_until(runner, lambda: fits)
    jobs.cancel(job_id)
    assert runner.run_next() and not runner.run_next() and fits == [False]
    again = queue(jobs, "me", **with_templates())
    runner.run_until_idle()
    assert (status(jobs, again), fits) == ("succeeded", [False, True])


def test_a_keys_next_job_waits_for_a_while_and_then_shares_the_fit(jobs, runner, fits, monkeypatch):
    monkeypatch.setattr(rules, "OVERTAKE_SECONDS", 1000)
    batch = [queue(jobs, "me", **with_templates()) for _ in range(3)]
    run_until(runner, lambda: fits)
    assert [status(jobs, one) for one in batch] == ["running", "queued", "queued"]
    monkeypatch.setattr(rules, "OVERTAKE_SECONDS", 0)
    for _ in range(4):
        runner.run_next()
    assert [status(jobs, one) for one in batch] == ["running", "running", "queued"]
    runner.run_until_idle()
    assert {status(jobs, one) for one in batch} == {"succeeded"} and fits == [True]


def test_a_worker_that_stops_hands_a_paused_job_back(jobs, runner):
    job_id = queue(jobs, "me", **with_templates())
    runner.run_next()
    runner.run_until_idle(lambda: True)
    assert (status(jobs, job_id), jobs.store.get(job_id).attempts) == ("queued", 0)


def test_a_job_on_its_second_try_runs_alone(jobs, runner):
    job_id = queue(jobs, "me", **with_templates())
    jobs.store.update(job_id, lambda record: record.model_copy(update={"attempts": 1}))
    assert runner.run_next() and status(jobs, job_id) == "succeeded"


def test_only_so_many_jobs_are_paused(jobs, runner, monkeypatch):
    monkeypatch.setattr(rules, "MOST_PAUSED_JOBS", 2)
    queued = [queue(jobs, owner, **with_templates()) for owner in "abc"]
    for _ in range(4):
        runner.run_next()
    assert sorted(status(jobs, one) for one in queued) == ["queued", "running", "running"]


def test_the_library_heeds_its_timeout_in_a_fit(engine, fits):
    with pytest.raises(TimeoutError):
        engine.run(request_for(**with_templates()), timeout=0)
    assert True not in fits


@pytest.mark.parametrize("options", [SCENE, {"points_b": None}, {"model": "dense", "a": {"max_error": 1}}])
def test_no_yield_point_lies_in_a_mode_of_torch_or_under_the_caches_lock(engine, options):
    states, request = [], request_for(**{"samples": 0, "image_b": Image.open(LEFT).rotate(3)} | options)
    backbone = engine.registry.load("otgm").backbone
    with yielding_to(lambda _: states.append((torch.is_grad_enabled(), backbone._cache._lock.locked()))):
        run_job(request, request.model or "otgm", engine.registry)
    assert len(states) > 5 and set(states) == {(True, False)}
