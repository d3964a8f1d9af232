"""A real service on loopback, whose processes can be killed. The tests use it too."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
import psutil
import redis

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples/motorcycle"
EXAMPLE_FILES = EXAMPLE / "left.jpg", EXAMPLE / "left.json", EXAMPLE / "right.jpg", EXAMPLE / "right.json"
COMMAND = str(Path(sys.executable).with_name("certmatch"))
T = TypeVar("T")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition: Callable[[], T], seconds: float = 120) -> T:
    """The condition's first true value. A service that is down counts as false."""
    give_up = time.monotonic() + seconds
    while time.monotonic() < give_up:
        with suppress(httpx.TransportError, redis.RedisError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"still false after {seconds} s")


class Cluster:
    """Embedded, or Redis and that many Celery `workers`. `settings` are CERTMATCH_* values."""

    def __init__(
        self, folder: Path, workers: int = 0, queue: str | None = "keypoints", **settings: Any
    ) -> None:
        self.folder, port = folder, free_port()
        self.url, self.redis_url = f"http://127.0.0.1:{port}", ""
        self.commands: dict[str, list[str]] = {}
        if workers:
            redis_port = free_port()
            settings["redis_url"] = self.redis_url = f"redis://127.0.0.1:{redis_port}/0"
            durable = "--bind 127.0.0.1 --appendonly yes --appendfsync always --maxmemory-policy noeviction"
            server = shutil.which("redis-server") or "redis-server"
            self.commands["redis"] = [
                server,
                "--port",
                str(redis_port),
                "--dir",
                str(folder),
                *durable.split(),
            ]
        self.commands["api"] = [COMMAND, "serve", "--port", str(port)]
        for number in range(workers):
            self.commands[f"worker{number}"] = [COMMAND, "worker", *(["--queue", queue] if queue else [])]
        self.environment = {
            key: value for key, value in os.environ.items() if not key.startswith("CERTMATCH_")
        }
        self.environment |= {f"CERTMATCH_{key.upper()}": str(value) for key, value in settings.items()}
        self.environment |= {"CERTMATCH_DATA_DIR": str(folder), "PYTHONPATH": str(ROOT)}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.http = httpx.Client(base_url=self.url, timeout=120)

    def __enter__(self) -> Self:
        try:
            for name in self.commands:
                self.start(name)
            self.wait_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        for name in self.processes:
            self.kill(name)
        self.http.close()

    def start(self, name: str) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                self.commands[name], env=self.environment, stdout=log, stderr=log, start_new_session=True
            )
        if name == "redis":
            wait_until(redis.Redis.from_url(self.redis_url).ping)

    def kill(self, name: str) -> None:
        """kill -9 of the process and all its children."""
        with suppress(ProcessLookupError):
            os.killpg(self.processes[name].pid, signal.SIGKILL)
        self.processes[name].wait()

    def children(self, name: str) -> list[psutil.Process]:
        return psutil.Process(self.processes[name].pid).children(recursive=True)

    def running(self, name: str, module: str) -> list[psutil.Process]:
        """Those of its children whose command holds that word."""
        found = []
        for child in self.children(name):
            with suppress(psutil.Error):
                found += [child] * (module in " ".join(child.cmdline()))
        return found

    def workers(self) -> list[psutil.Process]:
        """The processes that run jobs: each is the parent of a watchdog."""
        watchdogs = [one for name in self.processes for one in self.running(name, "processes.watchdog")]
        return [parent for one in watchdogs if (parent := one.parent())]

    def wait_ready(self) -> None:
        def is_ready() -> bool:
            if self.processes["api"].poll() is not None:
                raise RuntimeError(f"the API has ended:\n{self.log()}")
            return self.http.get("/readyz").is_success

        wait_until(is_ready, 600)

    def wait_for_workers(self, count: int) -> None:
        wait_until(lambda: f"certmatch_workers_ready {count}" in self.http.get("/metrics").text)

    def log(self) -> str:
        return "".join(path.read_text(errors="replace") for path in sorted(self.folder.glob("*.log")))
