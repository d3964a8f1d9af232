"""The routes about the service itself."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from certmatch.result import ModelList
from certmatch_app.api.context import TheService
from certmatch_app.api.metrics import StoreCollector
from certmatch_app.api.problems import documented
from certmatch_worker.queue.records import summary

router = APIRouter(tags=["service"])


@router.get("/v1/models", responses=documented(401, 413, 503))
def list_models(service: TheService) -> ModelList:
    """Each model, its default noise and its limits; and why any failed to load."""
    return service.fleet.models()


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The API process is alive."""
    return {"status": "alive"}


@router.get("/readyz", responses=documented(503))
def readiness(service: TheService) -> dict[str, str]:
    """A worker has a model loaded. `detail` names any that failed to load, and says why."""
    failed = service.fleet.require_ready()
    return {"status": "ready"} | ({"detail": summary(failed)} if failed else {})


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}, **documented(401, 503)},
)
def metrics(service: TheService) -> Response:
    return Response(generate_latest(StoreCollector(service.fleet)), media_type=CONTENT_TYPE_LATEST)
