"""Where a service is, how it is reached, and the secrets that no message may hold."""

import os
import ssl
from os import PathLike
from typing import Any, TypeVar

import httpx

from certmatch.errors import invalid

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
Verify = bool | str | PathLike[str] | ssl.SSLContext
DEFAULT_URL = "http://127.0.0.1:8000"


class Connection:
    def __init__(self, url: str, api_key: str | None, retry_seconds: float) -> None:
        self.retry_seconds = retry_seconds
        self._key = (api_key or os.environ.get("CERTMATCH_API_KEY", "")).strip()
        if not self._key.isprintable():
            raise invalid("api_key", "it holds a line break or another control character")
        if not url.startswith(("http://", "https://")):
            raise invalid("url", "it must start with http:// or https://")
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            raise invalid("url", "its host or its port is not valid") from None
        self.address = str(self._url.copy_with(userinfo=b"", query=None))

    def open(self, kind: type[Http], proxy: str | None, verify: Verify, transport: Any) -> Http:
        try:
            if isinstance(verify, str | PathLike):
                verify = ssl.create_default_context(cafile=verify)
        except OSError as error:
            raise invalid("verify", f"no certificates could be read from {verify}: {error}") from None
        try:
            return kind(
                base_url=self._url,
                headers={b"Authorization": f"Bearer {self._key}".encode()} if self._key else {},
                proxy=proxy,
                verify=verify,
                transport=transport,
                limits=httpx.Limits(max_connections=None),  # each waiting job holds one
            )
        except (ValueError, ImportError, httpx.InvalidURL):
            raise invalid(
                "proxy", "it must be an http:// or https:// URL, or socks5:// with httpx[socks] installed"
            ) from None

    def without_key(self, text: str) -> str:
        """A proxy's error page may quote the request's headers."""
        return text.replace(self._key, "<key>") if self._key else text
