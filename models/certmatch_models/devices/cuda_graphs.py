"""CUDA graphs: a function's thousand small kernels, recorded once and then launched as one.

A recorded function may not wait for the device, copy from the host, or branch on a tensor's values. Nothing
is compiled. A shape that was not recorded runs as it is, with the same answer.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import structlog
import torch
from torch import Tensor

log = structlog.get_logger(__name__)
Function = Callable[..., tuple[Tensor, ...]]
Replay = Callable[[], None]
_lock = threading.Lock()  # a device's graphs share their scratch memory


@dataclass(frozen=True)
class _Graph:
    inputs: list[Tensor]
    replay: Replay
    outputs: tuple[Tensor, ...]

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        for kept, given in zip(self.inputs, inputs, strict=True):
            kept.copy_(given)
        self.replay()
        return tuple(one.clone() for one in self.outputs)


class Graphed:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.graphs: dict[tuple, _Graph] = {}

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if (graph := self.graphs.get(_kinds(inputs))) is None:
            return self.function(*inputs)
        with _alone():
            return graph(*inputs)

    def record(self, *examples: Tensor) -> None:
        """It is kept only if, recorded on blank inputs, it then gives the function's answer on these."""
        if _kinds(examples) in self.graphs:
            return
        with _alone():
            expected, inputs = self.function(*examples), [torch.zeros_like(one) for one in examples]
            try:
                graph = _Graph(inputs, *capture(self.function, inputs))
                torch.testing.assert_close(graph(*examples), expected, atol=1e-3, rtol=1e-3)
            except (RuntimeError, AssertionError) as error:
                log.warning("not recorded, so slower", shapes=str(_kinds(examples)), cause=str(error))
            else:
                self.graphs[_kinds(examples)] = graph


def capture(function: Function, inputs: list[Tensor]) -> tuple[Replay, tuple[Tensor, ...]]:
    device = inputs[0].device
    (stream, pool), graph = _stream_and_pool(device), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.device(device), torch.cuda.stream(stream):  # which a failed capture would not leave
        function(*inputs)  # libraries set themselves up at their first call on a stream
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            outputs = function(*inputs)
    torch.cuda.synchronize(device)
    return graph.replay, outputs


@cache
def _stream_and_pool(device: torch.device) -> tuple:
    return torch.cuda.Stream(device), torch.cuda.graph_pool_handle()


@contextmanager
def _alone() -> Iterator[None]:
    """Outside inference mode, whose tensors could be neither overwritten later nor trained on."""
    with _lock, torch.inference_mode(False), torch.no_grad():
        yield


def _kinds(tensors: tuple[Tensor, ...]) -> tuple:
    return tuple((tuple(one.shape), one.dtype) for one in tensors)
