import http.client
import threading

import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from partiallabel.errors import InputError
from partiallabel.support.http import LOOPBACK, Listener


async def echo(request):
    return Response(await request.body())


def test_a_local_server_refuses_long_bodies_other_host_names_and_a_second_listener():
    listener, app = Listener(LOOPBACK, 0), Starlette(routes=[Route("/", echo, methods=["POST"])])
    thread = threading.Thread(target=listener.serve, args=[app], kwargs={"most_bytes": 5})
    thread.start()

    def status(body, host):
        connection = http.client.HTTPConnection(LOOPBACK, listener.port, timeout=30)
        connection.request("POST", "/", body, {"Host": host, "Connection": "close"})
        with connection.getresponse() as response:
            return response.status

    try:
        assert listener.is_local and listener.url == f"http://127.0.0.1:{listener.port}/"
        assert status(b"short", "localhost:1234") == 200
        assert status(b"longer", "localhost") == 413
        assert status(b"short", "elsewhere.example") == 400
        with pytest.raises(InputError, match=f"port {listener.port}: .*--port"):
            Listener(LOOPBACK, listener.port)
    finally:
        listener.stop()
        thread.join()
