"""The service's engine, in the caller's own process."""

from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from os import PathLike

from certmatch.base_client import BaseClient, Outcomes
from certmatch.errors import Outage
from certmatch.pairs import without_traceback
from certmatch.request import JobRequest
from certmatch.result import ModelInfo, Result

NEEDS_THE_SERVICE = (
    "certmatch.Local needs the service's package, certmatch-service, and only the client is installed. "
    "Run `pip uninstall certmatch`, then `pip install .` at the top of the certmatch checkout; "
    "that includes the client."
)


class Local(BaseClient):
    """As `Client`, with no server and no store. Bad input raises InputError, and a failed job ServiceError.

    The arguments go before the CERTMATCH_* variables of their names. A model loads at its first use. Jobs
    run one at a time, from any number of threads.
    """

    def __init__(
        self,
        *,
        device: str | None = None,
        models: Mapping[str, str | PathLike[str]] | None = None,
        matchers: Mapping[str, str] | None = None,
    ) -> None:
        if find_spec("certmatch_worker") is None:
            raise ImportError(NEEDS_THE_SERVICE)
        from certmatch_worker.engine.in_process import InProcess

        chosen = {"device": device, "models": models, "matchers": matchers}
        self._engine = InProcess({name: value for name, value in chosen.items() if value is not None})

    def run(self, request: JobRequest, timeout: float | None = None) -> Result:
        return self._engine.run(request, timeout)

    def _run_each(
        self, requests: Iterator[JobRequest | Exception], concurrency: int, timeout: float | None
    ) -> Outcomes:
        for index, request in enumerate(requests):
            try:
                outcome = request if isinstance(request, Exception) else self.run(request, timeout)
            except Outage:
                raise
            except Exception as error:
                outcome = without_traceback(error)
            yield index, outcome

    def models(self) -> list[ModelInfo]:
        return self._engine.models()

    def close(self) -> None:
        """Free the loaded models."""
        self._engine.unload()
