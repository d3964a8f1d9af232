"""Where a webhook may go, and how it is signed: see standardwebhooks.com."""

import base64
import hmac
import re
from contextlib import suppress
from urllib.parse import unquote

import httpx

PORTS = {"http": 80, "https": 443}
SHORTEST_KEY = 24  # bytes
# What some server might take for a step upwards: dots, also behind a second layer of escapes.
CLIMBING = re.compile(r"(^|[/\\])\.\.|%(25|2e|2f|5c)", re.IGNORECASE)


def plain_url(text: str) -> httpx.URL:
    """Parsed as the sender will parse it. Raises ValueError."""
    try:
        url = httpx.URL(text)
        is_plain = url.scheme in PORTS and url.host and url.port != 0 and not url.userinfo
    except (httpx.InvalidURL, UnicodeError):
        is_plain = False
    if not is_plain:
        raise ValueError("a webhook's URL is http:// or https://, with a host and no password")
    return url


def check_allowed(text: str, allowed: list[str]) -> None:
    """Raises ValueError unless it has the scheme, host and port of one of those, and lies under its path."""
    if not allowed:
        raise ValueError("this service sends no webhooks; its operator can set CERTMATCH_WEBHOOK_URLS")
    url = plain_url(text)
    if CLIMBING.search(unquote(_path(url))) or not any(_lies_under(url, plain_url(one)) for one in allowed):
        raise ValueError("it lies under none of the URLs that the operator lists in CERTMATCH_WEBHOOK_URLS")


def signing_key(secret: str | None) -> bytes:
    with suppress(ValueError):
        encoded = (secret or "").strip().removeprefix("whsec_").rstrip("=")
        if len(key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)) >= SHORTEST_KEY:
            return key
    raise ValueError(
        f"CERTMATCH_WEBHOOK_SECRET must be whsec_ and then {SHORTEST_KEY} or more bytes in base64"
    )


def signed_headers(key: bytes, message_id: str, seconds: int, body: bytes) -> dict[str, str]:
    signature = hmac.digest(key, f"{message_id}.{seconds}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(seconds),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def _lies_under(url: httpx.URL, base: httpx.URL) -> bool:
    ours, theirs = ((one.scheme, one.host, one.port or PORTS[one.scheme]) for one in (url, base))
    return ours == theirs and f"{_path(url)}/".startswith(f"{_path(base).rstrip('/')}/")


def _path(url: httpx.URL) -> str:
    return url.raw_path.decode().partition("?")[0]
