"""What stands behind `certmatch.Local`: the service's checks and its engine, with no queue."""

import threading
import time
from contextlib import nullcontext, suppress
from math import inf
from threading import TIMEOUT_MAX
from typing import Any

from pydantic import ValidationError
from tqdm import tqdm

from certmatch.errors import InputError, Outage, ServiceError, failure_of
from certmatch.request import JobRequest, first_input_error
from certmatch.result import ModelInfo, ModelList, Result
from certmatch_models.yielding import yielding_to
from certmatch_worker.engine.admission import Pictures, check_request
from certmatch_worker.engine.options import model_name
from certmatch_worker.engine.registry import ModelFailed, ModelRegistry
from certmatch_worker.own_process import limit_threads, without_collection
from certmatch_worker.settings import Settings


class _OutOfTime(BaseException):
    """No Exception, which would count as the job's own failure."""


class InProcess:
    def __init__(self, settings: dict[str, Any]) -> None:
        try:
            self.settings = Settings(**settings)
        except ValidationError as error:
            raise first_input_error(error) from None
        self.registry = ModelRegistry(self.settings)
        self._lock = threading.Lock()  # a plug-in is written for a worker, which runs one job at a time
        self._owns_the_process = False
        self._latest: tuple[dict[str, bytes], Pictures] = {}, {}  # so that templates are checked once

    def models(self) -> list[ModelInfo]:
        with self._lock:
            return self._offered(list(self.registry.entries)).models

    def run(self, request: JobRequest, timeout: float | None = None) -> Result:
        """The time is looked at between batches of samples, and at each yield point."""
        for field, value in (
            ("webhook", request.webhook),
            *((f"{key}.image_id", one.image_id) for key, one in request.pictures.items()),
        ):
            if value is not None:
                raise InputError("needs_service", field)
        until = time.monotonic() + (inf if timeout is None else timeout)
        if not self._lock.acquire(timeout=-1 if timeout is None else min(max(timeout, 0), TIMEOUT_MAX)):
            raise TimeoutError(f"another job still ran after {timeout:g} s")
        try:
            return self._run(request, self._model_for(request), until)
        except _OutOfTime:
            raise TimeoutError(f"the job was stopped after {timeout:g} s") from None
        finally:
            self._lock.release()

    def own_the_process(self) -> None:
        """As a command does: it may set torch's threads, and show progress."""
        with without_collection():
            limit_threads(self.settings)
        self._owns_the_process = True

    def unload(self) -> None:
        self.registry, self._latest = ModelRegistry(self.settings), ({}, {})

    def _model_for(self, request: JobRequest) -> str:
        """Only the model asked for is loaded, and only once the request is sound."""
        name = model_name(request, self.settings)
        entries = self.registry.entries
        # Ours are read too, since advice may name them.
        wanted = [one for one in entries if name not in entries or one == name or entries[one].is_built_in]
        images, (before, decoded) = {key: one.image for key, one in request.pictures.items()}, self._latest
        known = {key: decoded[key] for key in images if before.get(key) == images[key]}
        name, decoded = check_request(request, self._offered(wanted), self.settings, known)
        self._latest = images, decoded
        try:
            is_start_up = self._owns_the_process and not self.registry.loaded
            with without_collection() if is_start_up else nullcontext():
                self.registry.load(name)
        except ModelFailed as error:
            raise (Outage if error.waiting else InputError)(error.notice) from error
        return name

    def _run(self, request: JobRequest, name: str, until: float) -> Result:
        from certmatch_worker.engine.run_job import run_job

        def on_batch(done: int) -> None:
            bar.update(done - bar.n)
            if time.monotonic() > until and done < total:
                raise _OutOfTime

        def on_yield(is_waiting: bool) -> bool:
            if time.monotonic() > until:
                raise _OutOfTime
            return False

        total, hidden = request.selection + request.samples, None if self._owns_the_process else True
        with (
            tqdm(total=total, unit="sample", disable=hidden, delay=2, leave=False) as bar,
            yielding_to(on_yield),
        ):
            try:
                result = run_job(request, name, self.registry, on_batch)
            except (Exception, SystemExit) as error:
                if isinstance(error, SystemExit) and not self.registry.entries[name].plug_in:
                    raise  # from the caller's own signal handler
                raise ServiceError(failure_of(error), context="the job failed") from error
        result.metadata = dict(request.metadata)
        result.add_readings(request.readings)
        return result

    def _offered(self, names: list[str]) -> ModelList:
        for name in names:
            with suppress(ModelFailed):
                self.registry.read(name)
        return self.registry.offered()
