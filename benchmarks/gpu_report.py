"""The CUDA tests, `certmatch doctor` and the GPU's benchmark, into one report: make test-gpu

With --pretend it rehearses on the tests' pretend device, whose times mean nothing.
"""

import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path

import torch

from benchmarks.cluster import ROOT

# Each part's command after `python -m`, and its most seconds. Together they stay under eight minutes.
PARTS = {
    "Tests": (["pytest", "-q", "-m", "gpu and not slow", "--tb=short"], 210),
    "Doctor": (["certmatch", "doctor"], 90),
    "Benchmark": (["benchmarks.gpu_speed"], 170),
}
SLOWER_IF_PRETEND = 5


def _run(command: list[str], seconds: float) -> tuple[str, str]:
    """The verdict, and what it printed."""
    started = time.monotonic()
    try:
        done = subprocess.run(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=seconds
        )
    except subprocess.TimeoutExpired as error:
        return f"FAILED: stopped after {seconds} s", (error.stdout or b"").decode(errors="replace")
    verdict = f"FAILED with exit code {done.returncode}" if done.returncode else "passed"
    return f"{verdict} in {time.monotonic() - started:.0f} s", done.stdout.decode(errors="replace")


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--pretend", action="store_true")
    parser.add_argument("--out", type=Path, default=ROOT / "build/gpu-report.md")
    arguments = parser.parse_args()
    if not (arguments.pretend or torch.cuda.is_available()):
        parser.exit(
            1, "torch finds no GPU. `certmatch doctor` may say why; PRETEND=1 rehearses without one.\n"
        )
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    python = [sys.executable, "-m", *["tests.gpu.pretend"] * arguments.pretend]
    report, has_failed = f"# certmatch on {'a pretend' if arguments.pretend else 'a real'} GPU\n", False
    for title, (command, seconds) in PARTS.items():
        small = ["--small"] * (arguments.pretend and title == "Benchmark")
        verdict, output = _run([*python, *command, *small], seconds * SLOWER_IF_PRETEND**arguments.pretend)
        has_failed |= verdict.startswith("FAILED")
        print(f"{title}: {verdict}", flush=True)
        arguments.out.write_text(report := f"{report}\n## {title}: {verdict}\n\n```\n{output}```\n")
    print(f"The report is in {arguments.out}")
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
