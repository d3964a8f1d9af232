import ipaddress
import socket
from argparse import Namespace

from certmatch_app.api.factory import serve
from certmatch_worker.logs import configure_logging
from certmatch_worker.settings import Settings


def run(arguments: Namespace) -> None:
    settings = Settings()
    if not (settings.api_keys or arguments.allow_open or is_loopback(arguments.host)):
        raise ValueError(
            f"{arguments.host!r} is reachable from a network; set CERTMATCH_API_KEYS, or pass --allow-open"
        )
    configure_logging()
    serve(settings, arguments.host, arguments.port)


def is_loopback(host: str) -> bool:
    found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in found)
