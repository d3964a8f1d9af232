"""Which device runs the models. A GPU is tried first, since torch lists some that it cannot use."""

import sys
import warnings

import torch

MEGABYTE = 2**20
# On a CPU a batch should stay near the cache. A GPU holds three workers' batches, and their models.
CPU_BUDGET, MOST_GPU_BUDGET, GPU_SHARE = 48 * MEGABYTE, 8192 * MEGABYTE, 1 / 4


class DeviceUnusable(OSError):
    pass


def choose_device(name: str) -> tuple[str, str | None]:
    """The device, and why `auto` passed a GPU over, if it did. One that is named must work."""
    if name == "auto":
        with warnings.catch_warnings(record=True) as complaints:
            warnings.simplefilter("always")
            is_listed = torch.cuda.is_available()
        # A driver that is too old shows only in a warning.
        cause = (
            fault_of("cuda") if is_listed else next((_first_line(one.message) for one in complaints), None)
        )
        if cause or not is_listed:
            return "cpu", cause and f"the GPU cannot be used, so the CPU runs the jobs: {cause}"
        name = "cuda"
    elif cause := fault_of(name):
        raise DeviceUnusable(f"CERTMATCH_DEVICE is {name}, which torch cannot use here: {cause}")
    if torch.device(name).type == "cuda":
        # TF32 keeps 10 bits, and a result's provenance would still say float32.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return name, None


def fault_of(device: str) -> str | None:
    """None if it can multiply."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, device=device)
            return None if (ones @ ones).sum().item() == 8 else "it miscalculates"
    except (RuntimeError, AssertionError) as error:  # the second is from a torch without CUDA
        return _too_old(device) or _first_line(error)


def memory_budget(device: torch.device) -> int:
    """Bytes for one batch. It follows from the card's size, and not from what is free, so results repeat."""
    if device.type != "cuda":
        return CPU_BUDGET
    return min(int(GPU_SHARE * torch.cuda.get_device_properties(device).total_memory), MOST_GPU_BUDGET)


def _too_old(device: str) -> str | None:
    try:
        major, minor = torch.cuda.get_device_capability(device)
        least = min(int(one[3:]) for one in torch.cuda.get_arch_list() if one[3:].isdecimal())
    except (RuntimeError, AssertionError, ValueError):
        return None
    if 10 * major + minor >= least:
        return None
    return f"it has compute capability {major}.{minor}, and this build of torch needs {least / 10:.1f}"


def _first_line(error: object) -> str:
    return str(error).partition("\n")[0][:300]


if __name__ == "__main__":
    try:
        choose_device(sys.argv[1])
    except DeviceUnusable as error:
        print(error)
        sys.exit(1)
