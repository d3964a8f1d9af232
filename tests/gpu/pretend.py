"""A pretend CUDA device. Its tensors say `cuda:0`, keep real values on the CPU, and follow CUDA's rules.

It refuses a mix of devices, and any wait during a capture. It knows nothing of kernels, streams or memory.
`install` changes torch for good, so it needs a process of its own: `python -m tests.gpu.pretend MODULE ...`.
"""

import runpy
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from certmatch_models.matchers import assigner

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
CARD = SimpleNamespace(name="Pretend", total_memory=16 * 2**30, major=9, minor=0)
# Their answer, or its size, depends on values that only the device has.
READ_VALUES = {
    "_local_scalar_dense",
    "nonzero",
    "masked_select",
    "equal",
    "bincount",
    "_unique2",
    "unique_dim",
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "dot"}
TAKE_A_HOST_SCALAR = {"fill_", "masked_fill", "masked_fill_", "where"}

waits = Counter()
"""How often the host has waited for the device, by operation."""
_capturing = []  # the graph that is being captured, if any


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, on_host):
        layout = {"strides": on_host.stride(), "storage_offset": on_host.storage_offset()}
        with torch.inference_mode(on_host.is_inference()):
            self = cls._make_wrapper_subclass(cls, on_host.shape, dtype=on_host.dtype, device=CUDA, **layout)
        self.on_host = on_host
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), named=None):
        return _dispatch(operation, arguments, named or {})

    def __repr__(self):
        return f"cuda({self.on_host})"

    def numpy(self):
        raise TypeError("can't convert a cuda:0 tensor to numpy")

    def tolist(self):
        return self.cpu().tolist()

    # torch would build an index from a list or an array where no mode sees it.
    def __getitem__(self, index):
        return super().__getitem__(_as_tensors(index))

    def __setitem__(self, index, value):
        super().__setitem__(_as_tensors(index), value)

    # With these two, `Module.to` swaps a parameter for one of ours.
    def __tensor_flatten__(self):
        return ["on_host"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return DeviceTensor(inner["on_host"])


def _as_tensors(index):
    parts = index if isinstance(index, tuple) else (index,)
    return tuple(torch.as_tensor(one) if isinstance(one, list | np.ndarray) else one for one in parts)


class _Factories(TorchDispatchMode):
    """Sees the calls that make a tensor on the device from none that is."""

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        return _dispatch(operation, arguments, named or {})


def _dispatch(operation, arguments, named):
    if operation is torch.ops.prim.device.default:
        return CUDA
    leaves = tree_leaves((arguments, named))
    targets = [one.type for one in leaves if isinstance(one, torch.device)]
    tensors = [one for one in leaves if isinstance(one, torch.Tensor)]
    if "cuda" not in targets and not any(map(_is_on_device, tensors)):
        return operation(*arguments, **named)
    if _is_composite(operation):
        with _Factories():
            return operation._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *arguments, **named)
    name, stays = operation.overloadpacket.__name__, "cpu" not in targets
    _check_rules(operation, name, arguments, tensors, stays)

    plain, plain_named = tree_map_only(DeviceTensor, lambda one: one.on_host, (arguments, named))
    plain_named = tree_map_only(torch.device, lambda _: CPU, plain_named)
    is_half = name in PRODUCTS and plain[0].dtype == torch.float16
    run = _in_float32(operation) if is_half else operation
    answer = run(*plain, **plain_named)
    for graph in _capturing:
        graph.steps += [] if operation.is_view else [(run, plain, plain_named, answer)]
    if operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags:
        return named.get("out", arguments[0])
    return tree_map_only(torch.Tensor, DeviceTensor, answer) if stays else answer


