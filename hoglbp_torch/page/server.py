"""Serve the page on this computer alone."""

import socket
from collections.abc import Callable

from werkzeug.serving import WSGIRequestHandler, make_server

from hoglbp_torch.core.devices import Device
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.layout import Data
from hoglbp_torch.page.app import create_app
from hoglbp_torch.page.viewer import Viewer
from hoglbp_torch.runs.opening import ModelSource, model_source, open_model
from hoglbp_torch.task.model import Model

_LOOPBACK = "127.0.0.1"


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """A line for every thumbnail would bury the messages."""


def view(
    model: ModelSource | None = None,
    data: Data | None = None,
    *,
    port: int = 8765,
    on_ready: Callable[[str], None] = print,
    device: Device = "cpu",
    backend: Backend = "auto",
    **search: float | None,
) -> None:
    """Do what `hoglbp view` does: serve a page for trying a model, until Ctrl-C.

    Args:
        model: a model, a run, or what `load` takes. By default it is the newest run.
        data: labelled images for the gallery. By default, the run's own test images.
        port: the port to listen on. 0 takes a free one.
        on_ready: is called with the page's address.
        search: a detector's `smallest`, `largest`, `step` or `scale_step`.
    """
    source = model_source(model)
    if isinstance(source, Model):
        name = f"your {source.config.kind}"
        arguments = None
    else:
        name = str(source)
        arguments = [name]
        for setting, value in search.items():
            if value is not None:
                arguments.append(f"--{setting.replace('_', '-')}={value}")

    try:
        listener = socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError):
        raise InputError(f"port {port} is in use or not allowed: give another --port") from None
    with listener:
        viewer = Viewer(open_model(source, device, backend, search), name, data, arguments)
        viewer.warm_up()
        app = create_app(viewer)
        _, port = listener.getsockname()
        server = make_server(
            _LOOPBACK, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
        )
        on_ready(f"http://{_LOOPBACK}:{port}/")
        log.info(f"Open that address to try {name}. Ctrl-C stops the page.")
        server.serve_forever()
