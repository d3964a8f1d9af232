"""What the commands that run jobs share: options from flags, and a place to run them."""

import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import Any

from tqdm import tqdm

from certmatch.base_client import BaseClient, Outcomes
from certmatch.client import Client
from certmatch.errors import InputError
from certmatch.keypoints.matches import read_matches
from certmatch.local import Local
from certmatch.result import ModelInfo

FLAGS = (
    "model",
    "similarity",
    "alpha",
    "target_radius",
    "samples",
    "selection_samples",
    "seed",
    "allow_unmatched",
    "min_confidence",
    "tolerance",
    "transform",
)
NOISE_FLAGS = {"noise": "on", "sigma": "sigma", "correlation": "correlation"}
SIDE_FLAGS = ("box", "object", "image_name", "format", "frame", "channel")
ERROR_FLAGS = ("max_error", "max_error_a", "max_error_b")
SHOWN_ERRORS = 5


def options_from(arguments: Namespace) -> dict[str, Any]:
    """The flags that the command has, as `certify`'s keyword arguments."""
    path = getattr(arguments, "own_matches", None)
    return as_options(vars(arguments)) | ({"matches": read_matches(path.read_bytes())} if path else {})


def as_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """From flat names, such as `sigma` and `box_a`."""

    def given(names: Mapping[str, str]) -> dict[str, Any]:
        return {field: settings[name] for name, field in names.items() if settings.get(name) is not None}

    nested = {key: given({f"{name}_{key}": name for name in SIDE_FLAGS}) for key in "ab"}
    for key in "ab":
        nested[key] |= given({"max_error": "max_error"}) | given({f"max_error_{key}": "max_error"})
    nested["noise"] = given(NOISE_FLAGS)
    return given({name: name for name in FLAGS}) | {name: one for name, one in nested.items() if one}


class _OwnProcess(Local):
    def __init__(self) -> None:
        super().__init__()
        self._engine.own_the_process()


def open_client(url: str | None) -> BaseClient:
    if not (url or find_spec("certmatch_worker")):
        raise ValueError("only the client is installed, so name a running service with --url")
    return Client(url) if url else _OwnProcess()


def check_model(name: str | None, models: list[ModelInfo]) -> None:
    if name and name not in (names := [model.name for model in models]):
        raise InputError("unknown_model", "model", model=name, models=names)


@contextmanager
def outcomes_of(
    client: BaseClient, pairs: Iterable[Mapping[str, Any]], arguments: Namespace, options: Mapping[str, Any]
) -> Iterator[Outcomes]:
    """Leaving it cancels the open jobs. SIGTERM leaves it as Ctrl-C does."""
    is_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
    try:
        with closing(client.certify_each(pairs, arguments.concurrency, **options)) as outcomes:
            yield outcomes
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)


class Failures:
    """Counts them, and shows the first few."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, where: object, error: Exception) -> None:
        self.count += 1
        if self.count <= SHOWN_ERRORS:
            tqdm.write(printable(f"{where}: {error}"), sys.stderr)


def printable(text: str) -> str:
    """Control characters would act on the terminal."""
    return "".join(one if one.isprintable() else repr(one)[1:-1] for one in text)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)
