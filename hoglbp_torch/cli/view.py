"""`hoglbp view`: a page on this computer for trying a model."""

import logging
import socket
from argparse import Namespace

from werkzeug.serving import make_server

from hoglbp_torch.cli import runs
from hoglbp_torch.cli.console import say
from hoglbp_torch.cli.jobs import open_job
from hoglbp_torch.cli.page.app import create_app
from hoglbp_torch.cli.page.viewer import Viewer
from hoglbp_torch.errors import InputError

_LOOPBACK = "127.0.0.1"


def run(options: Namespace) -> None:
    source = options.run or runs.newest_run()
    try:
        listener = socket.create_server((_LOOPBACK, options.port))
    except (OSError, OverflowError):
        raise InputError(
            f"port {options.port} is in use or not allowed: give another --port"
        ) from None
    with listener:
        viewer = Viewer(open_job(source, options), str(source), options.data)
        say(*filter(None, [viewer.notice]))
        viewer.warm_up()
        port = listener.getsockname()[1]
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server(
            _LOOPBACK, port, create_app(viewer), threaded=True, fd=listener.fileno()
        )
        print(f"http://{_LOOPBACK}:{port}/", flush=True)
        say(f"Open that address to try {source}. Ctrl-C stops the page.")
        server.serve_forever()
