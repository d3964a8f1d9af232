"""The routes about the service itself."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from certmatch.result import ModelList
from certmatch_app.api.context import TheCaller, TheService
from certmatch_app.api.gate import OPERATOR
from certmatch_app.api.metrics import StoreCollector
from certmatch_app.api.problems import documented

router = APIRouter(tags=["service"])


@router.get("/v1/models", responses=documented(401, 403, 413, 429, 503))
async def list_models(caller: TheCaller) -> ModelList:
    """Each model, its default noise and its limits; and why any failed to load."""
    return await caller.in_thread(caller.service.fleet.models)


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The API process is alive."""
    return {"status": "alive"}


@router.get("/readyz", responses=documented(403, 503))
def readiness(service: TheService) -> dict[str, str]:
    """A worker has a model loaded, and the store has space. `detail` names any fault that leaves it so."""
    service.jobs.require_space()
    faults = service.fleet.require_ready()
    return {"status": "ready"} | ({"detail": "; ".join(faults)} if faults else {})


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}, **documented(401, 403, 429, 503)},
)
async def metrics(caller: TheCaller) -> Response:
    sees_all = caller.owner == OPERATOR or len(caller.service.settings.owners) == 1
    collector = StoreCollector(caller.service.fleet, None if sees_all else caller.owner)
    text = await caller.in_thread(generate_latest, collector)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
