import ipaddress
import socket
from argparse import Namespace
from contextlib import nullcontext
from importlib.util import find_spec

from certmatch_app.api.factory import serve
from certmatch_app.cli.preflight import check_named_device, check_store
from certmatch_worker.logs import configure_logging
from certmatch_worker.processes.embedded import sole_service
from certmatch_worker.settings import Settings


def run(arguments: Namespace) -> None:
    settings = Settings()
    if not (settings.api_keys or arguments.allow_open or is_loopback(arguments.host)):
        raise ValueError(
            f"{arguments.host!r} is reachable from a network; set CERTMATCH_API_KEYS, or pass --allow-open"
        )
    if not (settings.redis_url or find_spec("torch")):
        raise ValueError(
            "this installation has no torch, and so runs no jobs itself; set CERTMATCH_REDIS_URL"
        )
    check_store(settings)
    if not settings.redis_url:
        check_named_device(settings)
    configure_logging()
    with nullcontext() if settings.redis_url else sole_service(settings.data_dir):
        serve(settings, arguments.host, arguments.port, is_loopback(arguments.host))


def is_loopback(host: str) -> bool:
    found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in found)
