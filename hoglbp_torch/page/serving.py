"""Serve a page on this computer alone."""

import socket
from collections.abc import Callable
from typing import Any

from flask import Flask, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log

Json = dict[str, Any]

_LOOPBACK = "127.0.0.1"


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """A line for every thumbnail would bury the messages."""


def listen(port: int) -> socket.socket:
    """Take a port. Do this before any slow work, so that one in use is reported at once."""
    try:
        return socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError):
        raise InputError(f"port {port} is in use or not allowed: give another --port") from None


def serve(
    app: Flask, listener: socket.socket, purpose: str, on_ready: Callable[[str], None]
) -> None:
    """Answer requests until Ctrl-C."""
    _, port = listener.getsockname()
    server = make_server(
        _LOOPBACK, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
    )
    on_ready(f"http://{_LOOPBACK}:{port}/")
    log.info(f"Open that address to {purpose}. Ctrl-C stops the page.")
    server.serve_forever()


def local_app(max_megabytes: int) -> Flask:
    """An app that serves `static/`, that no other site can read, and that reports bad input."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = max_megabytes * 10**6
    # Checking the host stops another site from reaching this one by pointing its name here.
    app.config["TRUSTED_HOSTS"] = [_LOOPBACK, "localhost"]

    @app.errorhandler(InputError)
    def refuse(error: InputError) -> tuple[Json, int]:
        return {"error": str(error)}, 400

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = (
            "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
        )
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["Cache-Control"] = "no-cache"  # the next run has other images here
        return response

    return app
