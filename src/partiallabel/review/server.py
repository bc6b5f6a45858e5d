"""The review page's server: loopback only, and only for the page that it served."""

import json
import os
import zlib
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs

import msgspec

from partiallabel.errors import InputError, PartialLabelError
from partiallabel.report.page import render_review
from partiallabel.review.session import Review

_MOST_BYTES = 1 << 20  # No decision is longer, so a longer request is not read.
_PORTS = range(20_000, 32_000)  # These lie below the ports that systems hand out on their own.


class _Decision(msgspec.Struct):
    """`Review.decide`'s arguments, and the row to show if it is saved (`then`) or not (`stay`)."""

    id: str
    label: str | None
    was: str | None = None
    new: bool = False
    token: str | None = None
    then: str | None = None
    stay: str | None = None


class ReviewServer(ThreadingHTTPServer):
    allow_reuse_address = os.name != "nt"  # On Windows it would let two servers share a port.

    def __init__(self, review: Review, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Use --port."
            ) from None
        self.review = review
        self.url = f"http://127.0.0.1:{self.server_port}/"


def listening(review: Review, port: int | None) -> ReviewServer:
    """Start a server on `port`.

    Without one, the port follows from the review's file, so that an open tab outlives a restart.
    """
    if port is None:
        first = zlib.crc32(os.fsencode(review.path.resolve())) % len(_PORTS)
        for usual in _PORTS[first : first + 10]:
            with suppress(InputError):
                return ReviewServer(review, usual)
    return ReviewServer(review, port or 0)


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since a line per key press would bury the command's own output."""

    def _send(self, status: HTTPStatus, content: Any) -> None:
        page = isinstance(content, str)
        body = (content if page else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8" if page else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Security-Policy", "frame-ancestors 'none'")
        self.end_headers()
        self.wfile.write(body)

    def _allowed(self) -> bool:
        """Answer 403 and return False unless the request comes from the review's own page.

        The check of Host stops DNS rebinding, and that of Origin stops other sites' scripts.
        """
        host, port = self.headers.get("Host"), self.server.server_port
        is_local = host in (f"127.0.0.1:{port}", f"localhost:{port}")
        if is_local and self.headers.get("Origin", f"http://{host}") == f"http://{host}":
            return True
        self._send(HTTPStatus.FORBIDDEN, {"error": f"Open {self.server.url} directly."})
        return False

    def _send_state(self, opened: str | None, **more: str | None) -> None:
        try:
            state = self.server.review.state(opened) | more
        except PartialLabelError as error:
            state = more | {"error": f"{error} Nothing is saved until then."}
        self._send(HTTPStatus.CONFLICT if "error" in state else HTTPStatus.OK, state)

    def do_GET(self) -> None:
        if not self._allowed():
            return
        path, _, query = self.path.partition("?")
        id_ = parse_qs(query).get("id", [None])[0]
        if path == "/":
            self._send(HTTPStatus.OK, render_review())
        elif path == "/state":
            self._send_state(id_)
        elif path == "/zoom" and id_ and (image := self.server.review.zoomed(id_)):
            self._send(HTTPStatus.OK, image)
        else:
            self._send(HTTPStatus.NOT_FOUND, {"error": "There is no such page."})

    def _decision(self) -> _Decision | None:
        with suppress(ValueError, RecursionError):
            length = int(self.headers.get("Content-Length", 0))
            # A form on another site cannot send JSON without asking first.
            if self.headers.get_content_type() == "application/json" and 0 < length < _MOST_BYTES:
                return msgspec.convert(json.loads(self.rfile.read(length)), _Decision)
        return None

    def do_POST(self) -> None:
        if not self._allowed():
            return
        review, asked = self.server.review, self._decision()
        if asked is None or self.path != "/decide":
            self._send(HTTPStatus.BAD_REQUEST, {"error": "The request is not a decision."})
        elif asked.token not in (None, review.token):
            other = "Nothing was saved: another review is at this address now, and here it is."
            self._send_state(None, error=other)
        else:
            try:
                saved = review.decide(asked.id, asked.label, asked.was, new=asked.new)
            except PartialLabelError as error:
                self._send_state(asked.stay, error=str(error))
            else:
                self._send_state(asked.then, saved=saved)
