"""The routes of `hoglbp view`."""

import io
import json
from collections.abc import Callable

from flask import Flask, Response, request
from werkzeug.exceptions import RequestEntityTooLarge

from hoglbp_torch.core.devices import Device
from hoglbp_torch.core.settings import Backend, Share, check_setting
from hoglbp_torch.data.layout import Data
from hoglbp_torch.page.serving import Json, listen, local_app, serve
from hoglbp_torch.page.viewer import Viewer
from hoglbp_torch.runs.device_choice import device_for
from hoglbp_torch.runs.model_files import ModelSource, model_source, open_model
from hoglbp_torch.task.model import Model

_MAX_MEGABYTES = 64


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
        name, arguments = f"your {source.config.kind}", None
    else:
        given = {key.replace("_", "-"): value for key, value in search.items() if value is not None}
        name = str(source)
        arguments = [name, *(f"--{option}={value}" for option, value in given.items())]

    with listen(port) as listener:
        opened = open_model(source, device_for(device), backend, search)
        viewer = Viewer(opened, name, data, arguments)
        viewer.warm_up()
        serve(_create_app(viewer), listener, f"try {name}", on_ready)


def _create_app(viewer: Viewer) -> Flask:
    """The page's routes. Images are named by number, so no request can name a file."""
    app = local_app(_MAX_MEGABYTES)

    def threshold() -> float | None:
        given = request.args.get("threshold", type=float)
        return None if given is None else check_setting("threshold", given, Share)

    @app.before_request
    def require_this_run() -> tuple[Json, int] | None:
        """A tab may outlive its server, and must not show other images under the old numbers."""
        if request.args.get("run", viewer.id) != viewer.id:
            return {"error": "hoglbp view has been started again.", "stale": True}, 409
        return None

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/run")
    def run() -> Json:
        return viewer.overview() | {"max_megabytes": _MAX_MEGABYTES}

    @app.get("/thumbnails/<int:number>")
    def thumbnail(number: int) -> Response | tuple[Json, int]:
        if number not in viewer.samples:
            return {"error": "The test images have changed: reload the page."}, 404
        return Response(viewer.thumbnail(number), mimetype="image/jpeg")

    @app.get("/results/<key>")
    def result(key: str) -> Json:
        return viewer.show(key, threshold(), pictures=request.args.get("pictures") != "false")

    @app.put("/upload")  # unlike a POST, another site's page cannot send this unasked
    def upload() -> Json:
        file = io.BytesIO(request.get_data())
        file.name = request.args.get("name", "the file")
        return {"key": viewer.add_file(file), "name": file.name, "run": viewer.id}

    @app.put("/test-all")
    def test_all() -> Response:
        lines = (json.dumps(update) + "\n" for update in viewer.test_all(threshold()))
        return Response(lines, mimetype="application/x-ndjson")

    @app.errorhandler(RequestEntityTooLarge)
    def too_large(_: Exception) -> tuple[Json, int]:
        return {"error": f"That file is too large: the limit is {_MAX_MEGABYTES} MB."}, 413

    return app
