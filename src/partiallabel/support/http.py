"""The HTTP server. Only the commands that serve import it, since uvicorn is slow to load."""

import socket
from contextlib import suppress
from ipaddress import ip_address

import uvicorn
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp

from partiallabel.errors import InputError

LOOPBACK = "127.0.0.1"
_SHUTDOWN_SECONDS = 5  # After Ctrl-C, requests under way get this long to finish.


class Listener:
    """A socket that listens on `host` and `port`. Port 0 takes any free port.

    Connections queue from the start, so `url` may be printed before `serve` is called.

    Attributes
    ----------
    url : str
        The address to give to clients, with a final slash. For a host such as 0.0.0.0, which
        stands for every address of this machine, it holds the machine's name.
    is_local : bool
        Whether only this machine can connect.
    """

    def __init__(self, host: str, port: int) -> None:
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            self._socket = socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
            raise InputError(
                f"Cannot listen on {host!r}, port {port}: {reason}. Choose a free port with "
                "--port, and give --host only a name or an address of this machine."
            ) from None
        # Without this, each reply on a kept connection waits 40 ms for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, self.port = self._socket.getsockname()[:2]
        self.is_local = ip_address(bound).is_loopback
        name = socket.gethostname() if ip_address(bound).is_unspecified else host
        self._name = f"[{name}]" if ":" in name else name
        self.url = f"http://{self._name}:{self.port}/"
        self._server: uvicorn.Server | None = None

    def serve(self, app: ASGIApp, *, most_bytes: int) -> None:
        """Answer requests until Ctrl-C or `stop`, and then close the socket.

        A body of over `most_bytes` gets status 413. On loopback, a request under any other host
        name gets status 400, which keeps a web site from reaching the server by DNS rebinding.
        Requests are not logged.
        """
        app = RequestBodyLimitMiddleware(app, most_bytes)
        if self.is_local:
            app = TrustedHostMiddleware(app, [self._name, "localhost", LOOPBACK, "[::1]"])
        config = uvicorn.Config(
            app,
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        self._server = uvicorn.Server(config)
        with self._socket, suppress(KeyboardInterrupt):
            self._server.run([self._socket])

    def stop(self) -> None:
        """End a `serve` that is answering requests in another thread."""
        if self._server:
            self._server.should_exit = True
