"""The share of a job's time on a CPU that no GPU could take over. Measuring it needs none.

A GPU takes the backbone, the sampling, and each call of torch, less the time that launching it costs.
`tests/gpu/test_jobs.py` holds the engine to that: beside a GPU, torch does next to no work on the host.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from time import perf_counter
from timeit import timeit
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

from benchmarks.report import seconds
from certmatch_models.certify.noise import Stream
from certmatch_models.features.backbone import Backbone
from certmatch_models.matchers.network_matcher import PreparedPair
from certmatch_models.matchers.scene.matcher import PreparedScene

LAUNCH_SECONDS = 10e-6
# On a CPU these run as kernels of ours, and on a GPU in torch.
ON_THE_DEVICE = (
    (Backbone, "encode"),
    (Stream, "take"),
    (PreparedPair, "__call__"),
    (PreparedScene, "__call__"),
)


class _DeviceClock(TorchFunctionMode):
    seconds, calls, is_running = 0.0, 0, False

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        self.calls += not self.is_running
        return self.timed(function)(*arguments, **named or {})

    def timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            if self.is_running:
                return function(*arguments, **named)
            self.is_running, started = True, perf_counter()
            try:
                return function(*arguments, **named)
            finally:
                self.is_running = False
                self.seconds += max(perf_counter() - started - LAUNCH_SECONDS, 0)

        return call


def host_share(job: Callable[[], object]) -> float:
    with ExitStack() as stack:
        clock = stack.enter_context(_DeviceClock())
        for owner, name in ON_THE_DEVICE:
            stack.enter_context(patch.object(owner, name, clock.timed(getattr(owner, name))))
        taken = seconds(job)
    return 1 - clock.seconds / (taken - clock.calls * _cost_of_the_clock())


@cache
def _cost_of_the_clock(calls: int = 10_000) -> float:
    """Seconds for each call."""
    ask = torch.zeros(1).dim
    plain = timeit(ask, number=calls)
    with _DeviceClock():
        return (timeit(ask, number=calls) - plain) / calls
