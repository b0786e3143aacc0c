"""Serve the pages of `hoglbp view` and `hoglbp label`, and look at them in headless Chromium."""

import io
import os
import queue
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager, redirect_stdout
from unittest import mock

from playwright.sync_api import sync_playwright
from werkzeug.serving import BaseWSGIServer

from hoglbp_torch.cli import main

_PROGRAMS = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
CHROMIUM = os.environ.get("CHROMIUM") or next(_PROGRAMS, None)
WINDOW = {"width": 1280, "height": 860}


@contextmanager
def served(*arguments):
    """Run `hoglbp view` in this process, and give the page's address."""
    # The command returns where it would start to serve, and its server is then run on a thread.
    with mock.patch.object(BaseWSGIServer, "serve_forever", autospec=True) as serve_forever:
        assert main(["view", "--port", "0", *map(str, arguments)]) == 0
    [server] = serve_forever.call_args.args
    thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()
        thread.join()


@contextmanager
def served_labelling(*arguments):
    """Run `hoglbp label` on a thread, and give the address that it prints."""
    started, printed = queue.Queue(), io.StringIO()
    serve_forever = BaseWSGIServer.serve_forever

    def serve(server):
        started.put(server)
        serve_forever(server, poll_interval=0.01)

    thread = threading.Thread(target=main, args=[["label", "--port", "0", *map(str, arguments)]])
    with mock.patch.object(BaseWSGIServer, "serve_forever", serve), redirect_stdout(printed):
        thread.start()
        server = started.get(timeout=60)
    try:
        yield printed.getvalue().strip()
    finally:
        server.shutdown()
        thread.join()


@contextmanager
def served_by_a_process(*arguments):
    """Run `hoglbp view` as a user does, and give the address that it prints."""
    command = [sys.executable, "-m", "hoglbp_torch", "view", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def new_browser():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM) as browser,
    ):
        yield browser


def visit(page, address):
    page.goto(address)
    page.wait_for_selector("body.ready")
