"""What stands behind `certmatch.Local`: the service's checks and its engine, with no queue."""

import threading
import time
from contextlib import suppress
from math import inf
from threading import TIMEOUT_MAX
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from tqdm import tqdm

from certmatch.errors import InputError, Outage, ServiceError
from certmatch.request import JobRequest, first_input_error
from certmatch.result import ModelInfo, ModelList, Result
from certmatch_worker.engine.admission import check_request
from certmatch_worker.engine.shelf import ModelFailed, Shelf
from certmatch_worker.settings import Settings
from certmatch_worker.threads import limit_threads

if TYPE_CHECKING:
    from certmatch_models.matchers.loading import LoadedModel


class _OutOfTime(BaseException):
    """No Exception, which would count as the job's own failure."""


class InProcess:
    def __init__(self, settings: dict[str, Any]) -> None:
        try:
            self.settings = Settings(**settings)
        except ValidationError as error:
            raise first_input_error(error) from None
        self.shelf = Shelf(self.settings)
        self._lock = threading.Lock()  # a plug-in is written for a worker, which runs one job at a time
        self._shows_progress = False

    def models(self) -> list[ModelInfo]:
        with self._lock:
            return self._offered(list(self.shelf.entries)).models

    def run(self, request: JobRequest, timeout: float | None = None) -> Result:
        """The time is looked at between batches of samples."""
        for field, value in (
            ("webhook", request.webhook),
            *((f"{key}.image_id", side.image_id) for key, side in request.sides.items()),
        ):
            if value is not None:
                raise InputError(field, "this needs a service, and the job runs in process")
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
        limit_threads(self.settings)
        self._shows_progress = True

    def unload(self) -> None:
        self.shelf = Shelf(self.settings)

    def _model_for(self, request: JobRequest) -> "LoadedModel":
        """Only the model asked for is loaded, and only once the request is sound."""
        name = self.settings.model_for(request)
        wanted = [name] if name in self.shelf.entries else list(self.shelf.entries)
        name, _ = check_request(request, self._offered(wanted), self.settings)
        try:
            return self.shelf.load(name)
        except ModelFailed as error:
            raise (Outage(str(error)) if error.waiting else InputError("model", str(error))) from error

    def _run(self, request: JobRequest, loaded: "LoadedModel", until: float) -> Result:
        from certmatch_worker.engine.run_job import run_job

        def on_batch(done: int) -> None:
            bar.update(done - bar.n)
            if time.monotonic() > until and done < total:
                raise _OutOfTime

        total, hidden = request.selection + request.samples, None if self._shows_progress else True
        with tqdm(total=total, unit="sample", disable=hidden, delay=2, leave=False) as bar:
            try:
                result = run_job(request, loaded, self.settings, on_batch)
            except (Exception, SystemExit) as error:
                if isinstance(error, SystemExit) and not loaded.model.plug_in:
                    raise  # from the caller's own signal handler
                raise ServiceError(f"the job failed: {type(error).__name__}: {error}") from error
        result.metadata = dict(request.metadata)
        result.add_readings(request.readings)
        return result

    def _offered(self, names: list[str]) -> ModelList:
        for name in names:
            with suppress(ModelFailed):
                self.shelf.read(name)
        return self.shelf.offered()