def _check_rules(operation, name, arguments, tensors, stays):
    on_host = [one for one in tensors if not _is_on_device(one)]
    if name in READ_VALUES:
        _wait(name)
    if name == "_to_copy":
        if bool(on_host) == stays:
            _wait("a copy between host and device")
    elif name == "copy_":
        if on_host and (on_host[0].dim() or on_host[0] is arguments[0]):
            _wait("a copy between host and device")
    elif name in INDEXING:
        indexed, indices, *values = arguments[:3]
        if not _is_on_device(indexed) or any(one.dim() and not _is_on_device(one) for one in values):
            raise _mixed(operation)
        if any(one is not None and (one.dtype == torch.bool or not _is_on_device(one)) for one in indices):
            _wait("an index that is a mask, or on the host")
    elif on_host and len(on_host) < len(tensors) and name != "_has_compatible_shallow_copy_type":
        takes_scalars = torch.Tag.pointwise in operation.tags or name in TAKE_A_HOST_SCALAR
        writes_to_host = operation._schema.is_mutable and on_host[0] is arguments[0]
        if writes_to_host or not takes_scalars or any(one.dim() for one in on_host):
            raise _mixed(operation)
    if name in PRODUCTS and not (tensors[0].is_floating_point() or tensors[0].is_complex()):
        raise RuntimeError(f"{name} is not implemented on CUDA for {tensors[0].dtype}")


def _is_on_device(tensor):
    return isinstance(tensor, DeviceTensor)


def _is_composite(operation):
    """Made of other operations, whose rules then hold."""
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    return has(operation.name(), "CompositeImplicitAutograd") and not has(operation.name(), "CUDA")


def _mixed(operation):
    return RuntimeError(f"Expected all tensors to be on the same device, in {operation}")


def _wait(cause):
    if _capturing:
        raise RuntimeError(f"operation not permitted when stream is capturing: {cause}")
    waits[cause] += 1


def _in_float32(operation):
    """Tensor cores sum in float32, and a CPU is very slow in float16."""
    return lambda *factors, **named: operation(*(one.float() for one in factors), **named).half()


class _Graph:
    """It repeats the captured operations on the same tensors, and none of the Python between them."""

    def __init__(self):
        self.steps = []

    def replay(self):
        with _disable_current_modes():
            for run, arguments, named, answer in self.steps:
                for kept, new in zip(tree_leaves(answer), tree_leaves(run(*arguments, **named)), strict=True):
                    if isinstance(kept, torch.Tensor):
                        kept.copy_(new)


@contextmanager
def _capture(graph, *_, **__):
    _capturing.append(graph)
    try:
        yield
    finally:
        _capturing.clear()


class _Stream:
    def __init__(self, *_):
        pass

    def wait_stream(self, other):
        pass


def _attention(query, key, value, *rest, real=functional.scaled_dot_product_attention, **named):
    """torch would ask the driver which kernel to take."""
    if not _is_on_device(query):
        return real(query, key, value, *rest, **named)
    weights = (query.float() @ key.float().mT / query.shape[-1] ** 0.5).softmax(dim=-1)
    return (weights @ value.float()).to(query.dtype)


def install():
    import torch._dynamo  # which looks at the real `torch.cuda` as it is imported.

    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    vars(torch.cuda).update(
        _lazy_init=lambda: None,
        is_available=lambda: True,
        current_device=lambda: 0,
        get_device_name=lambda *_: CARD.name,
        get_device_properties=lambda *_: CARD,
        synchronize=lambda *_: _wait("synchronize"),
        is_current_stream_capturing=lambda: bool(_capturing),
        device=nullcontext,
        stream=nullcontext,
        Stream=_Stream,
        current_stream=_Stream,
        graph_pool_handle=lambda: None,
        CUDAGraph=_Graph,
        graph=_capture,
    )
    functional.scaled_dot_product_attention = _attention
    # A pretend graph keeps every tensor that it made, and those of the larger shapes would fill the host.
    assigner.PADDED_POINTS, assigner.PADDED_BATCHES = (12,), (128,)
    _Factories().__enter__()


if __name__ == "__main__":
    install()
    sys.argv = sys.argv[1:]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
