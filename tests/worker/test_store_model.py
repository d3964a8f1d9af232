"""A seeded random walk through each store, against a plain model of a job's life."""

import random
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from certmatch import Result
from certmatch.errors import CodedError, failure_of
from certmatch.request import JobRequest, Side
from certmatch_worker.jobs import lifecycle as job_rules
from certmatch_worker.settings import owner_of
from tests.releases.recorded import recorded_results

KEYS = ("ann", "bob")
OWNERS = [owner_of(key.encode()) for key in KEYS]
IMAGES, PREVIEW = (b"x" * 100, b"y" * 1000, b"z" * 10_000), b"p" * 10
LEASE, RETENTION, MOST_QUEUED, MOST_TRIES = 10, 40, 4, 2
WEIGHTS = {"submit": 3, "claim": 7, "use_a_claim": 4, "cancel": 1, "delete": 1, "keep_up": 3}
FINAL = ("succeeded", "failed", "canceled")


@dataclass
class Plain:
    owner: str
    key: str | None
    images: tuple[bytes, bytes]
    status: str = "queued"
    tries: int = 0
    holder: str | None = None
    until: float = 0  # the end of its lease, or once it has ended, of its life

    def kept(self):
        """Only side a is given a preview."""
        return {"succeeded": (PREVIEW, self.images[1]), "failed": (), "canceled": ()}.get(
            self.status, (*self.images, PREVIEW)
        )


class Machine:
    """Each step makes a call on the store, and the change that it should make in the model."""

    def __init__(self, jobs, rng):
        self.jobs, self.rng, self.now, self.result = (
            jobs,
            rng,
            2e9,
            Result(**recorded_results()["default"]),
        )
        self.model, self.ids, self.claims, self.seen = {}, ["unknown"], [], Counter()

    def submit(self):
        owner, key = self.rng.choice(OWNERS), self.rng.choice([None, None, "k"])
        images = tuple(self.rng.choices(IMAGES, k=2))
        queued = [job.owner for job in self.model.values() if job.status not in FINAL]

        def send():
            request = JobRequest(a=Side(image=images[0]), b=Side(image=images[1]), model="m")
            return self.jobs.submit(request, owner, key, previews={"a": PREVIEW}).job.id

        if earlier := [
            one for one, job in self.model.items() if key and (job.owner, job.key) == (owner, key)
        ]:
            assert [send()] == earlier
            self.seen["repeated"] += 1
        elif len(queued) >= MOST_QUEUED or queued.count(owner) >= MOST_QUEUED - 1:  # one is the other key's
            with pytest.raises(CodedError, match="is full"):
                send()
            self.seen["full"] += 1
        else:
            self.ids.append(send())
            self.model[self.ids[-1]] = Plain(owner, key, images)

    def claim(self):
        job_id = self._any_id()
        claim, job = self.jobs.claim(job_id, "keypoints", {"m": {}}), self.model.get(job_id)
        assert bool(claim) == bool(job and job.status == "queued")
        if claim:
            job.status, job.holder, job.until, job.tries = (
                "running",
                claim.lease,
                self.now + LEASE,
                job.tries + 1,
            )
            self.claims.append(claim)

    def use_a_claim(self):
        """It may have lapsed, or its job may be over or gone."""
        if not self.claims:
            return
        claim, use = self.rng.choice(self.claims[-3:]), self.rng.choice(["renew", "hand back", *FINAL[:2]])
        job = self.model.get(claim.job.id)
        is_held = bool(job and job.holder == claim.lease)
        self.seen[use if is_held else f"stale {use}"] += use not in FINAL or not is_held
        if use == "renew":
            assert self.jobs.renew(claim, 1) == is_held
        elif use == "hand back":
            self.jobs.hand_back(claim)
        elif use == "succeeded":
            self.jobs.succeed(claim, self.result)
        else:
            self.jobs.fail(claim, failure_of(RuntimeError()))
        if is_held and use == "renew":
            job.until = self.now + LEASE
        elif is_held and use == "hand back":
            job.status, job.holder, job.tries = "queued", None, job.tries - 1
        elif is_held:
            self._end(job, use)

    def cancel(self):
        self.jobs.cancel(job_id := self._any_id())
        if (job := self.model.get(job_id)) and job.status not in FINAL:
            self._end(job, "canceled")

    def delete(self):
        self.jobs.store.delete(job_id := self._any_id())
        self.seen["deleted"] += bool(self.model.pop(job_id, None))

    def keep_up(self):
        self.now += self.rng.choice([0.6 * LEASE, LEASE + 1])
        self.jobs.recover()
        self.jobs.remove_expired()
        self.jobs.store.tidy()
        for job_id, job in list(self.model.items()):
            if job.status == "queued" or self.now < job.until:
                continue
            if job.status in FINAL:
                self.seen["expired"] += bool(self.model.pop(job_id))
            elif job.tries < MOST_TRIES:
                job.status, job.holder = "queued", None
                self.seen["retried"] += 1
            else:
                self._end(job, "failed")
                self.seen["out of tries"] += 1

    def compare(self):
        store, model = self.jobs.store, self.model
        records = {one.job.id: one for owner in OWNERS for one in store.page(owner, None, 100)}
        assert {name: (one.job.status, one.attempts, one.lease) for name, one in records.items()} == {
            name: (job.status, job.tries, job.holder) for name, job in model.items()
        }
        unfinished, size = (
            {name: job.owner for name, job in model.items() if job.status not in FINAL},
            Counter(),
        )
        assert [one.job.id for one in store.unfinished()] == list(unfinished)
        for owner, image in {(job.owner, image) for job in model.values() for image in job.kept()}:
            size[owner] += len(image)
        for name, job in model.items():
            size[job.owner] += records[name].size
            request = self.jobs.request(records[name])
            assert ((request.a.image, request.b.image) if request else ()) == job.kept()[:2]
            assert (store.blob(name, "result") is not None) == (job.status == "succeeded")
        usage, counters = store.usage(), store.counters()
        assert (usage.unfinished, usage.size) == (Counter(unfinished.values()), size)
        assert [counters.get(f"jobs:{one}", 0) for one in FINAL] == [self.seen[one] for one in FINAL]

    def _any_id(self):
        return self.rng.choice([*self.model, *self.ids[-2:]])

    def _end(self, job, status):
        job.status, job.holder, job.until = status, None, self.now + RETENTION
        self.seen[status] += 1


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "steps"), [(0, 600), pytest.param(1, 3000, marks=pytest.mark.slow)])
def test_the_store_follows_the_model(jobs, monkeypatch, seed, steps):
    machine = Machine(jobs, rng := random.Random(seed))
    monkeypatch.setattr(job_rules, "time", SimpleNamespace(time=lambda: machine.now))
    limits = {"max_queued_jobs": MOST_QUEUED, "max_attempts": MOST_TRIES, "deadline_seconds": 1e12}
    vars(jobs.settings).update(limits, api_keys=KEYS, lease_seconds=LEASE, retention_seconds=RETENTION)
    for name in rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=steps):
        getattr(machine, name)()
        machine.compare()
    assert len(+machine.seen) == 15, "the walk is too short to meet every case"
