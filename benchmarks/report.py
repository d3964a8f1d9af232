"""How benchmarks time things and print them: Markdown, ready for the manual."""

import platform
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch


def print_hardware() -> None:
    cpuinfo = Path("/proc/cpuinfo")
    names = (
        [line for line in cpuinfo.read_text().splitlines() if "model name" in line]
        if cpuinfo.exists()
        else []
    )
    cpu = f"{len(names)} cores of{names[0].partition(':')[2]}" if names else platform.processor()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{cpu}, {torch.get_num_threads()} threads, {gpu}, torch {torch.__version__}")


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median_seconds(*actions: Callable[[], object], rounds: int = 7) -> list[float]:
    """After a warm-up. The actions take turns, so that a change in the machine's load hits them alike."""
    timings = [[seconds(action) for action in actions] for _ in range(rounds + 1)][1:]
    return [median(column) for column in zip(*timings, strict=True)]
