"""What `certify` and `batch` share: options from flags, and a place to run a request."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

from certmatch import Client, Local
from certmatch.request import JobRequest
from certmatch.result import Result
from certmatch_app.cli import ABSTAINED, CERTIFIED
from certmatch_worker.settings import Settings
from certmatch_worker.threads import limit_threads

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
)


def options_from(arguments: Namespace) -> dict[str, Any]:
    noise = {"on": arguments.noise, "sigma": arguments.sigma, "correlation": arguments.correlation}
    return {"noise": noise} | {
        flag: value for flag in FLAGS if (value := getattr(arguments, flag)) is not None
    }


def was_carried(result: Result) -> bool:
    return not result.provenance.b.points and not result.detected


def exit_code(result: Result) -> int:
    if was_carried(result) and not result.transferred:
        return ABSTAINED
    certificate = result.certificate
    if certificate is None or (
        certificate.radii and certificate.radii.joint >= (certificate.target_radius or 0)
    ):
        return CERTIFIED
    return ABSTAINED


def job_runner(url: str | None) -> Callable[[JobRequest], Result]:
    if url:
        return Client(url).run
    limit_threads(Settings())
    return partial(Local().run, progress=True)
