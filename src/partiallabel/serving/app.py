"""The routes of the service, and the bounds on the requests that it holds at once."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from partiallabel.serving.batching import Batcher
from partiallabel.serving.bodies import MOST_BYTES, Body
from partiallabel.serving.openapi import PAGE_POLICY, document, page
from partiallabel.serving.service import Reply, Service

# The requests that are arriving, waiting or being answered are bounded in number and in bytes.
MOST_HELD_REQUESTS, MOST_HELD_BYTES = 512, 16 * MOST_BYTES
_UPLOAD_SECONDS = 60  # A client that stalls must not keep its place.
# Many clients read no reply until they have sent everything. So the rest of a refused request is
# read and dropped, within these bounds.
_DRAIN_SECONDS, MOST_BYTES_READ = 2, 64 * MOST_BYTES

_TOO_LARGE = Reply(
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    {"error": f"The request exceeds the limit of {MOST_BYTES:,} bytes. Send less at a time."},
)
_BUSY = Reply(
    HTTPStatus.SERVICE_UNAVAILABLE,
    {"error": "The service is overloaded, and its queue is full. Try again in a second."},
)
_UNFINISHED = Reply(
    HTTPStatus.REQUEST_TIMEOUT,
    {"error": f"The request's body did not arrive within {_UPLOAD_SECONDS} seconds."},
)


def _json(status: int, content: Any, headers: Any = None) -> Response:
    # The escapes of ASCII also carry a lone surrogate from a client's id, which UTF-8 cannot.
    text = json.dumps(content, separators=(",", ":"), ensure_ascii=True)
    return Response(text, status, headers, "application/json")


class _Endpoint:
    """`POST /predict`, which admits a request while there is room for it."""

    def __init__(self, service: Service) -> None:
        self._batcher = Batcher(service.answer)
        self._held_requests = self._held_bytes = 0

    async def predict(self, request: Request) -> Response:
        stream = request.stream()
        reply = await self._reply(request, stream)
        if reply is _TOO_LARGE or reply is _BUSY:
            with suppress(TimeoutError, ClientDisconnect):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    async for _ in stream:
                        pass
        return _json(*reply, {"Retry-After": "1"} if reply is _BUSY else None)

    async def _reply(self, request: Request, stream: AsyncIterator[bytes]) -> Reply:
        if int(request.headers.get("content-length", 0)) > MOST_BYTES:
            return _TOO_LARGE
        if self._held_requests >= MOST_HELD_REQUESTS:
            return _BUSY
        chunks, size = [], 0
        self._held_requests += 1
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in stream:
                    chunks.append(chunk)
                    size += len(chunk)
                    self._held_bytes += len(chunk)
                    if size > MOST_BYTES or self._held_bytes > MOST_HELD_BYTES:
                        return _TOO_LARGE if size > MOST_BYTES else _BUSY
            body = Body(b"".join(chunks), request.headers.get("content-type", ""))
            chunks.clear()
            return await self._batcher.submit(body)
        except (TimeoutError, ClientDisconnect):
            return _UNFINISHED
        finally:
            self._held_requests -= 1
            self._held_bytes -= size


async def _no_route(request: Request, error: Any) -> Response:
    message = f"{error.detail}. Use POST /predict, or GET /health, /docs or /openapi.json."
    return _json(error.status_code, {"error": message}, error.headers)


def application(service: Service) -> Starlette:
    """Return the ASGI application that answers with `service`."""
    description = document(service)
    html = page(description)

    async def health(request: Request) -> Response:
        return _json(HTTPStatus.OK, {"status": "ok"})

    async def openapi(request: Request) -> Response:
        return _json(HTTPStatus.OK, description)

    async def docs(request: Request) -> Response:
        return HTMLResponse(html, headers={"Content-Security-Policy": PAGE_POLICY})

    routes = [
        Route("/predict", _Endpoint(service).predict, methods=["POST"]),
        Route("/health", health),
        Route("/openapi.json", openapi),
        Route("/docs", docs),
        Route("/", docs),
    ]
    return Starlette(routes=routes, exception_handlers={404: _no_route, 405: _no_route})
