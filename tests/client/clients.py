"""The three clients behind one face, and a service that is only a function."""

import asyncio
import inspect
import threading

import httpx

from certmatch import AsyncClient, Client


class Awaited:
    """An AsyncClient, called as the other clients are."""

    def __init__(self, *arguments, **options):
        self.loop, self.client = asyncio.new_event_loop(), AsyncClient(*arguments, **options)

    def __getattr__(self, name):
        def call(*arguments, **options):
            outcome = getattr(self.client, name)(*arguments, **options)
            return (
                self._items(outcome) if inspect.isasyncgen(outcome) else self.loop.run_until_complete(outcome)
            )

        return call

    def _items(self, generator):
        try:
            while item := self.loop.run_until_complete(anext(generator, None)):
                yield item
        finally:
            self.loop.run_until_complete(generator.aclose())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
        self.loop.close()


REMOTE = {"sync": Client, "async": Awaited}


class Recording(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Passes requests on to the real service, unless `instead` answers them."""

    def __init__(self, instead=lambda request: None):
        self.requests, self.instead, self.lock = [], instead, threading.Lock()
        self.sync, self.other = httpx.HTTPTransport(), httpx.AsyncHTTPTransport()

    def _answer(self, request):
        with self.lock:
            request.read()
            self.requests.append(request)
            return self.instead(request)

    def handle_request(self, request):
        return self._answer(request) or self.sync.handle_request(request)

    async def handle_async_request(self, request):
        return self._answer(request) or await self.other.handle_async_request(request)

    def to(self, method, path):
        return [one for one in self.requests if one.method == method and one.url.path.startswith(path)]
