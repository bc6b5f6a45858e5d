"""The review page's server: loopback only, and only for the page that it served."""

import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from partiallabel.errors import InputError, PartialLabelError
from partiallabel.report.page import render_review
from partiallabel.runs.review import Review

_MOST_BYTES = 1 << 20


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, review: Review, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Use --port."
            ) from None
        self.review = review
        self.url = f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """A line per key press would bury the command's own output."""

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
        """The Host check stops DNS rebinding, and the Origin check other sites' scripts."""
        host, port = self.headers.get("Host"), self.server.server_port
        own = host in (f"127.0.0.1:{port}", f"localhost:{port}")
        if own and self.headers.get("Origin", f"http://{host}") == f"http://{host}":
            return True
        self._send(HTTPStatus.FORBIDDEN, {"error": f"Open {self.server.url} directly."})
        return False

    def do_GET(self) -> None:
        if not self._allowed():
            return
        if self.path == "/":
            self._send(HTTPStatus.OK, render_review())
        elif self.path == "/state":
            self._send(HTTPStatus.OK, self.server.review.state())
        else:
            self._send(HTTPStatus.NOT_FOUND, {"error": "There is no such page."})

    def do_POST(self) -> None:
        if not self._allowed():
            return
        review = self.server.review
        try:
            length = int(self.headers.get("Content-Length", 0))
            # A form on another site cannot send JSON without asking first.
            if (
                self.headers.get_content_type() != "application/json"
                or not 0 < length < _MOST_BYTES
            ):
                raise ValueError
            body = json.loads(self.rfile.read(length))
            if self.path == "/undo":
                review.undo()
            elif self.path == "/decide" and isinstance(body["label"], str):
                review.decide(body["id"], body["label"])
            else:
                raise ValueError
        except PartialLabelError as error:
            self._send(HTTPStatus.CONFLICT, review.state() | {"error": str(error)})
        except (ValueError, KeyError, TypeError, RecursionError):
            self._send(HTTPStatus.BAD_REQUEST, {"error": "The request is not a decision."})
        else:
            self._send(HTTPStatus.OK, review.state())
