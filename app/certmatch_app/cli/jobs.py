"""What `certify` and `batch` share: options from flags, and a place to run a request."""

import secrets
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from certmatch.client import Client
from certmatch.request import JobRequest
from certmatch.result import Result
from certmatch_app.cli import ABSTAINED, CERTIFIED
from certmatch_models.catalogue.entries import catalogue
from certmatch_worker.engine.admission import check_request
from certmatch_worker.engine.model_info import describe
from certmatch_worker.settings import Settings

FLAGS = (
    "model",
    "similarity",
    "alpha",
    "target_radius",
    "samples",
    "selection_samples",
    "seed",
    "allow_unmatched",
)


def options_from(arguments: Namespace) -> dict[str, Any]:
    noise = {"on": arguments.noise, "sigma": arguments.sigma, "correlation": arguments.correlation}
    return {"noise": noise} | {
        flag: value for flag in FLAGS if (value := getattr(arguments, flag)) is not None
    }


def exit_code(result: Result) -> int:
    certificate = result.certificate
    if certificate is None or (
        certificate.radii and certificate.radii.joint >= (certificate.target_radius or 0)
    ):
        return CERTIFIED
    return ABSTAINED


def job_runner(url: str | None) -> Callable[[JobRequest], Result]:
    return Client(url).run if url else InProcess().run


class InProcess:
    """The service's checks and its job path, with no queue. A model loads only once a request is sound."""

    def __init__(self) -> None:
        self.settings = Settings()
        self.models = catalogue(self.settings.models, self.settings.matchers)
        self.engines: dict[str, Any] = {}

    def run(self, request: JobRequest) -> Result:
        check_request(
            request, {name: describe(one, self.settings) for name, one in self.models.items()}, self.settings
        )
        name = request.model or self.settings.default_model
        if name not in self.engines:
            from certmatch_worker.engine.run_job import Engine

            self.engines[name] = Engine({name: self.models[name]}, self.settings)
        seed = secrets.randbelow(2**53) if request.seed is None else request.seed
        with tqdm(
            total=request.selection + request.samples, unit="sample", disable=None, delay=2, leave=False
        ) as bar:
            filled = request.model_copy(update={"model": name, "seed": seed})
            return self.engines[name].run_job(filled, lambda done: bar.update(done - bar.n))
