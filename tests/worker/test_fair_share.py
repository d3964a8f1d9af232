from types import SimpleNamespace

import pytest

from certmatch_worker.scheduling import fair_share
from certmatch_worker.scheduling.fair_share import RateLimit, RoundRobin


def test_a_key_that_stayed_away_goes_first_but_not_for_long():
    keys, served = RoundRobin(), []
    for owners in [["busy"]] * 100 + [["busy", "back"]] * 20:
        served.append(keys.order(owners)[0])
        keys.charge(served[-1], 1)
    assert (served[100], served.count("back")) == ("back", 10)


@pytest.mark.parametrize(("seconds", "ranges"), [(0.5, 1), (5, 16)])
def test_a_short_job_waits_for_one_range_and_a_slow_one_makes_up_for_its_overrun(seconds, ranges):
    keys, served = RoundRobin(), []
    for _ in range(10 * (ranges + 1)):
        served.append(keys.order(["short", "long"])[0])
        keys.charge(served[-1], 0.25 if served[-1] == "long" else seconds)
    assert served == ["short", *["long"] * ranges] * 10


def test_a_rate_limit_applies_only_while_another_key_is_active(monkeypatch):
    clock, limit = SimpleNamespace(now=100.0), RateLimit(burst=1)
    monkeypatch.setattr(fair_share, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def excess_after(owner, cost):
        limit.charge(owner, cost)
        return limit.excess(owner)

    assert [excess_after(*one) for one in [("a", 50), ("b", 1), ("a", 3), ("a", 1), ("b", 0)]] == [
        0,
        0,
        2,
        3,
        0,
    ]
    clock.now += fair_share.ACTIVE_SECONDS + 1
    assert excess_after("a", 50) == 0
