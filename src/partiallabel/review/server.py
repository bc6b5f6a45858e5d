"""The review page's web application: its files, who may use it, and what they may ask."""

import json
import os
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from partiallabel.errors import InputError, PartialLabelError
from partiallabel.review.links import Links, checked_name
from partiallabel.review.session import Client, Decision, Review
from partiallabel.review.views import ZOOMED, Query, example, page_state
from partiallabel.support.http import Listener

MOST_BYTES = 1 << 20  # No batch of decisions is longer, so a longer request is not read.
_PORTS = range(20_000, 32_000)  # These lie below the ports that systems hand out on their own.
_TRIED_PORTS = 10
_LONGEST_TAB = 40
_FILES = {
    "/": ("index.html", "text/html"),
    "/review.css": ("review.css", "text/css"),
    "/review.js": ("review.js", "text/javascript"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'self'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_NO_LINK = (
    "This review needs your own link, which has a secret after the #. Open the whole link again, "
    "or ask the person who started the review for it."
)
_Revision = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{12,32}\Z")]


class _Batch(msgspec.Struct):
    """The arguments of `Review.decide`, and the `token` of the review that they are meant for."""

    rows: Annotated[list[Decision], msgspec.Meta(min_length=1)]
    revision: _Revision | None = None
    new: bool = False
    token: str | None = None


class _Undo(msgspec.Struct):
    revision: _Revision


class _Rows(msgspec.Struct):
    ids: list[str]


class _Row(msgspec.Struct):
    id: str


def listener_for(review: Path, host: str, port: int | None) -> Listener:
    """Listen on `port`.

    Without one, the port follows from the path `review`, so that tabs and links outlive a restart.
    """
    if port is None:
        first = zlib.crc32(os.fsencode(review)) % len(_PORTS)
        for usual in _PORTS[first : first + _TRIED_PORTS]:
            with suppress(InputError):
                return Listener(host, usual)
    return Listener(host, port or 0)


def _reply(content: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(content), status, _HEADERS, "application/json")


def application(review: Review, links: Links | None, usual_name: str) -> Starlette:
    """Return the application. With `links`, it gives nothing but the empty page to anyone else.

    Without `links`, a person may give any name, and one who gives none is `usual_name`.
    """

    def state(client: Client, query: Query) -> dict[str, Any]:
        return page_state(review, client, query) | {"team": links is not None}

    def decide(client: Client, batch: _Batch) -> dict[str, Any]:
        if batch.token not in (None, review.token):
            raise InputError(
                "Nothing was saved: this address now serves another review, or another run."
            )
        return {"revision": review.decide(client.name, batch.rows, batch.revision, new=batch.new)}

    def undo(client: Client, asked: _Undo) -> dict[str, Any]:
        ids, kept = review.undo(client.name, asked.revision)
        return {"undone": ids, "kept": kept}

    def hold(client: Client, asked: _Rows) -> dict[str, Any]:
        return {"held": review.hold(client, asked.ids)}

    def zoom(client: Client, asked: _Row) -> dict[str, Any]:
        return example(review, asked.id, ZOOMED) if asked.id in review.place else {}

    def route(action: Callable[[Client, Any], dict[str, Any]], kind: type, method: str) -> Route:
        async def endpoint(request: Request) -> Response:
            headers = request.headers
            name = unquote(headers.get("X-Name", "")) or usual_name
            if links:
                secret = headers.get("Authorization", "").removeprefix("Bearer ")
                if not (name := links.person(secret) or ""):
                    return _reply({"error": _NO_LINK}, 401)
            # Another site's page cannot send JSON without asking first, and nothing here agrees.
            if (
                method == "POST"
                and headers.get("Content-Type", "").split(";")[0] != "application/json"
            ):
                return _reply({"error": "The request must be JSON."}, 415)
            try:
                given = await request.json() if method == "POST" else dict(request.query_params)
                asked: Any = msgspec.convert(given, kind, strict=method == "POST")
            except (ValueError, RecursionError, ClientDisconnect) as error:
                return _reply({"error": f"The request is not valid: {error}"}, 400)
            try:
                client = Client(checked_name(name), headers.get("X-Tab", "")[:_LONGEST_TAB])
                return _reply(await run_in_threadpool(action, client, asked))
            except PartialLabelError as error:
                return _reply({"error": str(error)}, 409)

        return Route(f"/{action.__name__}", endpoint, methods=[method])

    routes = [Route(path, _file(*file)) for path, file in _FILES.items()]
    routes += [route(state, Query, "GET"), route(zoom, _Row, "GET")]
    routes += [
        route(decide, _Batch, "POST"),
        route(undo, _Undo, "POST"),
        route(hold, _Rows, "POST"),
    ]
    return Starlette(routes=routes)


def _file(name: str, media_type: str) -> Callable[[Request], Awaitable[Response]]:
    content = (files("partiallabel.review") / "page" / name).read_bytes()

    async def endpoint(request: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=media_type)

    return endpoint
