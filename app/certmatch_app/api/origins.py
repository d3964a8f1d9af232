"""What keeps other web pages out of a service without keys: a browser lets any page send it requests."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from certmatch.notices import Notice, notice

READING = ("GET", "HEAD", "OPTIONS")
PROXY_MARKS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


class Origins:
    def __init__(self, allowed: list[str], loopback: tuple[str, int] | None) -> None:
        """`loopback` is the host and port of a service that listens on nothing else."""
        self.allowed, self.loopback = {_place(one) for one in allowed}, loopback

    def refusal(self, method: str, headers: Headers) -> Notice | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_our_host(host, headers):
            return notice("foreign_host", host=host[:100])
        if method not in READING and origin is not None and not self._is_our_page(origin, headers):
            return notice("foreign_page", origin=origin[:100])
        return None

    def _is_our_host(self, host: str, headers: Headers) -> bool:
        """A site can point its own name at loopback, and the browser then takes us for that site."""
        name, port = _place(host)
        if not (self.loopback and host) or self._is_allowed(host) or _is_address(name):
            return True
        # Such a site can forge a proxy's headers, but must name the port on which we listen.
        is_proxied = any(mark in headers for mark in PROXY_MARKS) and (port or 80) != self.loopback[1]
        return is_proxied or name == self.loopback[0].lower() or name.rpartition(".")[2] == "localhost"

    def _is_our_page(self, origin: str, headers: Headers) -> bool:
        # Another site's page can send neither: the first is the browser's, the second needs our consent.
        if headers.get("sec-fetch-site") == "same-origin" or "certmatch-page" in headers:
            return True
        hosts = (headers.get(name, "").partition(",")[0] for name in ("host", "x-forwarded-host"))
        return self._is_allowed(origin) or _place(origin) in [_place(host) for host in hosts if host]

    def _is_allowed(self, host: str) -> bool:
        name, port = _place(host)
        return bool(self.allowed & {(name, port), (name, None), ("*", None)})


def _place(text: str) -> tuple[str, int | None]:
    """The name and the port of a URL or a host. The web's two usual ports count as none."""
    with suppress(ValueError):
        parts = urlsplit(text.strip() if "//" in text else f"//{text.strip()}")
        return (parts.hostname or "").rstrip("."), None if parts.port in (80, 443) else parts.port
    return text, None


def _is_address(name: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return False
