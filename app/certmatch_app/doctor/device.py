"""The versions, and whether torch can use the machine's GPU."""

import os
import platform
import shutil
import subprocess
import sysconfig
from importlib.metadata import version
from pathlib import Path

import torch

from certmatch_app.doctor.findings import Finding, Findings, fault
from certmatch_models.devices.selection import DeviceUnusable, choose_device
from certmatch_worker.settings import Settings

PACKAGES = ("certmatch-service", "torch", "numba", "celery")


def check_versions(settings: Settings) -> Findings:
    yield Finding(
        ", ".join([f"Python {platform.python_version()}", *(f"{one} {version(one)}" for one in PACKAGES)])
    )


def check_device(settings: Settings) -> Findings:
    try:
        chosen, cause = choose_device(settings.device)
    except DeviceUnusable as error:
        yield fault(f"{error}. Unset it, or name another.")
        return
    has_cuda, gpus = torch.cuda.is_available(), _gpus_of_the_driver()
    if torch.device(chosen).type == "cuda":
        gpu = torch.cuda.get_device_properties(chosen)
        yield Finding(f"{chosen}: {gpu.name}, {gpu.total_memory / 2**30:.0f} GB, CUDA {torch.version.cuda}")
        if lacking := _lacking_for_triton():
            yield fault(f"Triton compiles at run time, and lacks {lacking}. Install gcc and python3-dev.")
        return
    yield Finding(f"{chosen}: {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads")
    if cause:
        yield fault(f"{cause[0].upper()}{cause[1:]}")
    elif has_cuda:
        yield Finding("There is a GPU, but CERTMATCH_DEVICE chooses otherwise.")
    elif gpus and settings.device != "cpu":
        if torch.version.cuda is None:
            remedy = (
                "this torch is built for the CPU alone. Install a CUDA build; pytorch.org has the command."
            )
        else:
            remedy = (
                f"torch cannot reach it. The driver may be too old for CUDA {torch.version.cuda}, or "
                "CUDA_VISIBLE_DEVICES may hide it."
            )
        yield fault(f"This machine has a GPU ({gpus[0]}), but {remedy}")


def _lacking_for_triton() -> str:
    has = {
        "a C compiler": any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))),
        "Python's headers": Path(sysconfig.get_path("include"), "Python.h").exists(),
    }
    return " and ".join(name for name in has if not has[name])


def _gpus_of_the_driver() -> list[str]:
    if not (program := shutil.which("nvidia-smi")):
        return []
    command = [program, "--query-gpu=name", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True, timeout=30)
    return answer.stdout.splitlines() if answer.returncode == 0 else []
