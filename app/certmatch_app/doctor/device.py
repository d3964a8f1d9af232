"""The versions, and whether torch can use the machine's GPU."""

import platform
import shutil
import subprocess
from importlib.metadata import version

import torch

from certmatch_app.doctor.findings import Finding, Findings, fault
from certmatch_worker.engine.executor import device_works
from certmatch_worker.settings import Settings

PACKAGES = ("certmatch-service", "torch", "numba", "transformers", "celery")


def check_versions(settings: Settings) -> Findings:
    yield Finding(
        ", ".join([f"Python {platform.python_version()}", *(f"{one} {version(one)}" for one in PACKAGES)])
    )


def check_device(settings: Settings) -> Findings:
    has_cuda, gpus = torch.cuda.is_available(), _gpus_of_the_driver()
    chosen = ("cuda" if has_cuda else "cpu") if settings.device == "auto" else settings.device
    if not device_works(chosen):
        yield fault(f"CERTMATCH_DEVICE is {chosen}, which torch cannot use here. Unset it, or name another.")
    elif torch.device(chosen).type == "cuda":
        gpu = torch.cuda.get_device_properties(chosen)
        yield Finding(f"{chosen}: {gpu.name}, {gpu.total_memory / 2**30:.0f} GB, CUDA {torch.version.cuda}")
    else:
        yield Finding(
            f"{chosen}: {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
        )
        if has_cuda:
            yield Finding("A GPU is usable, but CERTMATCH_DEVICE chooses otherwise.")
    if gpus and not has_cuda and settings.device != "cpu":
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


def _gpus_of_the_driver() -> list[str]:
    if not (program := shutil.which("nvidia-smi")):
        return []
    command = [program, "--query-gpu=name", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True, timeout=30)
    return answer.stdout.splitlines() if answer.returncode == 0 else []
