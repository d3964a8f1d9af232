"""What CERTMATCH_REDIS_URL means, to the store and to Celery alike. No message here quotes any of it."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from redis import ConnectionPool, RedisError
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

TIMEOUT_SECONDS = 2
NOT_A_URL = (
    "CERTMATCH_REDIS_URL is not a URL such as redis://:password@host:6379/0, rediss://... or unix:///path. "
    "Percent-encode any / # ? @ in a password, and use only redis-py's options after the ?"
)


def connection_options(url: str) -> dict[str, Any]:
    """The arguments of redis-py's ConnectionPool. With rediss://, the server's certificate is verified."""
    defaults = {
        "socket_timeout": TIMEOUT_SECONDS,
        "socket_connect_timeout": TIMEOUT_SECONDS,
        "retry": Retry(NoBackoff(), 0),
        "db": 0,
    }
    with suppress(ValueError, TypeError, RedisError):
        options = defaults | parse_url(url)
        if url.startswith("rediss:"):
            options.setdefault("ssl_check_hostname", True)
        ConnectionPool(**options).make_connection()  # which opens nothing, but refuses unknown options
        if _has_no_stray_part(url) and "decode_responses" not in options:
            return options
    raise ValueError(NOT_A_URL)


def _has_no_stray_part(url: str) -> bool:
    """redis-py would take the start of a password for a host or a port, and drop the rest."""
    parts = urlsplit(url)
    if "#" in url:
        return False
    if parts.scheme == "unix":
        return not parts.netloc.rpartition("@")[2]
    return bool(re.fullmatch(r"/?\d*/?", parts.path)) and not re.search(r"(^|&)[^=]*@", parts.query)
