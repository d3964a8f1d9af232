"""What stands behind `certmatch.Local`: the service's checks and its engine, with no queue."""

import threading
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from tqdm import tqdm

from certmatch.errors import InputError, ServiceError
from certmatch.request import JobRequest, first_input_error
from certmatch.result import ModelInfo, ModelList, Result
from certmatch_worker.engine.admission import check_request
from certmatch_worker.engine.shelf import ModelFailed, Shelf
from certmatch_worker.settings import Settings


class InProcess:
    def __init__(self, settings: dict[str, Any]) -> None:
        try:
            self.settings = Settings(**settings)
        except ValidationError as error:
            raise first_input_error(error) from None
        self.shelf = Shelf(self.settings)
        self._lock = threading.Lock()  # a plug-in is written for a worker, which runs one job at a time

    def models(self) -> list[ModelInfo]:
        with self._lock:
            return self._offered(list(self.shelf.entries)).models

    def run(self, request: JobRequest, progress: bool = False) -> Result:
        """Only the model asked for is loaded, and only once the request is sound."""
        name = self.settings.model_for(request)
        with self._lock:
            wanted = [name] if name in self.shelf.entries else list(self.shelf.entries)
            name, _ = check_request(request, self._offered(wanted), self.settings)
            try:
                loaded = self.shelf.load(name)
            except ModelFailed as error:
                raise (
                    ServiceError(str(error)) if error.waiting else InputError("model", str(error))
                ) from error
            from certmatch_worker.engine.run_job import run_job

            total, hidden = request.selection + request.samples, None if progress else True
            with tqdm(total=total, unit="sample", disable=hidden, delay=2, leave=False) as bar:
                try:
                    return run_job(request, loaded, self.settings, lambda done: bar.update(done - bar.n))
                except (Exception, SystemExit) as error:
                    if isinstance(error, SystemExit) and not loaded.model.plug_in:
                        raise  # from the caller's own signal handler
                    raise ServiceError(f"the job failed: {type(error).__name__}: {error}") from error

    def unload(self) -> None:
        self.shelf = Shelf(self.settings)

    def _offered(self, names: list[str]) -> ModelList:
        for name in names:
            with suppress(ModelFailed):
                self.shelf.read(name)
        return self.shelf.offered()
